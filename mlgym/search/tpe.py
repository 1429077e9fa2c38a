"""Bayesian search with Optuna's tree-structured Parzen estimator."""

import math
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.search.contract import Ranking, Search, Searcher, SearchSpace, Sweep, Wave
from mlgym.search.halving import Halving

SMALLEST_WAVE, LARGEST_WAVE = 8, 64
ASKS, DRAWS = 5, 200  # for one new config: first of TPE, and then at random. After that, the space counts as used up.


@register("search", "tpe", needs=["optuna"])
def tpe(
    trials: Annotated[int, Field(ge=1, le=10_000)],
    seed: int = 0,
    wave: PositiveInt | None = None,
    halving: Halving | bool = False,
) -> Search:
    """Bayesian search: `trials` configs for each experiment, algorithm and outer fold, in waves that learn in turn.

    The first wave is random. By default it has 8 configs, and later ones grow. `halving` is true, or the `factor` and
    `min_epochs` by which the weakest of each wave are dropped early.
    """
    if isinstance(halving, Halving) and (halving.trials or halving.seed):
        raise InputError("Set `trials` and `seed` on the search itself, not under `halving`.")
    return Tpe(trials, seed, wave, Halving() if halving is True else halving or None)


class Tpe(Search):
    def __init__(self, total: int, seed: int, wave: int | None, halving: Halving | None) -> None:
        self.total, self.seed, self.wave, self.halving = total, seed, wave, halving
        self.trials, self.drops_trials = self.wave_size(0), halving is not None

    def wave_size(self, done: int) -> int:
        """Early scores teach most, and later waves can fill larger stacks. Only the last depends on the total."""
        size = self.wave or min(max(done // 8 * 4, SMALLEST_WAVE), LARGEST_WAVE)
        return min(size, self.total - done)

    def start(self, space: SearchSpace) -> Searcher:
        return _Searcher(self, space)

    def forecast(self, configs: int, epochs: int) -> list[tuple[int, int]]:
        total = self.total if configs == self.trials else configs
        return self.halving.forecast(total, epochs) if self.halving else [(total, epochs)]

    def describe(self, epochs: int) -> str:
        more = self.total - self.wave_size(0)
        proposals = f"TPE proposes up to {more:,} more configs in each search." if more else ""
        return f"{proposals} {self.halving.describe(epochs) if self.halving else ''}".strip()


@dataclass(frozen=True, order=True)
class _Standing:
    """Less is better. A config that went further is better than one that was dropped, whatever their scores."""

    epochs_short: float = math.inf
    cost: float = math.inf


class _Searcher:
    def __init__(self, search: Tpe, space: SearchSpace) -> None:
        self.search, self.space = search, space
        self.standings: dict[str, _Standing] = {}
        self._begin(space.configs)

    def _begin(self, configs: list[str]) -> None:
        used_up = len(configs) < self.search.wave_size(len(self.standings))
        self.standings |= dict.fromkeys(configs, _Standing())
        self.is_last = used_up or len(self.standings) >= self.search.total
        # Without halving, the first rung is the last epoch.
        self.rungs = (self.search.halving or Halving(min_epochs=self.space.epochs)).among(configs, self.space.epochs)

    def ask(self) -> Wave:
        wave = self.rungs.ask()
        return Wave(wave.configs, wave.epochs, last=wave.last and self.is_last)

    def tell(self, ranking: Ranking) -> list[str]:
        wave, sign = self.rungs.ask(), -1 if self.space.higher_is_better else 1
        self.standings |= dict.fromkeys(wave.configs, _Standing())
        self.standings |= {config: _Standing(self.space.epochs - wave.epochs, sign * mean) for config, mean in ranking}
        if not wave.last:
            return self.rungs.tell(ranking)
        with _quiet_optuna():
            self._begin(self._proposals(self.search.wave_size(len(self.standings))))
        return []

    def _proposals(self, count: int) -> list[str]:
        """A smaller count gives the first of the same configs."""
        generator = random.Random(f"{self.search.seed} {len(self.standings)}")
        study, configs = self._study(generator.getrandbits(32)), []

        def draw(sweep: Sweep) -> float:
            return generator.random() if sweep.size is None else generator.randrange(sweep.size)

        for _ in range(count):
            # Trials that are never told stay running, which steers the next ones elsewhere.
            ways = (partial(_suggest, study.ask()) if attempt < ASKS else draw for attempt in range(ASKS + DRAWS))
            new = (found for found in map(self.space.propose, ways) if found not in self.standings)
            if not (config := next((found for found in new if found not in configs), None)):
                break
            configs.append(config)
        return configs

    def _study(self, seed: int) -> Any:
        """Made anew for each wave. TPE reads only the order of the trials, so their places stand for their scores."""
        import optuna

        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, multivariate=True, group=True, constant_liar=True, seed=seed
        )
        study = optuna.create_study(sampler=sampler)
        places = {standing: place for place, standing in enumerate(sorted(set(self.standings.values())))}
        for config, standing in self.standings.items():
            choices = self.space.choices(config)
            params = {sweep.name: choice for sweep, choice in choices.items()}
            distributions = {sweep.name: _distribution(sweep) for sweep in choices}
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, value=places[standing])
            )
        return study


def _distribution(sweep: Sweep) -> Any:
    from optuna import distributions

    if sweep.size is None:
        return distributions.FloatDistribution(0, 1)
    if sweep.ordered:
        return distributions.IntDistribution(0, sweep.size - 1)
    return distributions.CategoricalDistribution(range(sweep.size))


def _suggest(trial: Any, sweep: Sweep) -> float:
    if sweep.size is None:
        return trial.suggest_float(sweep.name, 0, 1)
    if sweep.ordered:
        return trial.suggest_int(sweep.name, 0, sweep.size - 1)
    return trial.suggest_categorical(sweep.name, tuple(range(sweep.size)))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(before)
