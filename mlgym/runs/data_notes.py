"""What `--dry-run` and the summary say about a table's columns, and about scores that may mislead."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mlgym.core.data_record import DataRecord
from mlgym.core.job_config import dereferenced
from mlgym.runs.state import RunState

MOST_NAMED = 100
_KINDS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text"}
_GUESSED = ("accuracy", "balanced_accuracy", "auroc", "r2", "mse", "rmse", "mae")  # the first that a run has is used


def data_notes(data: DataRecord) -> Iterator[str]:
    reader = data.get("reader", {})
    for kind, plural in _KINDS.items():
        if names := [field["name"] for field in reader.get("fields", ()) if field["kind"] == kind]:
            yield f"Inputs read as {plural}: {_listed(names)}."
    if left_out := reader.get("left_out"):
        yield f"Left out: {_listed([f'{name} ({why})' for name, why in left_out.items()])}."
    if gaps := reader.get("time_gaps"):
        yield (
            f"The times have {gaps:,} gap{'s' * (gaps > 1)}. In a window, a missing step repeats the row before it, "
            "and a gap of over half a window ends the series."
        )
    for name in data.get("giveaways", ()):
        yield (
            f"Possible leak: '{name}' alone gives the target away. If it is not known before the target is, "
            "list it under `drop`."
        )
    if dates := data.get("unordered_dates"):
        yield (
            f"The table has dates ({_listed(dates)}), but its rows are split at random, so models train on rows later "
            f"than those that test them. To predict the future, set `time: {dates[0]}` and split by it."
        )


def guess_notes(state: RunState, row: Mapping[str, Any]) -> Iterator[str]:
    """For a row of the summary."""
    if row["config"] is None:
        return
    data = state.experiments[row["experiment"]].data
    job_config = state.configs[row["config"]].job_config
    guesses, scores = data.get("guesses", {}), {**row["selection"], **row["test"]}
    selected = state.select.partition("/")[2]
    metrics = list(_GUESSED) if selected == "loss" else [selected, *_GUESSED]
    if (loss := job_config.get("loss")) and _is_default_loss(loss):
        metrics.append("loss")
    metric = next((name for name in metrics if f"val/{name}" in guesses and f"val/{name}" in scores), None)
    names = [name for name in (f"test/{metric}", f"val/{metric}") if name in guesses and name in scores]
    for name in names:
        score, guess = scores[name]["mean"], guesses[name]
        lead = (score - guess["score"]) * (1 if state.higher_is_better(name) else -1)
        # A lucky test score does not clear a winner that guessing beats on the very rows that chose it.
        if lead <= (guess["margin"] if name == names[0] else 0):
            what = "the commonest class" if data["classes"] else "the mean"
            yield (
                f"The winner is no better than guessing {what}, beyond chance: "
                f"its {name} is {score:.3g}, and that of the guess {guess['score']:.3g}."
            )
            return


def _is_default_loss(node: Any) -> bool:
    loss = dereferenced(node)
    is_plain = not loss.get("weights") and not loss.get("label_smoothing")
    return loss["use"] in ("loss/default", "loss/mse", "loss/cross_entropy") and is_plain


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
