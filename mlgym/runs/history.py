"""Per-epoch metrics, kept in the arrays that a stack reports, so that an epoch replays as quickly for any size."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from mlgym.core.events import EpochEvent, Metrics
from mlgym.runs.measures import without


def column_of(metrics: Metrics, column: int) -> dict[str, float]:
    """One member's values. A stack logs null for a split that only other members have."""
    return {name: float(value) for name, values in metrics.items() if (value := values[column]) is not None}


@dataclass(eq=False)
class Block:
    """Consecutive epochs of the same members of one stack."""

    jobs: list[str]
    first_epoch: int
    epochs: list[Metrics] = field(default_factory=list)
    seconds: float = 0.0
    first_reports: dict[str, int] = field(default_factory=dict)  # by metric, as a position in `epochs`
    _tables: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def next_epoch(self) -> int:
        return self.first_epoch + len(self.epochs)

    def add(self, event: EpochEvent) -> None:
        for name in event["metrics"]:
            self.first_reports.setdefault(name, len(self.epochs))
        self.epochs.append(event["metrics"])
        self.seconds += event["seconds"]

    def table(self, metric: str) -> np.ndarray:
        """Epochs by members. NaN stands where the metric was not reported."""
        table = self._tables.get(metric, np.empty((0, len(self.jobs))))
        if len(table) < len(self.epochs):
            absent = [np.nan] * len(self.jobs)
            added = np.array([epoch.get(metric, absent) for epoch in self.epochs[len(table) :]], dtype=np.float64)
            table = self._tables[metric] = np.concatenate([table, added])
        return table


@dataclass
class _Span:
    block: Block
    column: int
    limit: int | None = None  # how many of the block's epochs still count, after a rewind

    def __len__(self) -> int:
        return len(self.block.epochs) if self.limit is None else self.limit

    def reports(self, metric: str) -> bool:
        epochs = islice(self.block.epochs, self.block.first_reports[metric], len(self))
        return any(metric in metrics and metrics[metric][self.column] is not None for metrics in epochs)


@dataclass
class History:
    """One job's metrics, with one value for each epoch from 1 on."""

    _spans: list[_Span] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)  # names of metrics that the config has since dropped or changed

    def follow(self, block: Block, column: int) -> None:
        self.rewind(block.first_epoch - 1)
        self._spans.append(_Span(block, column))

    def rewind(self, epoch: int) -> None:
        """Forget what came after `epoch`: it is about to be trained again."""
        for span in self._spans:
            span.limit = max(0, min(len(span), epoch + 1 - span.block.first_epoch))

    def __len__(self) -> int:
        return sum(len(span) for span in self._spans)

    @property
    def metrics(self) -> list[str]:
        """Also those that only some epochs have, as what a callback logs may be."""
        names = {name: None for span in self._spans for name in span.block.first_reports if span.reports(name)}
        return [name for name in names if not self._is_hidden(name)]

    @property
    def seconds(self) -> float:
        """The job's share of its stacks' time on a device, with the epochs that were lost and trained again."""
        return sum(span.block.seconds / len(span.block.jobs) for span in self._spans)

    def reported_epochs(self) -> list[int]:
        """Positions in a curve, without the gaps that repairing the log has left."""
        epochs = (metrics for span in self._spans for metrics in span.block.epochs[: len(span)])
        return [index for index, metrics in enumerate(epochs) if metrics]

    def _is_hidden(self, metric: str) -> bool:
        return bool(self.hidden) and metric.rpartition("/")[2] in self.hidden

    def curve(self, metric: str) -> np.ndarray:
        if self._is_hidden(metric):
            return np.full(len(self), np.nan)
        parts = [span.block.table(metric)[: len(span), span.column] for span in self._spans]
        return np.concatenate(parts) if parts else np.empty(0)

    def ends(self, metric: str) -> tuple[float, float] | None:
        """The values of the first and the latest epoch, if both have the metric."""
        spans = [(span, length) for span in self._spans if (length := len(span))]
        if not spans or self._is_hidden(metric):
            return None
        (oldest, _), (newest, length) = spans[0], spans[-1]
        try:
            first = oldest.block.epochs[0][metric][oldest.column]
            last = newest.block.epochs[length - 1][metric][newest.column]
        except KeyError:
            return None
        return None if first is None or last is None else (float(first), float(last))

    def latest(self) -> dict[str, float]:
        for span in reversed(self._spans):
            if len(span):
                return without(column_of(span.block.epochs[len(span) - 1], span.column), self.hidden)
        return {}
