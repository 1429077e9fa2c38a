"""Open-set metrics that the built-in ones do not cover."""

import math

from torch import Tensor

import mlgym


@mlgym.register("metric", "inlier_f1", higher_is_better=True)
class InlierF1:
    """The F1 of accepting the inliers of an open set and rejecting all other rows, whichever class is predicted."""

    def __init__(self, data: mlgym.DataSpec) -> None:
        if not data.open_set:
            raise ValueError("It is for `open_set` data. Use f1.")
        self.data = data

    def __call__(self, predictions: mlgym.Predictions, targets: Tensor) -> float:
        inlier, positive = mlgym.Batch(None, targets, self.data).positive, self.data.positive
        accepted = ~_read(predictions, "reject") if positive is None else _read(predictions, "label") == positive
        return (2 * (accepted & inlier).sum() / (accepted.sum() + inlier.sum())).item()


@mlgym.register("metric", "uncertainty_auroc", higher_is_better=True)
def uncertainty_auroc(predictions: mlgym.Predictions, targets: Tensor) -> float:
    """How well `uncertainty` tells unknown rows from known ones in a multi-class open set. NaN without both."""
    from sklearn.metrics import roc_auc_score

    uncertainty, unknown = _read(predictions, "uncertainty"), targets == mlgym.UNKNOWN
    if unknown.all() or not unknown.any():
        return math.nan
    return float(roc_auc_score(unknown.numpy(), uncertainty.double().numpy()))


def _read(predictions: mlgym.Predictions, key: str) -> Tensor:
    if key not in predictions:
        raise mlgym.InputError(
            f"The metric reads the prediction '{key}', but the model gives {', '.join(predictions)}."
        )
    return predictions[key]
