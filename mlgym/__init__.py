"""Reproducible deep-learning sweeps from one short YAML file.

Names load on first use, so that reading results or printing help does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlgym.api import resume, run
    from mlgym.classic.blueprint import Blueprint
    from mlgym.config.registry import register
    from mlgym.config.signatures import PerMember
    from mlgym.data.source import UNKNOWN, Column, Data, DataSpec
    from mlgym.errors import InputError, MLgymError
    from mlgym.planning.folds import Fold
    from mlgym.results import Results, load
    from mlgym.training.batch import Batch, Predictions
    from mlgym.training.outputs import complete
    from mlgym.verification import verify

__all__ = [
    "UNKNOWN",
    "Batch",
    "Blueprint",
    "Column",
    "Data",
    "DataSpec",
    "Fold",
    "InputError",
    "MLgymError",
    "PerMember",
    "Predictions",
    "Results",
    "complete",
    "load",
    "register",
    "resume",
    "run",
    "verify",
]

_HOMES = {
    "mlgym.verification": ["verify"],
    "mlgym.api": ["resume", "run"],
    "mlgym.results": ["Results", "load"],
    "mlgym.classic.blueprint": ["Blueprint"],
    "mlgym.config.registry": ["register"],
    "mlgym.config.signatures": ["PerMember"],
    "mlgym.data.source": ["UNKNOWN", "Column", "Data", "DataSpec"],
    "mlgym.errors": ["InputError", "MLgymError"],
    "mlgym.planning.folds": ["Fold"],
    "mlgym.training.batch": ["Batch", "Predictions"],
    "mlgym.training.outputs": ["complete"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'mlgym' has no attribute {name!r}")
