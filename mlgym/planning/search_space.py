"""What a search is given: the configs to begin with, and a way to propose more."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mlgym.config.axes import Axis
from mlgym.config.schema import directions
from mlgym.config.sweeps import Choices
from mlgym.core.errors import InputError
from mlgym.core.job_config import has_epochs
from mlgym.core.problems import ConfigError
from mlgym.planning.plan import Plan
from mlgym.search.contract import Sweep

Scope = tuple[str, str | None, int | None]
"""An experiment, an algorithm and an outer fold. Each has a searcher."""


@dataclass
class ScopeSpace:
    """A `SearchSpace`."""

    configs: list[str]
    epochs: int
    higher_is_better: bool
    plan: Plan
    sweeps: dict[object, Sweep]  # those to search, by their axis's key
    chosen: dict[str, Choices]  # by config

    def choices(self, config: str) -> dict[Sweep, float]:
        return {self.sweeps[key]: choice for key, choice in self.chosen[config].items() if key in self.sweeps}

    def propose(self, choose: Callable[[Sweep], float]) -> str:
        space = self.plan.study.space
        choices = {key: choice for key, choice in self.chosen[self.configs[0]].items() if key not in self.sweeps}

        def choose_once(axis: Axis) -> float:
            if axis.key not in choices:
                choices[axis.key] = _checked(choose(self.sweeps[axis.key]), self.sweeps[axis.key])
            return choices[axis.key]

        list(space.walk(choose_once))
        swept = space.config(choices)[1]
        if space.checker.problems:
            raise ConfigError(space.checker.problems)
        config = self.plan.add(replace(swept, added=True))
        self.chosen.setdefault(config, choices)
        return config


def search_spaces(plan: Plan) -> Iterator[tuple[Scope, ScopeSpace]]:
    job_config = plan.study.configs[0].job_config
    higher_is_better = directions(job_config).get(job_config["select"].partition("/")[2], False)
    sweeps = _sweeps(plan) if plan.study.tree else {}
    for (experiment, algorithm), chosen in first_configs(plan).items():
        epochs = plan.most_epochs if any(has_epochs(plan.configs[config].job_config) for config in chosen) else 1
        folds = plan.experiments[experiment].folds
        for outer in dict.fromkeys(fold["outer"] for fold in folds if fold["role"] == "trial"):
            space = ScopeSpace(list(chosen), epochs, higher_is_better, plan, sweeps, dict(chosen))
            yield (experiment, algorithm, outer), space


def first_configs(plan: Plan) -> dict[tuple[str, str | None], dict[str, Choices]]:
    """By experiment and algorithm. Only for a search that proposes are the choices needed, and drawn again."""
    chosen: dict[str, Choices] = {config.id: {} for config in plan.configs.values() if not config.added}
    if plan.study.tree:
        drawn = plan.study.space.configs(plan.search.trials, plan.search.seed, repeats=1)
        chosen = {plan.add(replace(swept, added=True)): swept.choices for swept in drawn}
    found: dict[tuple[str, str | None], dict[str, Choices]] = defaultdict(dict)
    for config, choices in chosen.items():
        found[plan.configs[config].experiment, plan.configs[config].algorithm][config] = choices
    return found


def _sweeps(plan: Plan) -> dict[object, Sweep]:
    space, sweeps = plan.study.space, {}
    compared = {axis.key for axis in space.compared_axes}
    uses: Counter[str] = Counter()
    for axis in space.axes:
        if axis.key not in sweeps and axis.key not in compared:
            uses[axis.name] += 1
            name = axis.name if uses[axis.name] == 1 else f"{axis.name} #{uses[axis.name]}"
            sweeps[axis.key] = Sweep(name, None if axis.continuous else len(axis.values), axis.is_ordered)
    return sweeps


def _checked(choice: float, sweep: Sweep) -> float:
    if not (0 <= choice <= 1 if sweep.size is None else choice in range(sweep.size)):
        allowed = "a share from 0 to 1" if sweep.size is None else f"a position from 0 to {sweep.size - 1}"
        raise InputError(f"The search chose {choice!r} for '{sweep.name}', which takes {allowed}.")
    return float(choice) if sweep.size is None else int(choice)
