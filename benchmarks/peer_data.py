"""The rows and the metrics of all peers, in numpy alone."""

import numpy as np


def standardized_splits(folder):
    """The inputs and targets for training, and those for validation."""
    rows, split = np.load(folder / "rows.npz"), np.load(folder / "split.npz")
    x, y = rows["x"].astype(np.float32, copy=False), rows["y"]
    (x, y), (val_x, val_y) = ((x[split[name]], y[split[name]]) for name in ("train", "val"))
    mean, deviation = x.mean(), x.std()
    for values in (x, val_x):
        values -= mean
        values /= deviation
    return x, y, val_x, val_y


def metrics(losses, scores, labels, y):
    """`scores` has a column for each class, or one for class 1."""
    found = []
    for label, score in zip([1] if scores.shape[1] == 1 else range(scores.shape[1]), scores.T, strict=True):
        positive = (y == label)[np.argsort(-score)]
        hits, total = np.cumsum(positive), positive.sum()
        auroc = hits[~positive].sum() / total / (len(y) - total)
        aupr = (hits / np.arange(1, len(y) + 1))[positive].mean()
        found.append((auroc, aupr, 2 * ((labels == label) & (y == label)).sum() / ((labels == label).sum() + total)))
    return {"loss": float(losses.mean()), **dict(zip(("auroc", "aupr", "f1"), np.mean(found, 0).tolist(), strict=True))}
