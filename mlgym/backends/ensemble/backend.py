"""Scores an ensemble, on the CPU. Members that have not predicted its rows yet are loaded to do so."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from datastack import default_storage
from mlgym.backends.ensemble.blend import averaged_output, contribution, stored_outputs
from mlgym.backends.ensemble.pooling import Pooling, inlier_quantiles, log_share, pooled_threshold, pools_scores
from mlgym.backends.ensemble.scoring import BlendScorer
from mlgym.backends.in_turn import Finished, train_in_turn
from mlgym.backends.torch.batch_source import BatchSource, float_type
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.member import evaluation_size
from mlgym.backends.torch.network import CPU
from mlgym.backends.torch.randomness import EVALUATION, step_keys
from mlgym.backends.torch.settings import cpu_settings
from mlgym.backends.torch.stored_model import load_network
from mlgym.backends.torch.tensor_files import load_members
from mlgym.backends.work_item import Fitted, JobSpec, MemberSpec, WorkItem
from mlgym.core.batch import Predictions
from mlgym.core.builder import Builder
from mlgym.core.events import TrainingEvent
from mlgym.data.source import Data
from mlgym.runs.predictions import read_arrays
from mlgym.scoring.outputs import complete


class Backend:
    def __init__(self, _device: str) -> None:
        pass

    def train(
        self, item: WorkItem, data: Data, emit: Callable[[TrainingEvent], None], stop_asked: Callable[[], bool]
    ) -> None:
        from threadpoolctl import threadpool_limits

        with cpu_settings(1), threadpool_limits(1), torch.no_grad():
            train_in_turn(item, _Ensembles(item, data).score, emit, stop_asked)


class _Ensembles:
    def __init__(self, item: WorkItem, data: Data) -> None:
        self.item, self.data = item, data
        self.targets = BatchSource(data, CPU, torch.float64).y
        self.stored = lru_cache(16)(partial(read_arrays, item.storage))

    def score(self, job: JobSpec) -> Finished:
        fold = job.fold
        splits = {name: rows for name, rows in fold.splits.items() if name != "train" and len(rows)}
        pooling = self._fit_pooling(job) if pools_scores(job.job_config, job.data) else None
        means: dict[str, Tensor] = {}
        for index, member in enumerate(job.members if splits else ()):
            quantiles = pooling["quantiles"][index] if pooling else None
            outputs = self._stored(member, splits) if fold.role == "trial" else self._predicted(member, splits)
            for name, predictions in zip(splits, outputs, strict=True):
                means[name] = means.get(name, 0) + contribution(predictions, quantiles, job.data) * member.weight
        first, train = job.members[0].job.job_config, self.targets[torch.tensor(fold.train)]
        scorer = BlendScorer(job.job_config, first, job.data, train, self._builder())
        thresholds = pooling["threshold"][None] if pooling else None
        scored = {
            name: scorer.score(means[name][None], self.targets[torch.tensor(rows)], thresholds)[0]
            for name, rows in splits.items()
        }
        weights = torch.tensor([member.weight for member in job.members], dtype=torch.float64)
        return Finished({"weights": {"members": weights}} | ({"pooling": pooling} if pooling else {}), scored)

    def _fit_pooling(self, job: JobSpec) -> Pooling:
        """The threshold is fitted on all folds' validation rows, each scored by the members of its own fold."""
        quantiles, by_fold = [], defaultdict(list)
        for member in job.members:
            (val,) = self._stored(member, ["val"])
            quantiles.append(inlier_quantiles(val["score"], val["target"], job.data))
            by_fold[member.job.fold].append((member.weight, log_share(val["score"], quantiles[-1], job.data)))
        means = []
        for members in by_fold.values():
            weights, shares = zip(*members, strict=True)
            means.append(shares[0].new_tensor(weights) @ torch.stack(shares) / sum(weights))
        pooled = torch.cat(means)
        targets = torch.cat([self.targets[torch.tensor(fold.val)] for fold in by_fold])
        return {"quantiles": torch.stack(quantiles), "threshold": pooled_threshold(pooled, targets, job.data)}

    def _stored(self, member: MemberSpec, splits: Iterable[str]) -> Iterator[Predictions]:
        """Of the member's own fold."""
        return (stored_outputs(self.stored(member.predictions), member.job.id, split) for split in splits)

    def _predicted(self, member: MemberSpec, splits: dict[str, np.ndarray]) -> Iterator[Predictions]:
        job, config, builder = member.job, member.job.job_config, self._builder()
        saved = load_members(self.item.storage, member.weights, {job.id})[job.id]
        network = load_network(config, job.seed, job.data, Fitted(saved["steps"], saved["shapes"]), saved, builder)
        source, collator = (
            BatchSource(self.data, CPU, float_type(config["precision"])),
            builder.root(config, "collator"),
        )
        for rows in splits.values():
            batches, outputs = torch.tensor(rows).split(evaluation_size(config)), []
            for batch, key in zip(batches, step_keys([job.seed], EVALUATION, 0, len(batches))[:, 0], strict=True):
                with KeyedDraws(key):
                    predictions = network.predictor.predict(network.batch(*source.fetch(batch, collator)).x)
                outputs.append(complete(predictions, network.predictor.data))
            names = outputs[0].keys() & {averaged_output(job.data), "score"}
            yield {name: torch.cat([output[name] for output in outputs]) for name in names}

    def _builder(self) -> Builder:
        return Builder(self.item.base, {"data": self.data}, storage=default_storage())
