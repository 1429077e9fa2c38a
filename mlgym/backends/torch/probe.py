"""Tries a job for a step before anything trains: does it work, what does it cost, and does it stack?"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.engines import LoneEngine
from mlgym.backends.torch.evaluation import Evaluator
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import copied, plain_attributes, same, tensors
from mlgym.backends.torch.network import Network
from mlgym.backends.torch.randomness import TRAINING, random_state, step_keys
from mlgym.backends.torch.stacking.engine import StackEngine
from mlgym.backends.torch.steps import EpochPlan, Inputs, Step
from mlgym.backends.work_item import JobSpec
from mlgym.core.errors import Misfit, Unstackable
from mlgym.core.fold import Fold

TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "bfloat16": 1e-1}  # relative; a fault is far larger than rounding


@dataclass(frozen=True)
class Cost:
    """Of one member's step."""

    weights: int  # bytes
    activations: int  # bytes kept for the backward pass
    rows: int
    convolves: bool

    @property
    def memory(self) -> int:
        """With gradients, two moments and the best weights."""
        return 5 * self.weights + 2 * self.activations

    @property
    def seconds(self) -> float:
        """Roughly, on one core, without Python's share."""
        return self.weights * (1.5e-10 + self.rows * 2e-11) + self.activations * (3e-9 if self.convolves else 3e-10)


