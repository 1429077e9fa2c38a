import re

import pytest
import torch

from mlgym.backends.torch.replay.tape import Tape
from mlgym.cli import doctor
from support.gpu import DEVICES
from support.runs import invoke


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr("sys.gettrace", lambda: None)  # a coverage tool would turn replays off
    monkeypatch.setattr(doctor, "EPOCHS", 2)
    monkeypatch.setattr(doctor, "TIMED_EPOCHS", 1)
    monkeypatch.setattr(doctor, "TIMED_JOBS", 4)


@pytest.mark.parametrize("device", DEVICES)
def test_a_sound_machine(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke("doctor", "--device", device)
    assert result.exit_code == 0, result.output
    assert f"torch {torch.__version__}" in result.stdout
    for title in ("stack = plain", "replay = eager", "exact resume"):
        assert re.search(rf"{title} +ok", result.stdout)
    assert re.search(r"speed-up +\d+\.\d×", result.stdout)
    assert not list(tmp_path.iterdir())


def test_faults_are_named_and_the_other_checks_go_on(monkeypatch):
    monkeypatch.setattr(Tape, "replay", lambda tape: tape.outputs)
    monkeypatch.setattr("mlgym.backends.torch.stacking.flat_optimizers.FlatOptimizer.step", lambda *_: None)
    monkeypatch.setitem(doctor.CHECKS, "exact resume", lambda sweeps: 1 / 0)
    monkeypatch.setattr(doctor.metadata, "requires", lambda name: ["torch<1", "numpy>=2", "pandas<1; extra == 'x'"])
    result = invoke("doctor", "--device", "cpu")
    assert result.exit_code == 1
    assert re.search(r"stack = plain +FAILED: train/loss in epoch 1", result.stdout)
    assert re.search(r"replay = eager +FAILED: .*a replay of it differed", result.stdout)
    assert re.search(r"exact resume +FAILED: ZeroDivisionError", result.stdout)
    assert re.findall(r"(\w+) \S+ is not a version that", result.stdout) == ["torch"]
    assert "as quick as" in result.stdout


def test_a_device_that_is_not_here():
    result = invoke("doctor", "--device", "cuda:99")
    assert (result.exit_code, "is not here" in result.stderr) == (2, True)
