"""The thread pools of BLAS and OpenMP, which torch's own setting does not reach."""

from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def thread_pools(_module: str) -> ThreadpoolController:
    """Listing them takes milliseconds, so it is done again only for a new module, which may have brought its own."""
    return ThreadpoolController()