def small_member(job: JobSpec, batch_source: BatchSource, base: Path) -> Member:
    """The job on one batch of rows, spread over its fold so that sorted data shows several classes."""
    size = job.job_config["batch_size"]
    train, val = (rows[:: max(1, len(rows) // size)][:size] for rows in (job.fold.train, job.fold.val))
    job_config = job.job_config | {"batches_per_epoch": None, "drop_last": False}
    member = Member(replace(job, job_config=job_config, fold=Fold(train, val)), batch_source, base)
    member.prepare()
    return member


def _first_step(members: list[Member]) -> tuple[Step, Inputs]:
    plan = EpochPlan(members, 1)
    step = Step(0, len(members), min(plan.size, *plan.rows.lengths), 1.0, fresh=True, update=True)
    keys = step_keys([member.job.seed for member in members], TRAINING, 1, 1)[0]
    return step, plan.rows.fetch(step.members, 0, step.rows, keys)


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


def try_alone(member: Member) -> Cost:
    """Raises whatever a step and an evaluation would."""
    engine, (step, inputs) = LoneEngine(member), _first_step([member])
    own = {parameter.untyped_storage().data_ptr(): parameter.nbytes for parameter in member.network.parameters()}
    saved = {}

    def note(tensor: Tensor) -> Tensor:
        if not tensor.is_sparse and tensor.untyped_storage().data_ptr() not in own:
            saved[tensor.untyped_storage().data_ptr()] = tensor.nbytes
        return tensor.detach()

    with warnings.catch_warnings(action="ignore"):
        engine.set_training(True)
        batch = member.network.batch(inputs.x, inputs.y)
        predictions = member.network.predictor.predict(batch.x)
        with _NoCrossedRows(step.rows):
            member.network.row_losses(predictions, batch)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            engine.step(step, inputs)
        Evaluator(engine).score("val")
    convolves = any(isinstance(module, nn.modules.conv._ConvNd) for module in member.network.modules())
    return Cost(sum(own.values()), sum(saved.values()), step.rows, convolves)


def why_alone(jobs: list[JobSpec], batch_source: BatchSource, base: Path) -> str | None:
    """Compare the last of some jobs in a stack with itself alone. None when they agree."""
    if jobs[0].job_config["trainer"]:
        return "it has its own trainer"
    try:
        with warnings.catch_warnings(action="ignore"):
            _compare(
                [small_member(job, batch_source, base) for job in jobs], small_member(jobs[-1], batch_source, base)
            )
    except Unstackable as reason:
        return str(reason)
    except Exception as error:
        if "randomness error mode" in str(error):
            return "it has random draws that cannot be stacked, such as the dropout in attention or recurrent layers"
        return f"it fails in a stack ({type(error).__name__}: {str(error).split('. ')[0].splitlines()[0][:150]})"
    return None


def _compare(members: list[Member], alone: Member) -> None:
    # Its gradient is wrong only in a batch that has the padding token, which this one may lack.
    if any(getattr(module, "padding_idx", None) is not None for module in alone.network.modules()):
        raise Unstackable("vmap gives wrong gradients for an embedding with padding_idx")
    step, inputs = _first_step(members)
    if not isinstance(inputs.x, Tensor):
        raise Unstackable("its inputs are not one tensor")
    stack, lone, last = StackEngine(members), LoneEngine(alone), members[-1].network
    x, y = (inputs.x, inputs.y) if inputs.shared else (inputs.x[-1], inputs.y[-1])
    own_inputs = Inputs(x.clone(), y, inputs.keys[-1:], shared=True)
    attributes = copied(plain_attributes(alone.network))
    tolerance = TOLERANCES[alone.job_config["precision"]]

    def check(what: str, stacked: Iterable[Tensor], expected: Iterable[Tensor]) -> None:
        found, wanted = (torch.cat([t.detach().double().flatten() for t in side]) for side in (stacked, expected))
        if wanted.isfinite().all() and not (found - wanted).norm() <= tolerance * wanted.norm():
            raise Unstackable(f"its {what} in a stack differ from those alone")

    stack.set_training(True)
    lone.set_training(True)
    with _no_global_draws():
        losses, *unused = stack.backward(step, inputs)
    check("losses", [losses[-1]], [lone.step(replace(step, update=False), own_inputs)])
    parameters = dict(alone.network.named_parameters())
    expected = [torch.zeros_like(p) if (p := parameters[name]).grad is None else p.grad for name in stack.trained]
    check("gradients", [grad[-1] for grad in stack.grads], expected)

    with _no_global_draws(), torch.no_grad():
        stack.update(step.members, unused)
        for name, parameter in last.named_parameters():  # an update amplifies rounding, so both go on from one
            parameters[name].copy_(parameter)
        stack.after_step(step.members, inputs)
        stack.set_training(False)
        outputs, losses = stack.predict(step.members, inputs)
    with torch.no_grad():
        lone.after_step(own_inputs)
        lone.set_training(False)
        own_outputs, own_losses = lone.predict(step.members, own_inputs)
    if not same(attributes, plain_attributes(alone.network)):
        raise Unstackable("it changes plain attributes as it trains")
    for found, wanted in zip(tensors(last).values(), tensors(alone.network).values(), strict=True):
        check("buffers or weights", [found], [wanted])
    check("predictions", [losses[-1], *(value[-1] for value in outputs.values())], [own_losses, *own_outputs.values()])
    _check_hidden_state(stack, last, own_inputs)


def _check_hidden_state(stack: StackEngine, last: Network, inputs: Inputs) -> None:
    """A stack runs its first member's modules. On another's tensors, they must give just what its own modules do."""
    held: dict[str, Tensor] = dict(last.named_parameters()) | dict(last.named_buffers())
    before = copied(dict(last.named_buffers()))

    def outcome(network: Network) -> list[Tensor]:
        losses = network.train()(inputs.x.clone(), inputs.y, inputs.keys[0])[1]
        grads = torch.autograd.grad(losses.sum(), list(last.trainable().values()), materialize_grads=True)
        for name, value in before.items():
            held[name].copy_(value)
        return [tensor.detach().nan_to_num() for tensor in (losses, *grads)]

    with stack.holding(held):
        borrowed = outcome(stack.network)
    if not same(borrowed, outcome(last)):
        raise Unstackable("it keeps something that differs between jobs outside its parameters and buffers")


@contextmanager
def _no_global_draws() -> Iterator[None]:
    """The members of a stack would share them."""
    before = random_state()
    yield
    if not same(before, random_state()):
        raise Unstackable("it draws random numbers that are not keyed to its seed")
