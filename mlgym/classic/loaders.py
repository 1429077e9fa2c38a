"""Translates data loaders and collators."""

from dataclasses import dataclass, field
from typing import Any

from mlgym.classic.fields import TARGET, Fields, Placed, node, with_entries
from mlgym.classic.graph import Graph, Part, Requirement, lookup, registered
from mlgym.classic.iterators import Iterators
from mlgym.classic.splits import Split, Splits, check_splits
from mlgym.classic.sweeps import decided
from mlgym.classic.validation import check_label_position
from mlgym.classic.vocabulary import STANDARD_COLLATOR
from mlgym.config.tree import Map, Seq
from mlgym.core.errors import suggest
from mlgym.core.problems import refuse

STRATEGIES = {"IN_ORDER": "in_order", "RANDOM": "shuffled", "WEIGHTED_RANDOM": "balanced"}
_TARGET_KEY, _SAMPLE_KEY = "target_publication_key", "sample_publication_key"


@dataclass
class Collator:
    built: Map | None = None
    keys: dict[str, str] = field(default_factory=dict)  # what each published key stands for: targets or inputs

    def meaning(self, fields: Fields) -> str:
        """What a target subscription asks for. A row has one target, and the first key to be used names it."""
        if TARGET not in fields:
            return "targets"
        key = fields.get(TARGET, str)
        if "targets" not in self.keys.values():
            self.keys.setdefault(key, "targets")
        if key not in self.keys:
            raise refuse(
                fields.where(TARGET),
                f"There is no target '{key}'. {suggest(key, self.keys)} A row has one target; to compare with the "
                f"inputs, name them in the collator's `{_SAMPLE_KEY}`.",
            )
        return self.keys[key]


def read_collator(graph: Graph, part: Part) -> Collator:
    if part.custom:
        return Collator(graph.custom_node(part))
    config = part.config.only("collator_type", "collator_params")
    injectable = config.section("collator_type", required=True).only("injectable").section("injectable", required=True)
    name, params = injectable.only("id").get("id", str), config.section("collator_params")
    meanings = {_TARGET_KEY: "targets", _SAMPLE_KEY: "inputs"}
    keys = {params.get(key, str): meaning for key, meaning in meanings.items() if key in params}
    if name == STANDARD_COLLATOR and not registered("collator", name):
        params.only(*meanings, "device")
        return Collator(None, keys)  # stacking the rows is the default, and is done without a call for each batch
    collator = lookup("collator", name, injectable.at, [STANDARD_COLLATOR])
    unwanted = [key for key in (*meanings, "device") if key not in collator.signature.settings]
    return Collator(with_entries(node(collator.variant, injectable.at), params.rest(*unwanted)), keys)


class Loader:
    def __init__(self, iterators: Iterators, requirement: Requirement) -> None:
        self.graph = graph = iterators.graph
        part = graph.named(requirement.component, requirement.at, "DATA_LOADER")
        self.future, self.config = part.variant == "FUTURE", part.config
        older = ("weigthed_sampling_split_name", "label_pos", "seeds")
        self.config.only("batch_size", "drop_last", *["sampling_strategies"] if self.future else older)
        self.collator = read_collator(graph, graph.required(part, "data_collator", "DATA_COLLATOR"))
        self.splits = iterators.subscribed(part.requirement("iterators"))
        wanted = self.splits if requirement.subscription is None else requirement.subscription
        self.wanted = [str(name) for name in (wanted if isinstance(wanted, list | dict) else [wanted])]
        check_splits(self.wanted, self.splits, requirement.subscription_at)

    def subscribed(self) -> Splits:
        return {name: self.splits[name] for name in self.wanted}

    def entries(self, train: str) -> tuple[dict[str, Any], Placed]:
        """How the training rows are batched, and the seed of their order."""
        config = self.config
        sampler, seed = self._by_strategy(train) if self.future else self._by_name(train)
        if sampler["use"] == "in_order" and self.splits[train].shuffled:
            sampler = node("shuffled", sampler.at)
        entries = {"batch_size": config.placed("batch_size", 1), "drop_last": config.placed("drop_last", None)}
        return entries | {"sampler": sampler, "collator": self.collator.built}, seed

    def _by_strategy(self, train: str) -> tuple[Map, Placed]:
        strategies = self.config.section("sampling_strategies")
        found = node("in_order", strategies.at), Placed(None, strategies.at)
        for name in strategies:
            check_splits([name], self.splits, strategies.where(name))
            fields = strategies.section(name, required=True)
            strategy, at = fields.get("strategy", str), fields.where("strategy")
            if strategy in STRATEGIES:
                sampler = node(STRATEGIES[strategy], at)
                check_label_position(fields.only("strategy", "seed", "label_pos"), "label_pos")
            else:
                sampler = with_entries(
                    node(lookup("sampler", strategy, at, STRATEGIES).variant, at), fields.rest("strategy")
                )
            if name == train:
                found = sampler, fields.placed("seed", None)
            elif strategy == "WEIGHTED_RANDOM" or strategy not in STRATEGIES:
                self.graph.note(at, f"The sampling of '{name}' is ignored: every row is scored, once.")
        return found

    def _by_name(self, train: str) -> tuple[Map, Placed]:
        config, key = self.config, "weigthed_sampling_split_name"
        check_label_position(config, "label_pos")
        weighted = config.get(key, str, None)
        check_splits([weighted] if weighted else [], self.splits, config.where(key))
        if weighted not in (None, train):
            self.graph.ignore(config, key, "every row is scored, once")
        sampler = node("balanced" if weighted == train else "shuffled", config.where(key))
        if isinstance(decided(config.placed("seeds", None).value), Seq):
            self.graph.ignore(config, "seeds", "the order of batches follows from the job's seed")
            return sampler, Placed(None, config.at)
        seeds = config.section("seeds")
        check_splits(seeds, self.splits, seeds.at)
        return sampler, seeds.placed(train, None)


def joined(training: Loader, scoring: Loader) -> dict[str, Split]:
    """The splits of both loaders, which may be different components."""
    trained, scored = training.subscribed(), scoring.subscribed()
    if training.collator != scoring.collator:
        raise refuse(scoring.config.at, "Training and evaluation need the same collator.")
    for name in trained.keys() & scored.keys():
        if (trained[name].rows, trained[name].fold) != (scored[name].rows, scored[name].fold):
            raise refuse(scoring.config.at, f"'{name}' names other rows here than in training. Rename or leave it out.")
    return scored | trained
