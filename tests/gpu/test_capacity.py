"""Which GPUs a run takes, on made-up machines."""

import re
import warnings
from types import SimpleNamespace

import pytest
import torch

import mlgym
from mlgym.inference.models import checked_device
from mlgym.planning.capacity import Capacity, local_capacity
from support.runs import crash, events, small

GIB = 1 << 30
OLD_DRIVER = "CUDA initialization: The NVIDIA driver on your system is too old (found version 11040). Please update it."


@pytest.fixture
def machine(monkeypatch):
    def make(*capabilities, kernels="sm_75 sm_80 sm_90a", warning=None, built=True, free=None):
        def is_available():
            if warning:
                warnings.warn(warning, stacklevel=1)
            return built and not warning and bool(capabilities)

        def nvidia_smi(fields):
            if fields == "name":
                return ["A GPU"] * len(capabilities)
            return [f"GPU-cuda:{index}, {size >> 20} MiB" for index, size in enumerate(free or [])]

        replacements = {
            "is_available": is_available,
            "device_count": lambda: len(capabilities) * built,
            "get_device_capability": capabilities.__getitem__,
            "get_device_name": lambda index: "A GPU",
            "get_device_properties": lambda device: SimpleNamespace(uuid=device, total_memory=8 * GIB),
            "get_arch_list": kernels.split,
        }
        for name, replacement in replacements.items():
            monkeypatch.setattr(torch.cuda, name, replacement)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr("mlgym.planning.gpus.nvidia_smi", nvidia_smi)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return make


@pytest.mark.parametrize(
    ("capability", "options", "why"),
    [
        ((8, 0), {"warning": OLD_DRIVER}, "The NVIDIA driver on your system is too old (found version 11040)"),
        ((8, 0), {"built": False}, "built without CUDA"),
        ((6, 1), {}, "has no kernels for cuda:0 (A GPU, sm_61)"),
        ((7, 0), {}, "sm_70"),
        ((12, 0), {}, "sm_120"),
    ],
)
def test_a_gpu_that_torch_cannot_use(machine, capability, options, why):
    machine(capability, **options)
    capacity = local_capacity(None, 1)
    assert capacity.devices == ["cpu"]
    assert why in capacity.note
    with pytest.raises(mlgym.InputError, match="--device cpu") as refusal:
        local_capacity("cuda", 1)
    assert why in str(refusal.value)
    with pytest.raises(mlgym.InputError, match=re.escape(why)):
        checked_device("cuda")  # of a predictor


def test_the_run_goes_to_the_cpu_with_one_line(tmp_path, machine, capsys):
    machine((6, 1))
    assert not mlgym.run(small(tmp_path, epochs=1), tmp_path / "run", workers=0).failed
    assert capsys.readouterr().err.count("Training on the CPU, because torch") == 1


@pytest.mark.parametrize(
    ("capability", "kernels"),
    [((8, 9), "sm_80"), ((9, 0), "sm_90a"), ((12, 0), "sm_90 compute_90"), ((9, 4), "gfx942")],
)
def test_a_gpu_that_it_can_use(machine, capability, kernels):
    machine(capability, kernels=kernels)
    capacity = local_capacity(None, None)
    assert (capacity.devices, capacity.note) == (["cuda:0"], None)


def test_an_old_gpu_beside_new_ones_is_left_out(machine):
    machine((8, 0), (6, 1), (8, 0))
    capacity = local_capacity(None, None)
    assert capacity.devices == ["cuda:0", "cuda:2"]
    assert "no kernels for cuda:1" in capacity.note


def test_nothing_is_said_without_a_gpu_or_when_it_is_not_wanted(machine, monkeypatch):
    machine()
    assert local_capacity(None, 1).note is None
    machine((8, 0), warning=OLD_DRIVER)
    assert local_capacity("cpu", 1).note is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert local_capacity(None, 1).note is None


@pytest.mark.parametrize(
    ("free", "workers", "expected"),
    [([80 * GIB] * 2, None, 4 * GIB), ([80 * GIB, 5 * GIB], None, GIB), ([8 * GIB] * 2, 4, GIB), (None, None, 2 * GIB)],
    ids=["empty", "one is in use", "two workers on each", "not reported"],
)
def test_stacks_are_sized_by_free_memory(machine, free, workers, expected):
    machine((8, 0), (8, 0), free=free)
    assert local_capacity(None, workers).stack_bytes == expected


def test_a_warm_start_packs_by_the_memory_that_was_free_at_first(tmp_path, monkeypatch):
    def with_room(room):
        monkeypatch.setattr("mlgym.execution.runner.local_capacity", lambda *_: Capacity(["cpu"], 1, stack_bytes=room))

    monkeypatch.setattr(Capacity, "device", "cuda")
    config = small(tmp_path, epochs=1, seed={"sweep": list(range(8))})
    with_room(8192)
    straight = mlgym.run(config, tmp_path / "straight", workers=0, quiet=True)
    crash(config, tmp_path / "run", lambda event: event["type"] == "stack", monkeypatch)
    with_room(GIB)
    resumed = mlgym.resume(tmp_path / "run", quiet=True)
    assert 1 < len(straight.state.stacks) < 8
    assert [s["jobs"] for s in events(resumed.folder, "stack")] == [s["jobs"] for s in events(straight.folder, "stack")]
