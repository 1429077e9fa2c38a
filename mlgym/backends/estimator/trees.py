"""Joins the trees of a forest or of boosting into a few arrays. One by one, skops takes half as long as the fit."""

import copy
from typing import Any

import numpy as np

_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")
_BOOSTING = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")


def packed(estimator: Any) -> Any:
    """A dict of parts or, for any other estimator, the estimator itself."""
    name = type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else None
    if name in _BOOSTING and estimator.is_categorical_ is None:
        return _packed_boosting(estimator)
    return _packed_forest(estimator) if name in _FORESTS else estimator


def unpacked(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return _unpacked_forest(stored) if "forest" in stored else _unpacked_boosting(stored)


def _packed_boosting(boosting: Any) -> dict[str, Any]:
    """Without categories, its trees differ only in their nodes. Each iteration has equally many."""
    nodes, shell = [tree.nodes for trees in boosting._predictors for tree in trees], copy.copy(boosting)
    shell._predictors = boosting._predictors[:1]
    return {
        "boosting": shell,
        "sizes": np.array(list(map(len, nodes))),
        "nodes": np.concatenate(nodes, dtype=nodes[0].dtype),
    }


def _unpacked_boosting(parts: dict[str, Any]) -> Any:
    boosting, trees = parts["boosting"], []
    (first,) = boosting._predictors
    for nodes in np.split(parts["nodes"], parts["sizes"].cumsum()[:-1]):
        trees.append(copy.copy(first[0]))
        trees[-1].nodes = nodes
    boosting._predictors = [trees[start : start + len(first)] for start in range(0, len(trees), len(first))]
    return boosting


def _packed_forest(forest: Any) -> dict[str, Any]:
    """Its trees differ only in their nodes and their seed, so the first is kept as a pattern for all."""
    trees, shell = forest.estimators_, copy.copy(forest)
    shell.estimators_ = trees[:1]
    states = [tree.tree_.__getstate__() for tree in trees]
    return {
        "forest": shell,
        "seeds": np.array([tree.random_state for tree in trees]),
        "depths": np.array([state["max_depth"] for state in states]),
        "sizes": np.array([state["node_count"] for state in states]),
        "nodes": np.concatenate([state["nodes"] for state in states], dtype=states[0]["nodes"].dtype),
        "values": np.concatenate([state["values"] for state in states]),
    }


def _unpacked_forest(parts: dict[str, Any]) -> Any:
    forest, ends = parts["forest"], parts["sizes"].cumsum()[:-1]
    first = forest.estimators_.pop()
    tree_type, arguments, _ = first.tree_.__reduce__()
    columns = parts["seeds"], parts["depths"], np.split(parts["nodes"], ends), np.split(parts["values"], ends)
    for seed, depth, nodes, values in zip(*columns, strict=True):
        tree = copy.copy(first)
        tree.random_state, tree.tree_ = int(seed), tree_type(*arguments)
        tree.tree_.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
        forest.estimators_.append(tree)
    return forest
