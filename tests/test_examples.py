"""The examples learn, stack, resume exactly, and are shorter than the same in Lightning."""

import re
import shutil

import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient

import mlgym
from support.outside import ROOT
from support.runs import assert_same_run, crash, events, invoke, stack_sizes, train

EXAMPLES = ROOT / "examples"


def stacked_and_resumed(config, folder, monkeypatch, epochs, **overrides):
    options = {"overrides": {"epochs": epochs, **overrides}}
    whole = train(config, folder / "whole", **options)
    assert stack_sizes(whole) == [4]
    assert {job.result.fast_paths["stack"] for job in whole.state.jobs.values()} == {"yes"}
    chances = iter(range(10**6))
    monkeypatch.setattr("mlgym.backends.torch.checkpoints.Checkpoints.due", lambda _: next(chances) == 23)
    crash(
        config, folder / "cut", lambda event: event["type"] == "epoch" and event["epoch"] == 4, monkeypatch, **options
    )
    assert events(folder / "cut", "checkpoint")[-1]["batch"]
    resumed = mlgym.resume(folder / "cut", quiet=True)
    assert_same_run(whole, resumed)
    assert resumed.logs().equals(whole.logs())
    return whole


def test_the_vae(tmp_path, monkeypatch):
    shorter = {"callbacks.0.epochs": 4, "select_from": 4}
    results = stacked_and_resumed(EXAMPLES / "vae/config.yaml", tmp_path, monkeypatch, 5, **shorter)
    epochs = results.epochs()
    beta = np.minimum(1, epochs["epoch"] / 4)
    for split in ("train", "val"):
        np.testing.assert_allclose(
            epochs[f"{split}/loss"], epochs[f"{split}/error"] + beta * epochs[f"{split}/kl"], 1e-5
        )
    assert results.jobs()["epoch"].min() >= 4 and results.jobs()["test/error"].max() < 30  # untrained: 64 ln 2 = 44
    assert results.logged("samples").size == (64, 16)


def test_gradual_unfreezing(tmp_path, monkeypatch):
    example = shutil.copytree(EXAMPLES / "unfreezing", tmp_path / "example", ignore=shutil.ignore_patterns("runs"))
    arguments = "--config", example / "pretrain.yaml", "--out", example / "runs/pretrain", "--workers", 0
    assert invoke("run", *arguments).exit_code == 0
    results = stacked_and_resumed(example / "config.yaml", tmp_path, monkeypatch, 6, checkpointing="every_epoch")
    pretrained = mlgym.load(example / "runs/pretrain").model().model.layers
    for epoch, frozen in [(2, [True, True]), (3, [True, False]), (5, [True, False]), (6, [False, False])]:
        layers = results.model(epoch=epoch).model.layers
        assert [torch.equal(layers[index].weight, pretrained[index].weight) for index in (0, 2)] == frozen
    assert results.summary()["test/accuracy"][0] > 0.9


# Further cells: with worker processes, an interrupted run equals the unbroken one, and an edit makes new jobs.
AFTERWARDS = """
import signal
from mlgym.execution.journal import Journal

def interrupting(self, *events, record=Journal.record):
    record(self, *events)
    if any(event["type"] == "epoch" and event["epoch"] == 3 for event in events):
        signal.raise_signal(signal.SIGINT)

whole = mlgym.run(config, "whole", workers=0, quiet=True)
Journal.record, record = interrupting, Journal.record
try:
    mlgym.run(config, "cut", workers=0, quiet=True)
except KeyboardInterrupt:
    print(len(mlgym.load("cut").epochs()))
Journal.record = record
print(mlgym.run(config, "cut", workers=0, quiet=True).epochs().equals(whole.epochs()))

class Net(nn.Sequential):
    def __init__(self, data, width=16):
        super().__init__(nn.Linear(data.n_features, width), nn.Tanh(), nn.Linear(width, data.n_classes))

edited = mlgym.run(config | {"model": Net, "epochs": 1}, "whole", workers=0, quiet=True)
print(edited.state.jobs.keys().isdisjoint(whole.state.jobs))
"""


def test_the_notebook_in_a_jupyter_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    notebook = nbformat.read(EXAMPLES / "notebook/sweep.ipynb", as_version=4)
    _, _, definitions, training, _, _ = notebook.cells
    notebook.cells += [nbformat.v4.new_code_cell(text) for text in (definitions.source, training.source, AFTERWARDS)]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    bar, overview, report = notebook.cells[3].outputs
    assert (
        bar["data"]["text/html"].startswith('<progress value="1.000">') and "4/4 jobs done" in bar["data"]["text/html"]
    )
    assert overview["name"] == "stdout" and "\x1b" not in overview["text"]
    assert "<table" in report["data"]["text/html"] and "auroc" in report["data"]["text/html"]
    assert "weight_norm" in notebook.cells[4].outputs[0]["data"]["text/html"]
    assert len(notebook.cells[5].outputs[0]["data"]["text/plain"].splitlines()) == 6
    assert "".join(output["text"] for output in notebook.cells[-1].outputs).split() == ["12", "True", "True"]

    results = mlgym.load(tmp_path / "runs/notebook")
    assert results.summary()["test/auroc"][0] > 0.95 and min(stack_sizes(results)) > 1
    assert len(results.state.launches) == 2 and len(results.state.all_jobs) == 4
    assert sum(len(event["jobs"]) for event in events(results.folder, "epoch")) == 40


def tokens(file):
    text = file.read_text()
    if file.suffix == ".ipynb":
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "code")
    return len(re.findall(r"\w+|\S", re.sub(r'#.*|""".*"""', "", text)))


@pytest.mark.parametrize("name", ["vae", "unfreezing", "forecasting", "notebook"])
def test_each_is_shorter_than_in_lightning(name):
    files = [file for file in (EXAMPLES / name).glob("*.*") if file.suffix != ".csv" and file.stem != "make_sales"]
    assert 0 < sum(map(tokens, files)) < tokens(ROOT / "benchmarks/in_lightning" / f"{name}.py")
