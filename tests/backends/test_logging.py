"""What callbacks log is in the results once, whatever was trained twice."""

import io

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import mlgym
from mlgym.backends.torch import logbook
from mlgym.backends.torch.member import Progress
from mlgym.backends.torch.stacking.engine import StackEngine
from mlgym.core.errors import Unstackable
from mlgym.remote.pull import pull
from mlgym.remote.push import push
from support.board import Server
from support.runs import assert_same_run, crash, events, invoke, small, stack_sizes, sweep, train


class Diary:
    def on_train_start(self, job):
        job.log_file("seed.json", str(job.seed).encode())

    def on_epoch_start(self, job):
        job.log_text("start", f"epoch {job.epoch} ✓")
        job.log("draw", torch.rand(()))

    def on_epoch_end(self, job):
        weight = job.model.layers[0].weight
        job.log_image("weights", weight.sigmoid())
        if job.epoch == 2 + job.seed:
            job.log("norm", weight.norm())

    def on_train_end(self, job):
        job.log("final_norm", job.model.layers[0].weight.norm())
        job.log_text("summary", f"best {job.best_epoch} of {job.epoch}")


@pytest.fixture
def config(tmp_path):
    mlgym.register("callback", "diary")(Diary)
    return small(tmp_path, callbacks=["diary"], seed=sweep(0, 1), metrics=[], checkpointing="every_epoch")


def assert_diary(results):
    assert results.logs().groupby("name").size().to_dict() == {"seed.json": 2, "start": 8, "weights": 8, "summary": 2}
    for job in results.state.jobs.values():
        epoch, weight = 2 + job.seed, results.model(job.id, 2 + job.seed).model.layers[0].weight.detach()
        expected = [weight.norm().item() if at == epoch else np.nan for at in range(1, 5)]
        np.testing.assert_allclose(results.epochs().query(f"job == '{job.id}'")["norm"], expected, rtol=1e-6)
        np.testing.assert_allclose(results.logged("weights", job.id, epoch), 255 * weight.sigmoid(), atol=0.501)
        assert results.logged("seed.json", job.id) == str(job.seed).encode()
        assert results.logged("start", job.id) == "epoch 4 ✓"
        assert results.logged("summary", job.id) == f"best {job.result.epoch} of 4"
        norm = results.model(job.id).model.layers[0].weight.norm().item()
        assert job.result.metrics["final_norm"] == pytest.approx(norm)


def test_logs_are_in_the_results_and_obey_a_rewind(config, tmp_path, monkeypatch):
    whole = train(config, tmp_path / "whole")
    assert_diary(whole)
    assert stack_sizes(whole) == [2] and "final_norm" in repr(whole)
    for by in ("summary", "job", "config", "epoch"):
        assert invoke("results", tmp_path / "whole", "--by", by).exit_code == 0
    with pytest.raises(mlgym.InputError, match="Did you mean 'weights'"):
        whole.logged("weight")

    chances = iter(range(10**6))
    monkeypatch.setattr("mlgym.backends.torch.checkpoints.Checkpoints.due", lambda _: next(chances) == 8)
    crash(config, tmp_path / "resumed", lambda event: event["type"] == "epoch" and event["epoch"] == 4, monkeypatch)
    assert [(event["epoch"], event["batch"]) for event in events(tmp_path / "resumed", "checkpoint")] == [(1, 3)]
    resumed = mlgym.resume(tmp_path / "resumed", quiet=True)
    assert_same_run(whole, resumed)
    assert resumed.logs().equals(whole.logs())

    train(config | {"epochs": 2}, tmp_path / "extended")
    assert train(config, tmp_path / "extended").logs().equals(whole.logs())


def test_logs_obey_the_rollback_after_a_failed_audit(config, tmp_path, monkeypatch):
    def audit(self, turn):
        if turn == 3:
            raise Unstackable("it is told to")

    monkeypatch.setattr(StackEngine, "audit", audit)
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == [1, 1, 2]
    assert_diary(results)


def test_logs_and_frozen_weights_travel_with_a_push(config, tmp_path):
    torch.save({"layers.0.weight": torch.ones(8, 6)}, tmp_path / "start.pt")
    start = {"path": str(tmp_path / "start.pt"), "parameters": ["layers.0.weight"]}
    train(config | {"storage": str(tmp_path / "store"), "init_from": start}, tmp_path / "here")
    (tmp_path / "board").mkdir()
    with Server(tmp_path / "board") as server:
        there = pull(push(tmp_path / "here", server.url), tmp_path / "there")
    copies = sorted(file.name for file in (tmp_path / "store").glob("runs/*/*/*") if file.parent.name != "checkpoints")
    assert copies == sorted(file.name for file in there.glob("*/*") if file.parent.name not in ("checkpoints", "code"))
    (tmp_path / "store").rename(tmp_path / "gone")
    assert_diary(mlgym.load(there))


def png(image):
    logbook.add_image(progress := Progress(), "image", image)
    return np.asarray(Image.open(io.BytesIO(progress.logged["image"]["content"].tobytes())))


def test_images_in_every_layout():
    colours = torch.randint(256, (3, 5, 7), dtype=torch.uint8)
    for image in (colours, colours / 255, colours[None], colours.permute(1, 2, 0).numpy()):
        np.testing.assert_array_equal(png(image), colours.permute(1, 2, 0))
    batch = torch.arange(10.0)[:, None, None, None].expand(10, 1, 2, 2) - 1
    assert png(batch)[::2, ::2].tolist() == [[0, 28, 57, 85, 113, 142, 170, 198], [227, 255, 0, 0, 0, 0, 0, 0]]
    assert png(Figure((2, 1), dpi=50)).shape == (50, 100, 4)


@pytest.mark.parametrize(
    ("add", "name", "value", "message"),
    [
        (logbook.add_number, "a", torch.ones(3), "is 3 values"),
        (logbook.add_number, "test/a", 1, "pass for a test score"),
        (logbook.add_number, "a" * 101, 1, "1 to 100 characters"),
        (logbook.add_text, "a", "x" * (1 << 20 | 1), "larger than the 1 MiB"),
        (logbook.add_image, "a", torch.ones(5, 6, 7), r"shape \(5, 6, 7\)"),
        (logbook.add_image, "a", torch.ones(1).expand(5000, 5000), "pixels"),
        (logbook.add_file, "a", "absent.txt", "cannot read absent.txt"),
        (logbook.add_file, "a", b"xx", "more than 1 GiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_limits(add, name, value, message):
    with pytest.raises(mlgym.InputError, match=message):
        add(Progress(logged_bytes=logbook.MOST_BYTES - 1), name, value)
