"""A finished job's network, built again from its run folder."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

from datastack import default_storage
from mlgym.backends.torch.batch_source import BatchSource, Collator, float_type, to_device, without_extra
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.member import evaluation_size
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.network import CPU
from mlgym.backends.torch.randomness import EVALUATION, step_keys
from mlgym.backends.torch.settings import gpu_settings
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.stored_model import load_network
from mlgym.backends.work_item import Fitted
from mlgym.config.user_code.failures import describe_failure
from mlgym.core.batch import Batch, Predictions
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, MLgymError
from mlgym.core.job_config import component_of, dereferenced, entry, has_epochs, nodes_in
from mlgym.core.registry import module_of
from mlgym.data.prepare import fingerprint
from mlgym.data.source import Data
from mlgym.inference.code import CodeGuard, import_components
from mlgym.runs.code_copy import find_base
from mlgym.runs.records import Job
from mlgym.runs.state import RunState
from mlgym.scoring.evaluation import SHOWN, joined
from mlgym.scoring.outputs import complete

NEEDED = ("model", "loss", "preprocess", "post_processors", "collator")
LARGE_BATCH = 4096  # rows of a table, where no row's prediction can depend on the others


class TorchModel:
    def __init__(
        self, folder: Path, state: RunState, job: Job, saved: State, trust_code: bool, device: torch.device = CPU
    ) -> None:
        config = state.configs[job.config]
        device = device if has_epochs(config.job_config) else CPU  # an estimator has no use for a GPU
        self.job, self.job_config, self.data = job, config.job_config, state.experiments[config.experiment].data
        self.spec, self.device = DataSpec.from_record(self.data), device
        self.dtype = float_type(self.job_config["precision"])
        entries = [entry(self.job_config, key) for key in NEEDED]
        import_components(folder, state, entries, trust_code)
        self.unchanged_code = CodeGuard(folder, state, entries)
        is_built_in = all(module_of(component_of(node).factory).startswith("mlgym.") for node in nodes_in(entries))
        self.batch_size = LARGE_BATCH if is_built_in and len(self.spec.shape) == 1 else evaluation_size(self.job_config)
        self.has_only_tensors = is_built_in and not any(map(saved.get, ("changes", "tensors", "attributes")))
        self.steps, fitted = saved["steps"], Fitted(saved["steps"], saved["shapes"])
        self.fills_gaps = any(dereferenced(step)["use"] == "preprocess/impute" for step in saved["steps"])
        self.shared = saved.get("shared")
        self.builder = Builder(find_base(folder, state), storage=default_storage())
        try:
            with self.unchanged_code():
                self.network = load_network(self.job_config, job.seed, self.spec, fitted, saved, self.builder, device)
        except (BuildError, RuntimeError) as error:
            raise MLgymError(f"Cannot build the model again.\n{describe_failure(error.__cause__ or error)}") from None

    def module(self) -> nn.Sequential:
        return nn.Sequential(OrderedDict(preprocess=self.network.predictor.preprocess, model=self.network.model)).eval()

    @property
    def members(self) -> list["TorchModel"]:
        return [self]

    def load_data(self) -> Data:
        try:
            data = self.builder.root(self.job_config, "data")
        except BuildError as error:
            raise InputError(f"Cannot load the run's data again: {error.__cause__}") from None
        if fingerprint(data) != self.data["fingerprint"]:
            raise InputError("The data has changed since this run, so its rows are no longer those that were scored.")
        return data

    def batches(self, splits: dict[str, np.ndarray]) -> dict[str, Batch]:
        """The samples at each split's row positions, before preprocessing."""
        source = BatchSource(self.load_data(), CPU, self.dtype)
        batches = {}
        for name, rows in splits.items():
            inputs, y = source.fetch(torch.tensor(rows).long(), self.collator)
            x, extra = without_extra(inputs)
            batches[name] = Batch(x, y, self.spec, extra)
        return batches

    @cached_property
    def collator(self) -> Collator | None:
        try:
            return self.builder.root(self.job_config, "collator")
        except BuildError as error:
            raise InputError(str(error.__cause__)) from None

    @torch.no_grad()
    def predict(self, samples: Any, chunk: int = 0) -> Predictions:
        with self.unchanged_code(), nullcontext() if self.device == CPU else gpu_settings(strict=False):
            if self.shared:  # variables outside the model, which another job that was loaded since has set too
                SharedState(self.job_config, network_only=True).load(self.shared)
            whole = joined(self._batches(samples, chunk), len(samples))
        return {name: value[0].cpu() for name, value in whole.items()}

    def forward(self, x: Any) -> Predictions:
        """What is shown of one batch of raw inputs."""
        predictions = complete(
            self.network.predictor(to_device(x, self.device, self.dtype)), self.network.predictor.data
        )
        if not predictions.keys() & set(SHOWN):
            raise InputError(
                f"The model gives {', '.join(predictions)}, and no class, value or score follows from that. "
                "In Python, mlgym.load(DIR).model() gives the model with all of its outputs."
            )
        return {name: predictions[name] for name in SHOWN if name in predictions}

    def _batches(self, samples: Any, chunk: int) -> Iterator[Predictions]:
        """With a leading axis for the one member."""
        starts = range(0, len(samples), self.batch_size)
        keys = step_keys([self.job.seed], EVALUATION, chunk, len(starts))[:, 0].to(self.device)
        for start, key in zip(starts, keys, strict=True):
            x = samples[start : start + self.batch_size]
            if self.collator:
                x = self.collator([(sample, 0) for sample in x])[0]
            else:
                x = default_collate(x) if isinstance(x, list) else np.array(x)
            with KeyedDraws(key):
                predictions = self.forward(x)
            yield {name: value[None] for name, value in predictions.items()}
