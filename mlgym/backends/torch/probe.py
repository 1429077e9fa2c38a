"""Tries jobs on one batch before anything trains: do they work, what does a step cost, and do they stack?"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from datastack import default_storage
from mlgym.backends.backend import TrialStep
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.hooks import check_hooks, loss_owners
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.member import is_users
from mlgym.backends.torch.members import Members
from mlgym.backends.torch.replay.executor import FEWEST_CALLS, ReplayMismatch
from mlgym.backends.torch.steps import EpochPlan
from mlgym.backends.torch.training import fast_paths
from mlgym.backends.work_item import JobSpec, WorkItem
from mlgym.components.optimizers import unmatched
from mlgym.config.schema import deciding_scores
from mlgym.core.errors import Misfit, Unstackable, suggest
from mlgym.core.fold import Fold
from mlgym.core.job_config import JobConfig, dereferenced, entry


def on_one_batch(job: JobSpec) -> JobSpec:
    """The rows are spread over its fold, so that sorted data shows several classes."""
    size = job.job_config["batch_size"]
    train, val = (rows[:: max(1, len(rows) // size)][:size] for rows in (job.fold.train, job.fold.val))
    changes: Any = {"batches_per_epoch": None, "drop_last": False, "track": []}
    if is_users(job.job_config["sampler"]):  # it may keep a weight for each training row
        train, changes["batches_per_epoch"] = job.fold.train, 1
    return replace(job, job_config=job.job_config | changes, fold=Fold(train, val))


def _work_item(jobs: list[JobSpec], base: Path, epochs: int, plain: bool = False) -> WorkItem:
    small = [on_one_batch(job) for job in jobs]
    return WorkItem(0, small, epochs, False, 1, base, default_storage(), {}, math.inf, plain)


@contextmanager
def _without_trace(members: Members) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        members.shared.reset()


def try_alone(job: JobSpec, source: BatchSource, base: Path) -> TrialStep:
    """Raises whatever a step and an evaluation would."""
    members = Members(_work_item([job], base, 1, plain=True), source)
    (member,), shared, saved = members.all, members.shared, {}
    network = member.network
    weights = {parameter.untyped_storage().data_ptr(): parameter.nbytes for parameter in network.parameters()}

    def note(tensor: Tensor) -> Tensor:
        if not tensor.is_sparse and tensor.untyped_storage().data_ptr() not in weights:
            saved[tensor.untyped_storage().data_ptr()] = tensor.nbytes
        return tensor.detach()

    with _without_trace(members):
        owners, factories = [network.model, *loss_owners(network.loss)], shared.network_code | shared.other_code
        notes = check_hooks(network, owners, member.callbacks, factories) if factories else []
        members.prepare()
        members.train_together([member])
        members.set_training(True)
        plan = EpochPlan([member], shared, 1)
        step = plan.steps(0)[0]._replace(update=True)
        inputs = plan.fetch(step, 0)
        with KeyedDraws(inputs.keys[0]):
            batch = network.batch(inputs.x, inputs.y)
            predictions = network.predictor.predict(batch.x)
            with _NoCrossedRows(step.rows):
                network.row_losses(predictions, batch)
        # oneDNN runs an LSTM as one kernel with a vast workspace, which says nothing of its cost in a stack.
        has_lstm = any(isinstance(module, nn.LSTM) for module in network.modules())
        as_in_a_stack = torch.backends.mkldnn.flags(enabled=False) if has_lstm else nullcontext()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), as_in_a_stack:
            members.groups.engines[0].step(step, inputs)
        members.add_evaluators_scores("val", scored := members.score("val"))
        _check_deciding_scores(member.config, scored[member].metrics)
    convolves = any(
        isinstance(module, nn.modules.conv._ConvNd) and not isinstance(module, nn.Conv1d)
        for module in network.modules()
    )
    weight_bytes, activation_bytes = sum(weights.values()), sum(saved.values())
    seconds = weight_bytes * (1.5e-10 + step.rows * 2e-11) + activation_bytes * (3e-9 if convolves else 3e-10)
    # Besides the weights, a stack holds their gradients, two moments and the best weights.
    memory = 5 * weight_bytes + 2 * activation_bytes
    patterns = [name for node in member.config["optimizer"] for name in dereferenced(node).get("parameters") or ()]
    hints = unmatched(network.optimizable(), patterns)
    return TrialStep(seconds, memory, step.rows, weight_bytes, convolves, notes, hints)


def _check_deciding_scores(config: JobConfig, scores: dict[str, float]) -> None:
    for key, name in deciding_scores(config).items():
        if name not in scores:
            hint = suggest(name, scores)
            raise Misfit(f"`{key}` names '{name}', which is neither among the metrics nor a term of the loss. {hint}")


def variant_builder(job: JobSpec, source: BatchSource, base: Path) -> Callable[[JobConfig, Iterable[str]], None]:
    members = Members(_work_item([job], base, 1, plain=True), source)
    (member,) = members.all
    parameters = member.network.optimizable()

    def build(config: JobConfig, keys: Iterable[str]) -> None:
        with _without_trace(members):
            for key in keys:
                if key == "optimizer":
                    member.build_optimizers(config, parameters)
                elif key != "scheduler":
                    member.builder.build(entry(config, key))

    return build


class _NoCrossedRows(TorchFunctionMode):
    """Outputs of shape (rows, 1) against targets of shape (rows,) silently pair every row with every other."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, rows = func(*args, **kwargs or {}), self.rows
        given = {(tuple(arg.shape), arg.requires_grad) for arg in args if isinstance(arg, Tensor)}
        if rows > 1 and given >= {((rows, 1), True), ((rows,), False)} and getattr(result, "shape", ()) == (rows, rows):
            raise Misfit(
                "Its output has shape (rows, 1) and the targets have shape (rows,), so the loss would pair every row "
                "with every other. In the loss, squeeze the output, or use batch.y[:, None]."
            )
        return result


