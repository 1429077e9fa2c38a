"""Translates single nodes that a short config writes the classic way."""

from typing import Any

from mlgym.classic.detect import has_components, is_component
from mlgym.classic.fields import Fields, Placed, node
from mlgym.classic.graph import Graph, Part
from mlgym.classic.iterators import Iterators
from mlgym.classic.loaders import read_collator
from mlgym.classic.sweeps import rewritten, walk
from mlgym.classic.training import READERS, read_model, read_stopping
from mlgym.classic.vocabulary import DESCRIPTIVE, ITERATORS, REGISTRIES
from mlgym.config.schema import ALL_KEYS
from mlgym.config.tree import Map, Seq
from mlgym.core.problems import ConfigError, refuse


def translate_nodes(root: Map, notes: dict[str, None]) -> Map:
    """What such a node requires is named at the top level or under `components`. Registries may be left out."""
    pool = Fields(root.get("components"), root.at, "`components`").rest()
    named = [entry for entry in root.entries() + pool if entry[0] != "components" and has_components(entry[1])]
    graph = Graph(Map(root.at, named), notes, needs_registries=False)
    required = {part["component_name"] for part in walk(root) if isinstance(part.get("component_name"), str)}
    referred = {str(part["ref"]).split(".")[0] for part in walk(root) if "ref" in part}

    def kept(name: str, value: Any) -> bool:
        registry = is_component(value) and value.get("component_type_key") in list(REGISTRIES.values())
        return name in referred or not (name in DESCRIPTIVE or registry or (name in required and name in graph.written))

    def translated(value: Map) -> Any:
        if is_component(value):
            with graph.collecting():
                return _node(graph, graph.read(value, value.at, "This component"), root)
        return value

    short_written = Map(root.at, [entry for entry in root.entries() if entry[0] in ALL_KEYS or kept(*entry[:2])])
    short_written.put("components", Map(root.at, [entry for entry in pool if kept(*entry[:2])]), root.at)
    graph.declared = Map(root.at, short_written["components"].entries())  # their names are taken
    taken = set(graph.declared)
    short = Map(root.at, rewritten(short_written, translated).entries())
    if graph.problems:
        raise ConfigError(graph.problems)
    added = [entry for entry in graph.declared.entries() if entry[0] not in taken]
    short.put("components", Map(root.at, short["components"].entries() + added), root.at)
    if "preprocess" not in short:  # the original scales nothing by default
        short.put("preprocess", Seq(root.at), root.at)
    return short


def _node(graph: Graph, part: Part, root: Map) -> Any:
    if part.type in ITERATORS and not part.custom:
        splits = Iterators(graph).yielded(part, part.type.lower(), None, part.at)
        if any(split.encoding for split in splits.values()):
            raise refuse(part.at, "In a short config, features are encoded under `preprocess`.")
        return node("splits", part.at, parts={name: split.rows for name, split in splits.items()})
    if part.custom:
        return graph.custom_node(part)
    if part.type in READERS:
        return READERS[part.type](graph, part)
    if part.type == "DATA_COLLATOR":
        return read_collator(graph, part).built
    if part.type == "MODEL":
        model = read_model(graph, part)
        if "seed" in root or not model.seed_parameter:
            graph.ignore(part.config, "seed", "the config's own `seed` sets the weights")
        return model.seeded(Placed(root["seed"], root.where["seed"]) if "seed" in root else model.seed)
    if part.type == "EARLY_STOPPING_STRATEGY":
        stopping = read_stopping(graph, part)
        graph.ignore(part.config.section("early_stopping_config"), "is_increase_task", "a metric knows its direction")
        if stopping.tag:
            split = stopping.split.value if stopping.split else "val"
            stopping.built.put("monitor", f"{split}/{stopping.tag.value}", stopping.tag.at)
        return stopping.built
    raise refuse(
        part.at,
        f"A {part.type} has no place in a short config. Use the keys `batch_size`, `sampler`, `loss` and `metrics`.",
    )
