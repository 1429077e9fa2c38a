"""A job's model card, in Markdown: what the run recorded, and a heading for what only its author knows."""

import re
from typing import Any

from mlgym.reports.cells import setting
from mlgym.reports.summary import is_scored
from mlgym.reports.typeset import markdown_text, printable
from mlgym.runs.state import RunState


def model_card(name: str, state: RunState, job: dict[str, Any]) -> str:
    data, provenance = job["data"], job["provenance"]
    git = provenance.get("git") or {}
    model = {"Job": job["job"], "Status": job["outcome"], "Role": job["role"], "Seed": job["seed"], "Fold": job["fold"]}
    model |= {"Selected epoch": job["epoch"], "Epochs trained": job["trained"], "Selected by": state.select}
    model |= {f"Fast path: {name}": used for name, used in job["fast_paths"].items()}
    model |= {"Warm starts are inexact": job["inexact"]}
    facts = {"Task": data.get("task"), "Rows": data.get("rows"), "Classes": data.get("classes")}
    facts |= {"Positive class": data.get("positive"), "Base rate": data.get("base_rate")}
    facts |= {"Fingerprint": data.get("fingerprint")}
    facts |= {f"Rows in {split}": size for split, size in job["sizes"].items()}
    uncommitted = bool(git.get("diff") or git.get("untracked")) if git.get("commit") else None
    origin = {"Commit": git.get("commit"), "Uncommitted changes": uncommitted}
    origin |= {"Not tracked by git": git.get("untracked") or None}
    origin |= {"Device": job["device"], "Device seconds": job["seconds"], **(provenance.get("hardware") or {})}
    sections = {
        "Model": _table(model | {name: setting(value) for name, value in job["params"].items()}),
        "Data": _table(facts),
        "Scores on rows that decided nothing": _table({k: v for k, v in job["metrics"].items() if is_scored(k)}),
        "Scores on training and validation rows": "These guided training or selection, and so are optimistic.\n\n"
        + _table({k: v for k, v in job["metrics"].items() if not is_scored(k)}),
        "Intended use and limits": "_For the author to fill in._",
        "Provenance": _table(origin | (provenance.get("packages") or {})),
    }
    if job["error"]:
        sections = {"Model": sections["Model"], "Error": _block(job["error"], "text")} | sections
    if job["members"]:
        sections["Members and their weights"] = _table({member["job"]: member["weight"] for member in job["members"]})
    if job["yaml"]:
        sections["Config"] = _block(job["yaml"], "yaml")
    title = f"# Model card: {_text(name)}"
    return "\n\n".join([title, *(f"## {heading}\n\n{body}" for heading, body in sections.items())]) + "\n"


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    return "\n".join([fence + language, *map(printable, text.rstrip().split("\n")), fence])


def _table(facts: dict[str, Any]) -> str:
    rows = [f"| {_text(name)} | {_text(value)} |" for name, value in facts.items() if value is not None]
    return "\n".join(["| Name | Value |", "|---|---|", *rows]) if rows else "None."


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return markdown_text(f"{value:.6g}" if isinstance(value, float) else str(value))
