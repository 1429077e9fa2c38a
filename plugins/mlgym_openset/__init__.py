"""The models and losses of Lübbering's thesis on reconstructive representation learning, as MLgym components."""

from mlgym_openset import (
    ata,
    base_rates,
    c2ae,
    classifiers,
    dae,
    duq,
    informer,
    metrics,
    neighbours,
    openmax,
    roles,
    sae,
    scaling,
)

__all__ = [
    "ata",
    "base_rates",
    "c2ae",
    "classifiers",
    "dae",
    "duq",
    "informer",
    "metrics",
    "neighbours",
    "openmax",
    "roles",
    "sae",
    "scaling",
]
