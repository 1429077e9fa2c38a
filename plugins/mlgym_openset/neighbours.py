"""The distance to the nearest inliers, as a model."""

from typing import Any

from pydantic import PositiveInt

import mlgym
from mlgym_openset.roles import inlier_class, known_classes


@mlgym.register("model", "neighbour_distance", backend="estimator")
def neighbour_distance(data: mlgym.DataSpec, k: PositiveInt = 5, max_rows: PositiveInt = 10_000) -> Any:
    """Ranks a row by its mean Euclidean distance to the `k` nearest training inliers, and rejects the far ones.

    With several known classes it measures the distance to each, and predicts the nearest. Of more than `max_rows`
    inliers it keeps a random sample.
    """
    from mlgym_openset.neighbour_estimator import NeighbourDistance  # scikit-learn takes long to import

    if data.positive is None:
        known_classes(data)
        return NeighbourDistance(k, max_rows)
    return NeighbourDistance(k, max_rows, inlier_class(data), data.positive)
