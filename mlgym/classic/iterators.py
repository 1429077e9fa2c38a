"""Translates the iterator components. Each yields splits by name, and each split is a data node."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlgym.classic.fields import node, with_entries
from mlgym.classic.graph import Graph, Part, Requirement, needed
from mlgym.classic.splits import PER_SPLIT, Split, Splits, check_splits
from mlgym.classic.sweeps import decided
from mlgym.classic.vocabulary import FOLD_INDICES, ITERATORS
from mlgym.config.tree import Map, located
from mlgym.core.problems import Location, refuse


class Iterators:
    def __init__(self, graph: Graph, folded: Callable[[Graph, Part], tuple[str, str]] | None = None) -> None:
        """`folded` checks the view that takes a validation file's indices, and names its two splits."""
        self.graph, self.folded = graph, folded
        self.known: dict[tuple[Any, ...], Splits] = {}

    def subscribed(self, requirement: Requirement) -> Splits:
        wanted = requirement.subscription
        names = None if wanted is None else [str(name) for name in (wanted if isinstance(wanted, list) else [wanted])]
        with self.graph.entering(requirement) as part:
            key = (requirement.component, *(names or () if part.custom else ()))
            if key not in self.known:
                self.known[key] = self.yielded(part, requirement.component, names, requirement.at)
        check_splits(names or (), self.known[key], requirement.subscription_at)
        return {name: self.known[key][name] for name in names or self.known[key]}

    def yielded(self, part: Part, name: str, wanted: list[str] | None, at: Location) -> Splits:
        if part.custom:
            return self._own(part, name, wanted, at)
        if part.type not in ITERATORS:
            raise refuse(at, f"'{name}' is a {part.type}, but iterators are needed here.")
        if part.type == "DATASET_ITERATORS":
            return self._dataset(part, name)
        if part.type == "COMBINED_DATASET_ITERATORS":
            return self._combined(part)
        splits = self.subscribed(part.requirement("iterators"))
        if part.type == "SPLITTED_DATASET_ITERATORS":
            return self._divided(part, name, splits)
        if part.type == "ITERATOR_VIEW":
            return self._viewed(part, splits)
        return PER_SPLIT[part.type](part.config, splits)

    def _ref(self, name: str, built: Map) -> Map:
        return located({"ref": self.graph.share(name, built)}, built.at)

    def _dataset(self, part: Part, name: str) -> Splits:
        config = part.config.only("dataset_identifier", "split_configs")
        dataset, splits = needed("data", config, "dataset_identifier"), {}
        for entry in config.each("split_configs", required=True):
            split, rows = entry.get("split", str), node(dataset.variant, config.where("dataset_identifier"))
            if "split" in dataset.signature.settings:
                rows = self._ref(f"{name}_{split}", with_entries(rows, entry.rest()))
            else:
                source = self._ref(name, with_entries(rows, entry.rest("split")))
                rows = node("classic_part", entry.where("split"), source=source, name=split)
            splits[split] = Split(rows)
        return splits

    def _own(self, part: Part, name: str, wanted: list[str] | None, at: Location) -> Splits:
        if wanted is None:
            raise refuse(at, f"'{name}' is your own component, so list the splits that it yields in `subscription`.")
        slots = {}
        for slot, requirement in part.requirements.items():
            required = self.graph.named(requirement.component, requirement.at)
            if slot in part.custom.signature.settings and (slot == "iterators" or required.type in ITERATORS):  # type: ignore[union-attr]
                given = {key: _whole(split, requirement.at).rows for key, split in self.subscribed(requirement).items()}
                slots[slot] = given.popitem()[1] if isinstance(requirement.subscription, str) else given
        source = self._ref(name, self.graph.custom_node(part, **slots))
        return {split: Split(node("classic_part", at, source=source, name=split)) for split in wanted}

    def _divided(self, part: Part, name: str, splits: Splits) -> Splits:
        config = part.config.only("split_configs", "seed", "stratified")
        shares, yielded = config.section("split_configs", required=True), dict(splits)
        for old in shares:
            if old == "seed" and old not in splits:
                raise refuse(shares.where(old), "`seed` belongs beside `split_configs`, not inside it.")
            check_splits([old], splits, shares.where(old))
            parts, split = shares.section(old, required=True), splits[old]
            _not_folded(split, parts.at)
            ratios = list(parts.written.values())
            if all(isinstance(ratio, float) for ratio in ratios) and sum(ratios) < 0.99:
                self.graph.note(
                    parts.at, f"These shares add up to {sum(ratios):g}, and the last part gets all the rest."
                )
            settings = {key: config.placed(key, None) for key in ("seed", "stratified")}
            dealt = node("classic_split", parts.at, source=split.rows, parts=parts.written, **settings)
            source = self._ref(f"{name}_{old}", dealt)
            yielded |= {new: replace(split, rows=node("part", parts.at, source=source, name=new)) for new in parts}
        return yielded

    def _combined(self, part: Part) -> Splits:
        yielded = {}
        for entry in part.config.only("combine_configs").each("combine_configs", required=True):
            pieces = []
            for old in entry.only("new_split", "old_splits").each("old_splits", required=True):
                slot = old.only("iterators_name", "splits").choice("iterators_name", part.requirements)
                splits, names = self.subscribed(part.requirements[slot]), old.get("splits", list[str])
                check_splits(names, splits, old.where("splits"))
                pieces += [splits[name] for name in names]
            if not pieces or any(piece.encoding != pieces[0].encoding for piece in pieces):
                raise refuse(entry.at, "A new split needs one or more old ones, all with the same feature encoding.")
            for piece in pieces if len(pieces) > 1 else ():
                _not_folded(piece, entry.at)
            rows = node("join", entry.at, sources=[piece.rows for piece in pieces])
            yielded[entry.get("new_split", str)] = replace(pieces[0], rows=rows) if len(pieces) > 1 else pieces[0]
        return yielded

    def _viewed(self, part: Part, splits: Splits) -> Splits:
        config = part.config.only("applicable_split", "split_indices", "view_tags")
        check_splits([config.get("applicable_split", str)], splits, config.where("applicable_split"))
        split, indices = splits[config.get("applicable_split", str)], config.section("split_indices", required=True)
        _not_folded(split, indices.at)
        self.graph.ignore(config, "view_tags", "each job records its own fold")
        if decided(indices.written.get("injectable")) != {"id": FOLD_INDICES}:
            views = {
                new: node("classic_view", indices.at, source=split.rows, rows=indices.placed(new)) for new in indices
            }
            return {new: replace(split, rows=rows) for new, rows in views.items()}
        if not self.folded:
            raise refuse(indices.at, f"{FOLD_INDICES} comes from a validation file. Name it in validation_config_path.")
        split = replace(split, rows=node("classic_unrelated", indices.at, source=split.rows))
        train, held = self.folded(self.graph, part)
        return {train: replace(split, fold="train"), held: replace(split, fold="held")}


def _not_folded(split: Split, at: Location) -> None:
    if split.fold:
        raise refuse(
            at,
            "The parts of a fold cannot be divided or combined further. Do that before the ITERATOR_VIEW, or write a "
            "validator. Nested cross-validation sets validation rows aside by itself.",
        )


def _whole(split: Split, at: Location) -> Split:
    if split.fold or split.encoding:
        raise refuse(at, "Your own iterators must come before the folds' ITERATOR_VIEW and any feature encoding.")
    return split
