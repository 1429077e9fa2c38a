"""Tries a job for a step before anything trains: does it work, what does it cost, and does it stack?"""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from mlgym.planning.folds import Fold
from mlgym.training.engines import LoneEngine
from mlgym.training.evaluation import Evaluator
from mlgym.training.feed import Feed
from mlgym.training.member import Member
from mlgym.training.module_state import copied, plain_attributes, same
from mlgym.training.randomness import TRAINING, step_keys
from mlgym.training.stack import StackEngine, Unstackable
from mlgym.training.steps import EpochPlan, Inputs, Step
from mlgym.training.task import JobSpec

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
        return self.weights * self.rows * 2e-11 + self.activations * (3e-9 if self.convolves else 3e-10)


def small_member(job: JobSpec, feed: Feed, base: Path) -> Member:
    """The job on one batch of rows, spread over its fold so that sorted data shows several classes."""
    size = job.blueprint["batch_size"]
    train, val = (rows[:: max(1, len(rows) // size)][:size] for rows in (job.fold.train, job.fold.val))
    blueprint = job.blueprint | {"batches_per_epoch": None, "drop_last": False}
    member = Member(replace(job, blueprint=blueprint, fold=Fold(train, val)), feed, base)
    member.prepare()
    return member


def _first_step(members: list[Member]) -> tuple[Step, Inputs]:
    plan = EpochPlan(members, 1)
    step = Step(0, len(members), min(plan.size, *plan.rows.lengths), 1.0, fresh=True, update=True)
    keys = step_keys([member.job.seed for member in members], TRAINING, 1, 1)[0]
    return step, plan.rows.fetch(step.members, 0, step.rows, keys)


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
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            engine.step(step, inputs)
        Evaluator(engine).score("val")
    convolves = any(isinstance(module, nn.modules.conv._ConvNd) for module in member.network.modules())
    return Cost(sum(own.values()), sum(saved.values()), step.rows, convolves)


def why_alone(jobs: list[JobSpec], feed: Feed, base: Path) -> str | None:
    """Compare the last of some jobs in a stack with itself alone. None when they agree."""
    if jobs[0].blueprint["trainer"]:
        return "it has its own trainer"
    try:
        with warnings.catch_warnings(action="ignore"):
            _compare([small_member(job, feed, base) for job in jobs], small_member(jobs[-1], feed, base))
    except Unstackable as reason:
        return str(reason)
    except Exception as error:
        return f"it fails in a stack ({type(error).__name__}: {str(error).split('. ')[0].splitlines()[0][:150]})"
    return None


def _compare(members: list[Member], alone: Member) -> None:
    # Its gradient is wrong only in a batch that has the padding token, which this one may lack.
    if any(getattr(module, "padding_idx", None) is not None for module in alone.network.modules()):
        raise Unstackable("vmap gives wrong gradients for an embedding with padding_idx")
    step, inputs = _first_step(members)
    if not isinstance(inputs.x, Tensor):
        raise Unstackable("its inputs are not one tensor")
    stack, lone = StackEngine(members), LoneEngine(alone)
    x, y = (inputs.x, inputs.y) if inputs.shared else (inputs.x[-1], inputs.y[-1])
    own_inputs = Inputs(x.clone(), y, inputs.keys[-1:], shared=True)
    attributes = copied(plain_attributes(alone.network))
    tolerance = TOLERANCES[alone.blueprint["precision"]]

    def check(what: str, stacked: list[Tensor], expected: list[Tensor]) -> None:
        found, wanted = (torch.cat([t.detach().double().flatten() for t in side]) for side in (stacked, expected))
        if not (found - wanted).norm() <= tolerance * wanted.norm():
            raise Unstackable(f"its {what} in a stack differ from those alone")

    stack.set_training(True)
    lone.set_training(True)
    check("losses", [stack.backward(step, inputs)[0][-1]], [lone.step(replace(step, update=False), own_inputs)])
    parameters = dict(alone.network.named_parameters())
    expected = [torch.zeros_like(p) if (p := parameters[name]).grad is None else p.grad for name in stack.trained]
    check("gradients", [grad[-1] for grad in stack.grads], expected)
    stack.after_step(step.members, inputs)
    lone.after_step(own_inputs)
    if not same(attributes, plain_attributes(alone.network)):
        raise Unstackable("it changes plain attributes as it trains")
    for name, value in alone.network.state_dict().items():
        if math.isfinite(value.double().norm()):
            check("buffers or weights", [members[-1].network.state_dict()[name]], [value])
    with torch.no_grad():
        stack.set_training(False)
        lone.set_training(False)
        (outputs, losses), (own_outputs, own_losses) = (
            stack.predict(step.members, inputs),
            lone.predict(step.members, own_inputs),
        )
    check("predictions", [losses[-1], *(value[-1] for value in outputs.values())], [own_losses, *own_outputs.values()])
