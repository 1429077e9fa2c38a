"""A run's figures, in the small file that the thesis's tables are generated from."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

import mlgym
from mlgym_openset.measures import bin_errors, delta_ce, random_scores
from mlgym_openset.selected import Model, Selected, selected

RANDOM = "base"  # the algorithm that stands for a random classifier

Scores = dict[str, list[float]]  # by `split/metric`: the mean in per cent and, from several models, the deviation


@dataclass(frozen=True)
class Figures:
    how: str
    algorithms: dict[str, Scores]


def measure(results: mlgym.Results) -> Figures:
    """The scores of each finished algorithm on the rows that decided nothing."""
    chosen = selected(results)
    algorithms = {_algorithm(entry): _scores(entry) for entry in chosen}
    if len(algorithms) < len(chosen):
        raise mlgym.InputError(f"{results.folder} has one algorithm in several experiments. A table can show only one.")
    if binary := next((entry for entry in chosen if isinstance(entry.summary["positive"], str)), None):
        algorithms[RANDOM] = _random_scores(binary)
    return Figures(_how(chosen[0]) if chosen else "Unfinished", algorithms)


def _algorithm(entry: Selected) -> str:
    """A run that sweeps no models has no algorithms, so its one model's name stands in."""
    state = entry.models[0].results.state
    model: Any = state.configs[state.jobs[entry.models[0].job].config].job_config["model"]
    return str(entry.summary["algorithm"] or model.get("ref") or model["use"].rpartition("/")[2])


def _how(entry: Selected) -> str:
    seeds, models = entry.summary["seeds"], len(entry.models)
    scheme = {"holdout": "Holdout", "cv": "Cross-validation and a refit"}.get(
        entry.summary["validation"], f"Nested cross-validation, {models // seeds} outer folds"
    )
    return f"{scheme}, {'one seed' if seeds == 1 else f'{seeds} seeds'}"


def _job_scores(entry: Selected) -> dict[str, list[float]]:
    """Each score that all selected models have, apart from those that chose them."""
    jobs = entry.models[0].results.jobs().set_index("job").loc[[model.job for model in entry.models]]
    names = [name for name in jobs.columns if "/" in name and not name.startswith(("train/", "val/"))]
    return {name: jobs[name].tolist() for name in names if jobs[name].notna().all() and not name.endswith("/loss")}


def _scores(entry: Selected) -> Scores:
    values = _job_scores(entry)
    # ΔCE needs the models' probabilities again, so it is computed only where a run is about calibration.
    if "test/brier" in values and "outliers/brier" in values and isinstance(entry.summary["positive"], str):
        values["delta_ce"] = [_delta_ce(model) for model in entry.models]
    return {name: _spread(scores) for name, scores in values.items() if all(map(math.isfinite, scores))}


def _spread(values: list[float]) -> list[float]:
    statistics = [fmean(values), stdev(values)] if len(values) > 1 else values
    return [round(100 * value, 3) for value in statistics]


def _delta_ce(model: Model) -> float:
    errors = {
        name: bin_errors(model(batch.x)["probabilities"][:, batch.data.positive], batch.positive)
        for name, batch in model.splits.items()
    }
    return delta_ce(errors.pop("test"), list(errors.values()))


def _random_scores(entry: Selected) -> Scores:
    base_rates: dict[str, float] = {}
    scores: Scores = {}
    for name in _job_scores(entry):
        split, metric = name.split("/", 1)
        if split not in base_rates:
            targets = [model.results.predictions(model.job, split).target for model in entry.models]
            base_rates[split] = fmean((target == entry.summary["positive"]).mean() for target in targets)
        if expected := random_scores(base_rates[split]).get(metric.removeprefix("inlier_")):
            scores[name] = _spread([expected])
    return scores


def write(figures: Figures, path: Path) -> None:
    content = yaml.safe_dump(asdict(figures), default_flow_style=None, sort_keys=False, width=120, allow_unicode=True)
    path.write_text(f"# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].\n{content}", "utf-8")


def read(folder: Path) -> dict[str, Figures]:
    """By the config's name."""
    recorded = {}
    for path in sorted(folder.glob("*.yaml")):
        try:
            recorded[path.stem] = Figures(**yaml.safe_load(path.read_text("utf-8")))
        except (yaml.YAMLError, TypeError) as error:
            raise mlgym.InputError(f"{path} holds no recorded figures. Record the run again. {error}") from None
    return recorded
