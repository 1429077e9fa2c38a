"""Reproducible deep-learning sweeps from one short YAML file.

Names load on first use, so that reading results or printing help does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlgym.api import resume, run
    from mlgym.backends.torch.callbacks import Job
    from mlgym.classic.blueprint import Blueprint
    from mlgym.comparing import compare
    from mlgym.core.batch import Batch, Predictions
    from mlgym.core.data_spec import Column, DataSpec
    from mlgym.core.errors import InputError, MLgymError
    from mlgym.core.fold import Fold
    from mlgym.core.registry import register
    from mlgym.core.signatures import PerMember
    from mlgym.core.task import UNKNOWN
    from mlgym.data.source import Data
    from mlgym.results import Results, load
    from mlgym.scoring.metrics.base import Metric
    from mlgym.scoring.outputs import complete
    from mlgym.scoring.thresholds import acceptance_threshold, best_f1_threshold
    from mlgym.search.contract import Search, SearchSpace, Sweep, Wave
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
    "Job",
    "MLgymError",
    "Metric",
    "PerMember",
    "Predictions",
    "Results",
    "Search",
    "SearchSpace",
    "Sweep",
    "Wave",
    "acceptance_threshold",
    "best_f1_threshold",
    "compare",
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
    "mlgym.backends.torch.callbacks": ["Job"],
    "mlgym.comparing": ["compare"],
    "mlgym.results": ["Results", "load"],
    "mlgym.classic.blueprint": ["Blueprint"],
    "mlgym.search.contract": ["Search", "SearchSpace", "Sweep", "Wave"],
    "mlgym.core.registry": ["register"],
    "mlgym.core.signatures": ["PerMember"],
    "mlgym.data.source": ["Data"],
    "mlgym.core.data_spec": ["Column", "DataSpec"],
    "mlgym.core.task": ["UNKNOWN"],
    "mlgym.core.errors": ["InputError", "MLgymError"],
    "mlgym.core.fold": ["Fold"],
    "mlgym.core.batch": ["Batch", "Predictions"],
    "mlgym.scoring.metrics.base": ["Metric"],
    "mlgym.scoring.outputs": ["complete"],
    "mlgym.scoring.thresholds": ["acceptance_threshold", "best_f1_threshold"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'mlgym' has no attribute {name!r}")
