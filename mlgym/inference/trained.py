"""A finished job's model, built again from its run folder."""

import warnings
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from datastack import default_storage
from mlgym.backends.torch.batch_source import BatchSource, Collator, float_type, to_device
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.member import evaluation_size
from mlgym.backends.torch.randomness import EVALUATION, step_keys
from mlgym.backends.torch.stored_model import load_network
from mlgym.backends.torch.tensor_files import load_members
from mlgym.backends.work_item import Fitted
from mlgym.config.user_code.failures import describe_failure
from mlgym.core.batch import Batch, Predictions
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_spec import Column, DataSpec
from mlgym.core.errors import InputError, MLgymError, suggest
from mlgym.core.job_config import dereferenced, entry
from mlgym.data.new_rows import read_inputs
from mlgym.data.new_tables import read_kept
from mlgym.data.prepare import fingerprint
from mlgym.inference.code import import_components, unchanged_code
from mlgym.runs.code_copy import find_base
from mlgym.runs.folder import storage_of
from mlgym.runs.frames import prediction_frame
from mlgym.runs.state import Job, RunState
from mlgym.scoring.evaluation import SHOWN, joined
from mlgym.scoring.outputs import complete

_NEEDED = ("model", "loss", "preprocess", "post_processors", "collator")
_NO_CATEGORY = "is empty or new, and counts as no category"


class Trained:
    def __init__(self, folder: Path, state: RunState, job: Job, epoch: int | None, trust_code: bool) -> None:
        assert job.result
        config, storage = state.configs[job.config], storage_of(folder, state, job)
        self.job, self.job_config, self.data = job, config.job_config, state.experiments[config.experiment].data
        self.spec = DataSpec.from_record(self.data)
        entries = [entry(self.job_config, key) for key in _NEEDED]
        import_components(folder, state, entries, trust_code)
        self._unchanged_code = partial(unchanged_code, folder, state, entries)
        saved = load_members(storage, job.result.weights, {job.id})[job.id]
        fitted = Fitted(saved["steps"], saved["shapes"])
        self.fills_gaps = any(dereferenced(step)["use"] == "preprocess/impute" for step in saved["steps"])
        if epoch is not None:
            if epoch not in job.kept:
                raise InputError(f"The weights of epoch {epoch} were not kept. {suggest(epoch, job.kept)}")
            saved = load_members(storage, job.kept[epoch], {job.id})[job.id]
        self.builder = Builder(find_base(folder, state), storage=default_storage())
        try:
            with self._unchanged_code():
                self.network = load_network(self.job_config, job.seed, self.spec, fitted, saved, self.builder)
        except (BuildError, RuntimeError) as error:
            raise MLgymError(f"Cannot build the model again.\n{describe_failure(error.__cause__ or error)}") from None

    def module(self) -> nn.Sequential:
        return nn.Sequential(OrderedDict(preprocess=self.network.predictor.preprocess, model=self.network.model)).eval()

    def batches(self, splits: dict[str, np.ndarray]) -> dict[str, Batch]:
        """The samples at each split's row positions, before preprocessing."""
        try:
            data, collator = (self.builder.root(self.job_config, key) for key in ("data", "collator"))
        except BuildError as error:
            raise InputError(f"Cannot load the run's data again: {error.__cause__}") from None
        if fingerprint(data) != self.data["fingerprint"]:
            raise InputError("The data has changed since this run, so its rows are no longer those that were scored.")
        source = BatchSource(data, torch.device("cpu"), float_type(self.job_config["precision"]))
        return {
            name: Batch(*source.fetch(torch.tensor(rows).long(), collator), self.spec) for name, rows in splits.items()
        }

    @torch.no_grad()
    def predict(self, inputs: Any, keep: Sequence[str] = ()) -> pd.DataFrame:
        keep = [keep] if isinstance(keep, str) else keep
        try:
            samples = read_inputs(inputs, self.data, self.builder.build, self.fills_gaps)
            collator = self.builder.root(self.job_config, "collator")
        except BuildError as error:
            raise InputError(str(error.__cause__)) from None
        kept = read_kept(inputs, self.data, keep) if keep else {}
        self._count_gaps(samples)
        with self._unchanged_code():
            shown = joined(self._shown(samples, collator), len(samples))
        frame = prediction_frame({name: value[0].numpy() for name, value in shown.items()}, self.data)
        if self.data["reader"].get("kind") == "images" and isinstance(inputs, str | Path) and Path(inputs).is_dir():
            from datastack.images import image_files

            frame.insert(0, "file", [str(file.relative_to(inputs)) for file in image_files(Path(inputs))])
        for position, (name, values) in enumerate(kept.items()):
            frame.insert(position, f"input.{name}" if name in frame else name, values)
        return frame.set_axis(inputs.index) if isinstance(inputs, pd.DataFrame | pd.Series) else frame

    def _count_gaps(self, samples: np.ndarray) -> None:
        if samples.dtype.kind != "f":
            return
        counts = np.isnan(samples).sum(0).ravel()
        for index in np.flatnonzero(counts):
            column = self.spec.columns[index] if self.spec.columns else Column(f"x{index}")
            is_number = column.categories is None
            what = "is missing, and is filled from the training rows" if is_number else _NO_CATEGORY
            warnings.warn(f"In {counts[index]:,} of {len(samples):,} rows, '{column.name}' {what}.", stacklevel=4)

    def _shown(self, samples: Any, collator: Collator | None) -> Iterator[Predictions]:
        """For each batch, with a leading axis for the one member."""
        predictor, size = self.network.predictor, evaluation_size(self.job_config)
        starts = range(0, len(samples), size)
        for start, key in zip(starts, step_keys([self.job.seed], EVALUATION, 0, len(starts))[:, 0], strict=True):
            x = samples[start : start + size]
            x = collator([(sample, 0) for sample in x])[0] if collator else x.copy()
            with KeyedDraws(key):
                predictions = predictor(to_device(x, torch.device("cpu"), float_type(self.job_config["precision"])))
            predictions = complete(predictions, predictor.data)
            if not predictions.keys() & set(SHOWN):
                raise InputError(
                    f"The model gives {', '.join(predictions)}, and no class, value or score follows from that. "
                    "In Python, mlgym.load(DIR).model() gives the model with all of its outputs."
                )
            yield {name: predictions[name][None] for name in SHOWN if name in predictions}
