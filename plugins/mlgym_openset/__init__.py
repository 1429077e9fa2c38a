"""The models and losses of Lübbering's thesis on reconstructive representation learning, as MLgym components."""

from mlgym_openset import dae

__all__ = ["dae"]
