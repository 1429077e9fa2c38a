"""Joins the trees of a random forest into a few arrays. skops takes half as long to write them one by one as to fit."""

import copy
from typing import Any

import numpy as np

_FORESTS = ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor")


def is_forest(estimator: Any) -> bool:
    return type(estimator).__name__ in _FORESTS and type(estimator).__module__.startswith("sklearn.")


def packed(forest: Any) -> dict[str, Any]:
    """Its trees differ only in their nodes and their seed, so the first stands for the rest of all."""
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


def unpacked(parts: dict[str, Any]) -> Any:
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
