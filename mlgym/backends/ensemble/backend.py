"""Scores an ensemble, on the CPU. Members that have not predicted its rows yet are loaded to do so."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from datastack import default_storage
from mlgym.backends.ensemble.blend import averaged_output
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
        means: dict[str, Tensor] = {}
        for member in job.members if splits else ():
            outputs = self._stored(member, splits) if fold.role == "trial" else self._predicted(member, splits)
            for name, values in zip(splits, outputs, strict=True):
                means[name] = means.get(name, 0) + values.double() * member.weight
        first, train = job.members[0].job.job_config, self.targets[torch.tensor(fold.train)]
        scorer = BlendScorer(job.job_config, first, job.data, train, self._builder())
        scored = {
            name: scorer.score(means[name][None], self.targets[torch.tensor(rows)])[0] for name, rows in splits.items()
        }
        weights = torch.tensor([member.weight for member in job.members], dtype=torch.float64)
        return Finished({"weights": {"members": weights}}, scored)

    def _stored(self, member: MemberSpec, splits: dict[str, np.ndarray]) -> Iterator[Tensor]:
        """The member has the same fold."""
        arrays, name = self.stored(member.predictions), averaged_output(member.job.data)
        return (torch.tensor(arrays[f"{member.job.id}/{split}/{name}"]) for split in splits)

    def _predicted(self, member: MemberSpec, splits: dict[str, np.ndarray]) -> Iterator[Tensor]:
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
                outputs.append(complete(predictions, network.predictor.data)[averaged_output(job.data)])
            yield torch.cat(outputs)

    def _builder(self) -> Builder:
        return Builder(self.item.base, {"data": self.data}, storage=default_storage())
