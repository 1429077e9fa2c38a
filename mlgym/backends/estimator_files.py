"""Stores scikit-learn objects as skops files, compressed with Zstandard.

A run folder may come from anyone. So a file is opened only if each type in it is one that skops trusts, is listed
here, or is given by the caller, who takes those from the user's loaded code.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from mlgym.core.errors import InputError
from mlgym.core.extras import require

_KERNELS = (
    "ConstantKernel DotProduct ExpSineSquared Exponentiation Matern Product RationalQuadratic RBF Sum WhiteKernel"
)
_DISTANCES = "ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64 MinkowskiDistance64"
_TRUSTED_BY_MODULE = {
    "collections": "OrderedDict",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
    "numpy": "dtype mean",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "scipy.sparse._csr": "csr_matrix csr_array",
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.cluster._bisect_k_means": "_BisectingTree",
    "sklearn.cluster._kmeans": "_kmeans_single_lloyd",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": _KERNELS,
    "sklearn.metrics._classification": "accuracy_score balanced_accuracy_score f1_score log_loss",
    "sklearn.metrics._dist_metrics": _DISTANCES,
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score",
    "sklearn.metrics._regression": "mean_absolute_error mean_squared_error r2_score",
    "sklearn.metrics._scorer": "_CurveScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._split": "KFold StratifiedKFold",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
}
TRUSTED = [f"{module}.{name}" for module, names in _TRUSTED_BY_MODULE.items() for name in names.split()]


class UntrustedTypes(InputError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(f"The estimator holds {', '.join(names)}, which MLgym does not load from a file.")


def is_for_skops(value: Any) -> bool:
    """Whether an object is a part of an estimator, such as a tree, that is compiled or has arrays of records."""
    return type(value).__module__.startswith(("sklearn.", "lightgbm.", "scipy.sparse."))


def dumps(value: Any) -> np.ndarray:
    """As an array of bytes, which a safetensors file can hold."""
    require("Storing an estimator", "skops")
    import pyarrow
    import skops.io

    output = pyarrow.BufferOutputStream()
    with pyarrow.CompressedOutputStream(output, "zstd") as compressed:
        compressed.write(skops.io.dumps(value))
    return np.frombuffer(output.getvalue(), np.uint8).copy()


def loads(stored: np.ndarray, users_types: Iterable[Any] = ()) -> Any:
    """`users_types` are further classes and functions to trust."""
    require("Loading an estimator", "skops")
    import pyarrow
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    content = pyarrow.CompressedInputStream(pyarrow.BufferReader(stored.tobytes()), "zstd").read()
    named = [value for value in users_types if value.__name__.isidentifier()]
    trusted = [*TRUSTED, *(f"{value.__module__}.{value.__name__}" for value in named)]
    try:
        with _importable(named):
            return skops.io.loads(content, trusted=trusted)
    except UntrustedTypesFoundException:
        raise UntrustedTypes([n for n in skops.io.get_untrusted_types(data=content) if n not in trusted]) from None


@contextmanager
def _importable(values: list[Any]) -> Iterator[None]:
    """skops finds a class in its module. In a worker, the classes of a script or a notebook are in none."""
    with ExitStack() as stack:
        for value in values:
            if value.__module__ not in sys.modules:
                sys.modules[value.__module__] = ModuleType(value.__module__)
                stack.callback(sys.modules.pop, value.__module__)
            scope, name = vars(sys.modules[value.__module__]), value.__name__
            if scope.get(name) is not value:
                stack.callback(scope.update, {name: scope[name]}) if name in scope else stack.callback(scope.pop, name)
                scope[name] = value
        yield