def why_alone(jobs: list[JobSpec], source: BatchSource, base: Path) -> str | None:
    """None if the jobs pass an audited step in one stack."""
    if jobs[0].job_config["trainer"]:
        return "it has its own trainer"
    try:
        members = Members(replace(_work_item(jobs, base, 1), stackable=True), source)
        if not members.all[0].optimizers:
            return "it has no parameters to train"
        members.groups.stack_of_one = True
        with _without_trace(members):
            members.prepare()
            members.train_together(members.all)
            members.set_training(True)
            engine, *others = members.groups.engines
            if others:
                return f"`{members.groups.difference}` differs between jobs, and cannot be stacked"
            plan = EpochPlan(engine.members, members.shared, 1)
            step = plan.steps(0)[0]._replace(update=True)
            engine.step(step, plan.fetch(step, 0))
            members.shared.require_unchanged()
    except Unstackable as reason:
        return str(reason)
    except (Exception, SystemExit) as error:
        return f"a trial step raised {error!r}"
    return None


def expected_fast_paths(item: WorkItem, source: BatchSource) -> dict[str, str]:
    """Those that the jobs have in a few epochs of one batch."""
    changes: Any = {"epochs": 10 * FEWEST_CALLS, "early_stopping": None, "checkpointing": {"use": "checkpointing/last"}}
    changes["callbacks"] = []  # they would log and write files
    jobs = [replace(job, job_config=job.job_config | changes) for job in item.jobs]
    small = replace(_work_item(jobs, item.base, changes["epochs"], item.plain), why_alone=item.why_alone)
    loop = Loop(small, source, lambda _: None, lambda: False)
    with _without_trace(loop.members):
        try:
            loop.train(6)
        except Unstackable as why:
            return expected_fast_paths(replace(item, jobs=item.jobs[:1]), source) | {"stack": f"in part: {why}"}
        except ReplayMismatch as why:
            return fast_paths(loop) | {"replay": f"in part: {why}"}
        except (Exception, SystemExit) as error:
            return {"unknown,": f"since a trial of six epochs raised {error!r}"}
    return fast_paths(loop)
