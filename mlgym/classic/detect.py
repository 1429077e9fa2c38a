"""Tells whether a config uses the original vocabulary. Other configs import nothing else of the translator."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlgym.core.errors import InputError

RUN_SECTION = "run_configuration"


def is_component(value: Any) -> bool:
    return isinstance(value, dict) and ("component_type_key" in value or "variant_key" in value)


def has_components(value: Any) -> bool:
    if isinstance(value, dict):
        return is_component(value) or any(map(has_components, value.values()))
    return isinstance(value, list) and any(map(has_components, value))


def may_be_run_config(config: str | Path | Mapping[str, Any]) -> bool:
    if isinstance(config, Mapping):
        return RUN_SECTION in config
    from mlgym.config.document import read_file

    with suppress(InputError):  # it is reported with the study's other mistakes
        return Path(config).is_file() and RUN_SECTION in read_file(Path(config), [])  # a pipe can be read only once
    return False
