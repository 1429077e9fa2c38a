"""A run's results in Python: frames, trained models, predictions and plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError, suggest
from mlgym.core.extras import require
from mlgym.core.files import replacing
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from torch import nn

    from mlgym.core.batch import Batch
    from mlgym.inference.predictor import Predictor
    from mlgym.inference.torch_model import TorchModel


def load(folder: str | Path, *, trust_code: bool = False) -> "Results":
    """Open a run folder. `trust_code` lets a model be built from the folder's copy of the user's plugin files."""
    return Results(Path(folder), trust_code)


class Results:
    """Wherever a method takes `job`, an id from `jobs()`, it defaults to `best_job`."""

    def __init__(self, folder: Path, trust_code: bool = False) -> None:
        self.folder, self.trust_code = folder, trust_code
        self.state = RunState.read(folder)

    def __repr__(self) -> str:
        from mlgym.reports.formats import closing_report

        return closing_report(self.state)

    def _repr_html_(self) -> str:
        from mlgym.reports.formats import closing_html

        return closing_html(self.state)

    def __fspath__(self) -> str:
        """So that results can stand for their folder, as in `init_from`."""
        return str(self.folder)

    def jobs(self) -> "DataFrame":
        """A row for each job, with a column for each swept value and each score."""
        from mlgym.reports.tables import by_job

        return as_frame(by_job(self.state))

    def configs(self) -> "DataFrame":
        """A row for each config, with means and deviations over its folds and seeds."""
        from mlgym.reports.tables import by_config

        return as_frame(by_config(self.state))

    def epochs(self) -> "DataFrame":
        from mlgym.reports.tables import by_epoch

        return as_frame(by_epoch(self.state))

    def summary(self) -> "DataFrame":
        """The table for the paper: a row for each experiment and algorithm."""
        from mlgym.reports.tables import summary

        return as_frame(summary(self.state))

    def comparison(self, metric: str | None = None) -> "DataFrame":
        """Paired tests between the algorithms."""
        from mlgym.reports.comparison import comparison

        return as_frame(comparison(self.state, metric))

    @property
    def failed(self) -> dict[str, str]:
        """The error of each job that failed."""
        return {job.id: job.error for job in self.state.jobs.values() if job.error}

    @property
    def best_job(self) -> str:
        """The job with the selected model: the winner on validation rows, or its refit after cross-validation."""
        from mlgym.runs.selection import selected_job, winner

        jobs = list(self.state.jobs.values())
        if len(self.state.experiments) > 1:
            raise InputError("This run has several experiments, which are never selected among. Name a job.")
        if unfinished := sum(not (job.result or job.error or job.dropped) for job in jobs):
            raise InputError(f"{unfinished:,} jobs are unfinished, so no model is selected yet. Resume, or name a job.")
        if self.state.may_add_configs:
            raise InputError("The search is unfinished, so no model is selected yet. Resume, or name a job.")
        if winner(self.state, jobs) is None:
            raise InputError(f"There is no winner: no config has a finite {self.state.select} on all of its jobs.")
        if (job := selected_job(self.state, jobs)) is None:
            raise InputError("The selected config has no finished refit. Resume the run, or name a job.")
        return job.id

    def members(self, job: str | None = None) -> "DataFrame":
        """An ensemble's jobs, as `jobs()` gives them, with the `weight` of each."""
        from mlgym.reports.scores import job_row

        found = self._job(job)
        if not found.members:
            raise InputError(f"The job {found.id} is not an ensemble.")
        jobs = self.state.jobs
        return as_frame([{"weight": one["weight"]} | job_row(self.state, jobs[one["job"]]) for one in found.members])

    def selected_jobs(self) -> list[list[str]]:
        """For each row of `summary()`: the winner's jobs, its refits, or the outer folds' jobs, once all are done."""
        from mlgym.reports.summary import selected_jobs

        return [[job.id for job in jobs] for jobs in selected_jobs(self.state)]

    def model(self, job: str | None = None, epoch: int | None = None) -> "nn.Sequential":
        """The trained model behind its fitted preprocessing, as `.model` and `.preprocess`, ready for raw inputs.

        `epoch` picks one that the checkpointing strategy has kept, in place of the best.
        """
        return self._torch_model(job, epoch).module()

    def predict(self, inputs: Any, job: str | None = None, keep: Sequence[str] = ()) -> "DataFrame":
        """Predictions for a file, a data frame or an array, with columns matched by name and classes by label.

        `keep` names columns of the input, such as an id, to copy to the output.
        """
        return self.predictor(job).predict(inputs, keep)

    def predictor(self, job: str | None = None, device: str = "cpu") -> "Predictor":
        """The model, loaded once, with `.predict(inputs, keep=())` and `.stream(inputs, keep=())`."""
        from mlgym.inference.models import checked_device, load_model
        from mlgym.inference.predictor import Predictor

        model = load_model(self.folder, self.state, self._finished(job), self.trust_code, checked_device(device))
        return Predictor(self.folder, self.state, model, self.trust_code)

    def export(self, path: str | Path, job: str | None = None) -> str:
        """Write a job as the name's end says, and return a description of the file.

        `.onnx` is the whole model from raw inputs on, checked against `predict`. `.pt` and `.safetensors` are the plain
        `state_dict`. `.yaml` is a config that trains the job again.
        """
        path, suffix = Path(path), Path(path).suffix.lower()
        if suffix == ".onnx":
            require("Exporting to ONNX", "onnx", "onnxruntime", "onnxscript")
            from mlgym.inference.export.onnx_file import write_onnx

            found = self._finished(job)
            notes = write_onnx(self.predictor(found.id), path, found.id)
        elif suffix in (".pt", ".pth", ".safetensors"):
            from mlgym.inference.export.weights import write_state_dict

            found = self._finished(job)
            notes = write_state_dict(self._torch_model(found.id, None), path)
        elif suffix in (".yaml", ".yml"):
            from mlgym.core.registry import components
            from mlgym.reports.job_yaml import job_yaml

            found, notes = self._job(job), []
            with replacing(path) as partial:
                partial.write_text(job_yaml(self.folder, self.state, found, path.parent, components()), "utf-8")
        else:
            raise InputError(f"Cannot export to {path}: the name must end in .onnx, .pt, .safetensors or .yaml.")
        return "\n".join([f"Wrote {path}, from the job {found.id}.", *notes])

    def predictions(self, job: str | None = None, split: str | None = None) -> "DataFrame":
        """What was predicted for each row of a split: by default `test`, or `val` where the job has none.

        Without a `job`, a split that the refit lacks comes from the folds that scored it, one after the other.
        """
        from mlgym.runs.frames import prediction_frame

        return prediction_frame(*self._rows(job, split)[:2])

    def batches(self, job: str | None = None) -> dict[str, "Batch"]:
        """The raw inputs and targets of `val` and of each scored split, for `model(job)`. It loads the data again."""
        splits = self._predicted(self._finished(job))
        return self._torch_model(job, None).batches({name: rows["row"] for name, rows in splits.items()})

    def logs(self) -> "DataFrame":
        """A row for each image, text and file that callbacks have logged. Their numbers are in `epochs()`."""
        import pandas as pd

        from mlgym.runs.logged import logged_files

        rows = [file | {"epoch": epoch} for job in self.state.jobs.values() for epoch, file in logged_files(job)]
        return pd.DataFrame(rows, columns=["job", "epoch", "name", "kind", "key"]).astype({"epoch": "Int64"})

    def logged(self, name: str, job: str | None = None, epoch: int | None = None) -> Any:
        """What a callback has logged, by default last: a PIL image, a string, or a file's bytes."""
        from mlgym.runs.logged import read_logged

        return read_logged(self.folder, self.state, self._job(job), name, epoch)

    def plot_curves(self, jobs: list[str] | None = None, metrics: list[str] | None = None) -> "Figure":
        from mlgym.reports.plots import plot_curves

        return plot_curves(self.state, None if jobs is None else [self._job(job) for job in jobs], metrics)

    def plot_roc(self, job: str | None = None, split: str | None = None) -> "Figure":
        from mlgym.reports.plots import plot_roc

        return plot_roc(*self._rows(job, split))

    def plot_precision_recall(self, job: str | None = None, split: str | None = None) -> "Figure":
        from mlgym.reports.plots import plot_precision_recall

        return plot_precision_recall(*self._rows(job, split))

    def plot_confusion(self, job: str | None = None, split: str | None = None) -> "Figure":
        from mlgym.reports.plots import plot_confusion

        return plot_confusion(*self._rows(job, split))

    def _job(self, job: str | None) -> Job:
        job = job or self.best_job
        if job not in self.state.jobs:
            raise InputError(f"This run has no job '{job}'. {suggest(job, self.state.jobs)}")
        return self.state.jobs[job]

    def _finished(self, job: str | None) -> Job:
        found = self._job(job)
        if not found.result:
            raise InputError(f"The job {found.id} has no model: its status is '{self.state.status(found)}'.")
        return found

    def _torch_model(self, job: str | None, epoch: int | None) -> "TorchModel":
        from mlgym.inference.models import load_torch_model

        return load_torch_model(self.folder, self.state, self._finished(job), self.trust_code, epoch=epoch)

    def _predicted(self, job: Job) -> dict[str, dict[str, "np.ndarray"]]:
        from mlgym.runs.damage import require_whole
        from mlgym.runs.folder import storage_of
        from mlgym.runs.predictions import read_predictions

        assert job.result
        storage = storage_of(self.folder, self.state, job)
        require_whole(self.folder, storage, job.result.predictions)
        return read_predictions(storage, job)

    def _rows(self, job: str | None, split: str | None) -> tuple[dict[str, "np.ndarray"], DataRecord, str]:
        import numpy as np

        from mlgym.runs.selection import fold_jobs

        found = self._finished(job)
        data = self.state.experiments[self.state.configs[found.config].experiment].data
        names: dict[str, None] = {}
        for jobs in [[found], *([] if job else fold_jobs(self.state, found))]:
            folds = [self._predicted(self._finished(one.id)) for one in jobs]
            names |= dict.fromkeys(folds[0])
            if (name := split or ("test" if "test" in folds[0] else "val")) in folds[0]:
                rows = [splits[name] for splits in folds]
                columns = [column for column in rows[0] if all(column in part for part in rows)]
                return {column: np.concatenate([part[column] for part in rows]) for column in columns}, data, name
        raise InputError(f"The job {found.id} has no split '{name}'. {suggest(name, names)}")


def as_frame(rows: list[dict[str, Any]]) -> "DataFrame":
    import pandas as pd

    from mlgym.reports.export import flat

    return pd.DataFrame([flat(row) for row in rows])
