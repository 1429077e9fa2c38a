"""Random splits of row positions: plain, stratified and by group."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from datastack.distinct import distinct
from datastack.errors import DatastackError


def split_indices(
    n: int, shares: Mapping[str, float], seed: int, stratify: Any = None, groups: Any = None
) -> dict[str, np.ndarray]:
    """Deal the positions 0..n-1 into sorted, disjoint parts whose sizes follow `shares`, which add up to 1.

    With `stratify`, a label per row, each class follows the shares to within one row, and the first part has every
    class. With `groups`, a group per row, no group is divided, and sizes follow as closely as whole groups allow.
    """
    if not all(share >= 0 for share in shares.values()) or not math.isclose(sum(shares.values()), 1, abs_tol=1e-6):
        raise DatastackError(f"The shares of a split must be from 0 to 1 and add up to 1, unlike {dict(shares)}.")
    used = [name for name, share in shares.items() if share > 0]
    weights = np.array([shares[name] for name in used]) / sum(shares.values())
    classes = np.zeros(n, np.intp) if stratify is None else _codes(stratify, n, "label")
    rng = np.random.default_rng(seed)
    if groups is None or n == 0:
        part_of = _deal_rows(classes, weights, rng)
    else:
        part_of = _deal_groups(_codes(groups, n, "group"), classes, weights, rng)
    return {name: np.flatnonzero(part_of == (used.index(name) if name in used else -1)) for name in shares}


def _codes(values: Any, n: int, what: str) -> np.ndarray:
    if np.shape(values) != (n,):
        raise DatastackError(f"This split needs one {what} for each of {n:,} rows, not the shape {np.shape(values)}.")
    return distinct(np.asarray(values))[1]


def _deal_rows(classes: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sizes = np.bincount(classes)
    quotas = np.round(sizes[:, None] * weights, 9)  # 0.29 * 100 is 29, not 28.99…
    counts = quotas.astype(np.intp)
    # Rounding down leaves rows over. They go to the parts that have lost most to rounding, so the totals stay right.
    shortfall = np.zeros(len(weights))
    for label in np.argsort(sizes, kind="stable"):
        fractions = quotas[label] - counts[label]
        shortfall += fractions
        priority = np.where(fractions > 0, shortfall, -np.inf)
        if counts[label, 0] == 0:
            priority[0] = np.inf
        topped_up = np.argsort(-priority, kind="stable")[: sizes[label] - counts[label].sum()]
        counts[label, topped_up] += 1
        shortfall[topped_up] -= 1
    order = rng.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    part_of = np.empty(len(classes), np.intp)
    part_of[order] = np.repeat(np.tile(np.arange(len(weights)), len(sizes)), counts.ravel())
    return part_of


def _deal_groups(groups: np.ndarray, classes: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each group, in random order, goes to the part that is shortest of groups with the same rarest class."""
    groups = rng.permutation(groups.max() + 1)[groups]
    sizes, class_sizes = np.bincount(groups), np.bincount(classes)
    strata = np.full(len(sizes), len(class_sizes))
    np.minimum.at(strata, groups, class_sizes.argsort(kind="stable").argsort()[classes])
    first_of_class = np.full(len(class_sizes), len(sizes))
    np.minimum.at(first_of_class, classes, groups)
    for_first_part = set(first_of_class.tolist())

    shares, parts = weights.tolist(), range(len(weights))
    dealt = [[0] * len(shares) for _ in class_sizes]
    totals = [0] * len(shares)
    part_of = np.empty(len(sizes), np.intp)
    for group in sorted(range(len(sizes)), key=lambda group: group not in for_first_part):
        size, alike = int(sizes[group]), dealt[strata[group]]
        # Counting half of the group favours neither large nor small parts. No part stays empty if groups remain.
        ranks = [(totals[p] > 0, (alike[p] + size / 2) / shares[p], totals[p] / shares[p], p) for p in parts]
        part_of[group] = part = 0 if group in for_first_part else min(ranks)[-1]
        alike[part] += size
        totals[part] += size
    return part_of[groups]
