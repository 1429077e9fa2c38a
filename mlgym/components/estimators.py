"""Built-in estimators. Each is a classifier or a regressor as the task needs, with its library's settings."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import register
from mlgym.core.task import REGRESSION

_CLASSES = {  # the module, the classifier and the regressor
    "logistic_regression": ("sklearn.linear_model", "LogisticRegression", "Ridge"),
    "ridge": ("sklearn.linear_model", "RidgeClassifier", "Ridge"),
    "random_forest": ("sklearn.ensemble", "RandomForestClassifier", "RandomForestRegressor"),
    "gradient_boosting": ("sklearn.ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
    "lightgbm": ("lightgbm", "LGBMClassifier", "LGBMRegressor"),
    "dummy": ("sklearn.dummy", "DummyClassifier", "DummyRegressor"),
}


def _classes(variant: str) -> list[Any]:
    module, *names = _CLASSES[variant]
    return [getattr(import_module(module), name) for name in names]


def _settings(variant: str) -> set[str]:
    """Those of either task, which is not known while the config is read."""
    classes = _classes(variant)[: 1 if variant == "logistic_regression" else 2]
    names = {name for kind in classes for name in kind().get_params()}
    if variant == "lightgbm":  # it takes its further parameters as keywords, and ignores a misspelt one
        aliases = import_module("lightgbm.basic")._ConfigAliases._get_all_param_aliases()
        names.update(*aliases.values())
    return names


def _register(variant: str, **traits: Any) -> Callable[[Any], Any]:
    return register("model", variant, backend="estimator", library_settings=partial(_settings, variant), **traits)


def _build(variant: str, data: DataSpec, settings: dict[str, Any]) -> Any:
    kind = _classes(variant)[data.task_type is REGRESSION]
    known = kind().get_params()
    if variant != "lightgbm" and (unknown := [name for name in settings if name not in known]):
        raise InputError(
            f"For {data.task} it is a {kind.__name__}, without '{unknown[0]}'. {suggest(unknown[0], known)}"
        )
    return kind(**settings)


@_register("logistic_regression")
def logistic_regression(data: DataSpec, **settings: Any) -> Any:
    """scikit-learn's `LogisticRegression`, with its settings.

    For a regression it is the linear model with the same penalty: `Ridge`, with an `alpha` of 1 / (2 `C`).
    """
    if data.task_type is REGRESSION:
        strength = settings.pop("C", 1.0)
        if not isinstance(strength, int | float) or strength <= 0:
            raise InputError(f"'C' must be a number above 0, not {strength!r}.")
        settings["alpha"] = 1 / (2 * strength)
    return _build("logistic_regression", data, settings)


@_register("ridge")
def ridge(data: DataSpec, **settings: Any) -> Any:
    """scikit-learn's `Ridge` or `RidgeClassifier`, with its settings."""
    return _build("ridge", data, settings)


@_register("random_forest")
def random_forest(data: DataSpec, **settings: Any) -> Any:
    """scikit-learn's `RandomForestClassifier` or `RandomForestRegressor`, with its settings."""
    return _build("random_forest", data, settings)


@_register("gradient_boosting")
def gradient_boosting(data: DataSpec, **settings: Any) -> Any:
    """scikit-learn's `HistGradientBoostingClassifier` or `HistGradientBoostingRegressor`, with its settings."""
    return _build("gradient_boosting", data, settings)


@_register("lightgbm", needs=["lightgbm"])
def lightgbm(data: DataSpec, **settings: Any) -> Any:
    """`LGBMClassifier` or `LGBMRegressor`, with LightGBM's settings. It is quiet and deterministic."""
    # With `n_jobs` 0 it takes the threads that the job is given. Left to choose a layout, it would time both.
    defaults = {"verbosity": -1, "n_jobs": 0, "deterministic": True, "force_col_wise": "force_row_wise" not in settings}
    if "verbose" in settings:
        del defaults["verbosity"]
    return _build("lightgbm", data, defaults | settings)


@_register("dummy")
def dummy(data: DataSpec, **settings: Any) -> Any:
    """Ignores the inputs: scikit-learn's `DummyClassifier` or `DummyRegressor`, with its settings."""
    return _build("dummy", data, settings)
