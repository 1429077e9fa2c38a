"""Has the builder turn whatever a data component returns into checked `Data`."""

from collections.abc import Mapping
from typing import Any

from mlgym.core.builder import CONVERTERS
from mlgym.core.job_config import component_of
from mlgym.core.registry import Component
from mlgym.data.prepare import as_data

# These only choose among rows that are checked already. One nested in another stays a view, so rows are copied once.
_CHOOSING = ("data/part", "data/classic_part", "data/classic_split", "data/classic_splits")


def convert(built: Any, node: Mapping[str, Any], parent: Component | None, _injected: dict[str, Any]) -> Any:
    component = component_of(node)
    if parent and parent.key in _CHOOSING and component.key in _CHOOSING and node.get("positive") is None:
        return built
    return as_data(built, node.get("positive") if "positive" in component.signature.common else None)


CONVERTERS["data"] = convert
