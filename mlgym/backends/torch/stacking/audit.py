"""Takes a step both ways, in a stack and in plain PyTorch with each member's own objects, and compares.

It works on float64 copies of the members' tensors, where a fault stands far above rounding, and leaves no trace.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.module_state import map_tensors
from mlgym.backends.torch.randomness import own_random_state, seed_globally
from mlgym.backends.torch.stacking.arrangement import Arrangement, cropped
from mlgym.backends.torch.stacking.layout import Layout
from mlgym.backends.torch.stacking.vmapped import VmappedNetwork, as_unstackable
from mlgym.backends.torch.state.changes import changes_in
from mlgym.backends.torch.state.contents import same
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.core.errors import Unstackable

# Relative, by the narrowest type that the step computes in.
TOLERANCES = {torch.float64: 1e-8, torch.float32: 1e-4, torch.bfloat16: 1e-1, torch.float16: 1e-2}

Trace = dict[str, dict[Any, Tensor | None]]  # what a step gives, by what the user would call it


def audit(arrangement: Arrangement, rows: list[int], inputs: Inputs) -> None:
    """`inputs` are those of the members in `rows`. Raises Unstackable."""
    with warnings.catch_warnings(action="ignore"), own_random_state():
        try:
            try:
                _compare(arrangement, rows, inputs, widen=True)
            except RuntimeError:  # code that insists on float32 cannot take float64 weights
                _compare(arrangement, rows, inputs, widen=False)
        except Exception as error:
            raise as_unstackable(error) from error


def _compare(arrangement: Arrangement, rows: list[int], inputs: Inputs, widen: bool) -> None:
    def copy(tensor: Tensor) -> Tensor:
        return tensor.detach().to(torch.float64 if widen and tensor.is_floating_point() else None, copy=True)

    template, inputs = arrangement.template, replace(inputs, x=map_tensors(inputs.x, copy), y=copy(inputs.y))
    modes = [module.training for module in template.member.network.modules()]
    common = {i: copy(tensor) for i, tensor in enumerate(template.tensors) if i not in arrangement.shapes}
    stacked = {index: copy(arrangement.stacked(index, rows)) for index in arrangement.shapes}
    with _undone(template, modes):
        together = _in_stack(VmappedNetwork(arrangement, stacked, rows, common), inputs.cloned())
        changes = changes_in(template.graph)
    for position, row in enumerate(rows):
        layout, batch = arrangement.layouts[row], inputs.of_members([position])
        with _undone(layout, modes):
            alone = _alone(layout, copy, batch.cloned())
            changes_alone = changes_in(layout.graph)
        if not same(_without_flags(changes), _without_flags(changes_alone)):
            raise Unstackable("it changes its attributes in another way in a stack")
        difference = _difference(together, position, alone, TOLERANCES[torch.float64])
        if difference:
            with _undone(layout, modes), _NarrowestType() as narrowest:
                _alone(layout, copy, batch)
            difference = _difference(together, position, alone, narrowest.tolerance)
        if difference:
            raise Unstackable(f"its {difference} in a stack differ from those alone")


def _without_flags(changes: dict[str, Any]) -> dict[str, Any]:
    """Alone, it is the copy of a parameter that is frozen."""
    return {path: change for path, change in changes.items() if "requires_grad" not in change.get("attributes", ())}


@contextmanager
def _undone(layout: Layout, modes: list[bool]) -> Iterator[None]:
    modules = list(layout.member.network.modules())
    before = [module.training for module in modules]
    vars_of = list(map(vars, modules))
    for attributes, training in zip(vars_of, modes, strict=True):
        attributes["training"] = training
    try:
        yield
    finally:
        layout.graph.reset()
        for attributes, training in zip(vars_of, before, strict=True):
            attributes["training"] = training


def _in_stack(vmapped: VmappedNetwork, inputs: Inputs) -> Trace:
    members = slice(0, len(inputs.keys))
    means, gradients = vmapped.gradients(members, inputs, 1.0)
    if vmapped.network.step_hook_arguments:
        vmapped.after_step(members, inputs)
    vmapped.network.eval()
    predictions, scored = vmapped.predict(members, inputs)
    common = {index: tensor.expand(members.stop, *tensor.shape) for index, tensor in vmapped.common.items()}
    return _trace(means, gradients, predictions, scored, vmapped.stacked | common)


def _alone(layout: Layout, copy: Any, inputs: Inputs) -> Trace:
    network, key = layout.member.network, inputs.keys[0]
    x, y = (inputs.x, inputs.y) if inputs.one_batch else map_tensors((inputs.x, inputs.y), lambda batches: batches[0])
    held = {index: _stand_in(tensor, copy(tensor)) for index, tensor in enumerate(layout.tensors)}
    trainable = {index: tensor for index, tensor in held.items() if tensor.requires_grad}
    seed_globally(int(inputs.seeds[0]))
    with layout.holding(held, {}) as assigned, torch.enable_grad():
        means = {name: values.mean() for name, values in network.terms(x, y, KeyedDraws(key)).items()}
        means["loss"].backward()
    held |= {index: tensor.detach() for index, tensor in assigned.items()}
    with layout.holding(held, {}) as assigned, torch.no_grad():
        network.after_step(x, y, KeyedDraws(key))
        predictions, scored = network.eval()(x, y, KeyedDraws(key))
    return _trace(means, {index: t.grad for index, t in trainable.items()}, predictions, scored, held | assigned)


def _trace(means: Any, gradients: Any, predictions: Any, scored: Tensor, tensors: Any) -> Trace:
    return {
        "losses": means,
        "gradients": gradients,
        "predictions": predictions | {0: scored},
        "buffers or weights": tensors,
    }


def _stand_in(original: Tensor, values: Tensor) -> Tensor:
    trainable = original.requires_grad and original.is_leaf
    tensor = nn.Parameter(values, trainable) if isinstance(original, nn.Parameter) else values.requires_grad_(trainable)
    tensor.__dict__ = vars(original)
    for hook in (original._backward_hooks or {}).values() if trainable else ():
        tensor.register_hook(hook)
    return tensor


def _difference(together: Trace, position: int, alone: Trace, tolerance: float) -> str | None:
    for what, expected in alone.items():
        present = [key for key, value in expected.items() if value is not None]
        if set(present) != {key for key, value in together[what].items() if value is not None}:
            return what
        # Rounding in a gradient that ought to be zero is on the scale of the others, so they are judged as one.
        for keys in [present] if what == "gradients" else [[key] for key in present]:
            pairs = [(together[what][key][position], expected[key]) for key in keys]  # type: ignore[index]
            if pairs and not _are_close(pairs, tolerance):
                return what
    return None


def _are_close(pairs: list[Any], tolerance: float) -> bool:
    if any(found.ndim != wanted.ndim or found.numel() < wanted.numel() for found, wanted in pairs):
        return False
    found = torch.cat([cropped(found, wanted.shape).detach().double().flatten() for found, wanted in pairs])
    wanted = torch.cat([wanted.detach().to_dense().double().flatten() for _, wanted in pairs])
    size = wanted.norm()  # which is not finite for a member that has diverged
    return not size.isfinite() or bool((found - wanted).norm() <= tolerance * (size + 1e-4))


class _NarrowestType(TorchFunctionMode):
    """Finds the tolerance for code that computes in a narrower type whatever it is given."""

    tolerance = 0.0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.requires_grad:
            self.tolerance = max(self.tolerance, TOLERANCES.get(result.dtype, 0.0))
        return result
