"""Builds a finished job's network again from what was stored, and checks that it is the one that was scored."""

from typing import Any

import torch
from torch import Tensor

from datastack import default_storage
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.member import evaluation_size
from mlgym.backends.torch.member_state import MemberState
from mlgym.backends.torch.module_state import (
    HOW_TO_STORE,
    State,
    baseline_of,
    copied,
    require_storable,
    restore,
    snapshot,
)
from mlgym.backends.torch.network import CPU, Network, build_network, take_terms
from mlgym.backends.torch.randomness import own_random_state, seed_globally
from mlgym.backends.torch.state.contents import identical, same
from mlgym.backends.torch.state.graph import Graph, is_atom, readable
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.tensor_files import decode_members, encode_members
from mlgym.backends.work_item import Fitted
from mlgym.core.builder import Builder
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.job_config import JobConfig


def load_network(
    config: JobConfig,
    seed: int,
    data: DataSpec,
    fitted: Fitted,
    state: State,
    builder: Builder,
    device: torch.device = CPU,
) -> Network:
    with own_random_state():
        network = build_network(config, seed, data, fitted, builder, device)
    network.eval()  # first, since a module's own `train` may change what the state then sets
    restore(network, state, device)
    for module in network.modules():  # also those that were made in training
        module.training = False
    if state.get("shared"):
        SharedState(config, network_only=True).load(state["shared"])
    return network


def check_early(state: MemberState, shared: SharedState, checked: set[str]) -> None:
    """Fail now, and not after the last epoch, if something cannot be stored."""
    if shared.network_code or shared.other_code:
        require_storable(lost := state.unstorable(state.read()))
        if not (iterators := {found.path for found in lost}) <= checked:
            checked |= iterators
            check_stored(state, copied(snapshot(state.member.network)) | {"shared": shared.state()}, shared)


@torch.no_grad()
def check_stored(member_state: MemberState, state: State, shared: SharedState) -> State:
    """The member is in `state`, and stays so. Gives it back, without shared values that no prediction depends on."""
    member = member_state.member
    job, source = member.job, member.source
    lost = baseline_of(member.network).unstorable(state) if "changes" in state else []
    require_storable(member_state.without_prepared(lost))
    stored = decode_members(encode_members({job.id: state}), {job.id})[job.id]
    builder = Builder(member.builder.base, {"data": source.data}, storage=default_storage())
    rows = torch.from_numpy(job.fold.val[: evaluation_size(member.config)].copy())

    def outputs(network: Network) -> list[Tensor]:
        seed_globally(job.seed)
        x, y = source.fetch(rows, builder.root(member.config, "collator"))
        predictions, losses = network(x, y, KeyedDraws(y.new_zeros((), dtype=torch.int32)))
        take_terms(predictions)
        return [*predictions.values(), *([] if lost and _only_in_loss(lost) else [losses])]

    def scored() -> list[Tensor]:
        with shared.preserved():
            found = copied(outputs(member.network))
        restore(member.network, state, source.device)
        return found

    expected, fitted = None, Fitted(job.fitted.nodes, job.fitted.shapes)
    with own_random_state():
        for candidate in [stored | {"shared": {}}, stored][: 1 + bool(stored.get("shared"))]:
            with shared.preserved():
                shared.return_to({})
                builder.built = {"data": source.data}
                try:
                    rebuilt = load_network(member.config, job.seed, job.data, fitted, candidate, builder, source.device)
                    found: Any = outputs(rebuilt)
                except Exception as error:
                    found = error
            expected = expected or scored()
            if not isinstance(found, Exception) and _are_close(found, expected):
                return state | {"shared": state["shared"] if candidate["shared"] else {}}
        if not lost and not isinstance(found, Exception) and not _are_close(scored(), expected):
            return state  # it draws from a generator that nothing seeds, so no two predictions are equal
    if lost:
        raise InputError(f"The trained model cannot be stored: {lost[0]}. {HOW_TO_STORE}")
    cause = f"it fails with {found!r}" if isinstance(found, Exception) else _first_difference(member.network, rebuilt)
    raise InputError(f"Built again from what would be stored, the model gives other predictions: {cause}.")


def _only_in_loss(lost: list[Any]) -> bool:
    """A stored model's loss is never computed."""
    return all(found.path.startswith("network._modules[loss]") for found in lost)


def _are_close(found: list[Tensor], expected: list[Tensor] | None) -> bool:
    """A stack's tensors lie otherwise in memory, which can change the last digits."""
    assert expected is not None
    if [tensor.shape for tensor in found] != [tensor.shape for tensor in expected]:
        return False
    for first, second in zip(found, expected, strict=True):
        first, second = first.double().nan_to_num(0, 0, 0), second.double().nan_to_num(0, 0, 0)
        if (first - second).norm() > 1e-5 * second.norm():
            return False
    return True


def _first_difference(scored: Network, rebuilt: Network) -> str:
    others = {node.path: node.contents for node in Graph({"network": rebuilt}).nodes}
    for node in Graph({"network": scored}).nodes:
        if node.contents and (other := others.get(node.path)):
            pairs = zip(node.contents.children(), other.children(), strict=False)
            names = [node.child_path(label) for (label, a), (_, b) in pairs if is_atom(a) and not identical(a, b)]
            if names := names or ([] if same(node.contents.state, other.state) else [node.path]):
                return f"`{readable(names[0])}` is another each time it is built. Seed it, or make it a buffer"
    return f"it keeps something where MLgym cannot see it, such as in a compiled object. {HOW_TO_STORE.rstrip('.')}"
