"""The packages that only some components need."""

from collections.abc import Iterable
from importlib.util import find_spec

from mlgym.core.errors import InputError

EXTRAS = {"lightgbm": "baselines", "skops": "baselines", "optuna": "search"}
EXTRAS |= dict.fromkeys(["onnx", "onnxmltools", "onnxruntime", "onnxscript", "skl2onnx"], "export")


def missing_packages(user: str, packages: Iterable[str]) -> str | None:
    """A sentence on how to install what `user` lacks, if anything."""
    if not (missing := [name for name in packages if not _is_installed(name)]):
        return None
    return f"{user} needs MLgym's extra `{EXTRAS[missing[0]]}`: pip install {' '.join(missing)}"


def require(user: str, *packages: str) -> None:
    if message := missing_packages(user, packages):
        raise InputError(message)


def _is_installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ImportError:
        return False
