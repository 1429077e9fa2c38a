"""Every built-in part takes a stacked and a lone step on the meta device, which has no values.

That shows tensors on the wrong device, and each read by the host, for which a GPU would have to wait.
"""

import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.func import vmap
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import mlgym
from mlgym.backends.torch.backend import Backend
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import tensors
from mlgym.backends.torch.replay.graphs import GraphRecorder
from mlgym.backends.torch.stacking.engine import StackEngine
from mlgym.backends.torch.stacking.layout import Layout
from mlgym.core import registry
from mlgym.core.task import CLASSIFICATION, MULTILABEL, REGRESSION
from support.gpu import StandIn
from support.runs import Crash, blobs, small, sweep, train

META, aten = torch.device("meta"), torch.ops.aten
COUNTER = torch.ones(())
DROPS = {"dropout": 0.1, "batch_norm": True}
CLASS_LOSSES = [
    {"use": "cross_entropy", "weights": [1, 2], "label_smoothing": 0.1},
    {"use": "bce"},
    {"use": "classic_summed", "loss": {"use": "default"}},
    {"use": "lp", "root": 2},
    {"use": "weighted", "loss": {"use": "default"}},
]
MULTI_CLASS = {"c2ae", "duq", "informer", "openmax"}
NUMBER_LOSSES = ["mse", "mae", "huber"]
OPEN_SET_METRICS = ["inlier_f1", "uncertainty_auroc"]
METRIC_SETTINGS = {
    "aupr_at_base_rate": {"base_rate": 0.1},
    "f1_at_base_rate": {"base_rate": 0.1},
    "recall_at_k": {"k": 3},
    "area_under_recall_at_k": {"ks": [2, 4]},
    "classic_score": {"metric": "brier", "sources": ["probabilities"]},
    "classic_error": {"metric": "brier", "sources": ["probabilities"]},
    "classic_loss": {"loss": CLASS_LOSSES[0]},
}
LAYERS = {
    "gru": lambda: nn.GRU(2, 1, num_layers=2, dropout=0.1, bidirectional=True, batch_first=True),
    "lstm": lambda: nn.LSTM(2, 2, batch_first=True),
    "transformer": lambda: nn.TransformerEncoderLayer(2, 1, 4, batch_first=True),
    "conv1d": lambda: nn.Sequential(nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3), nn.Dropout1d(0.1)),
}


class AsOnAGpu(TorchDispatchMode):
    """Refuses what CUDA refuses, and notes what it would wait for. The host is given zeros to read."""

    def __init__(self):
        super().__init__()
        self.waits = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, Tensor)]
        on_host, on_device = [t for t in given if t.is_cpu], [t for t in given if t.is_meta]
        if func is aten._local_scalar_dense.default and on_device:
            self.waits.append("item")
            return torch.zeros((), dtype=args[0].dtype).item()
        if func is aten._to_copy.default and given and kwargs.get("device", given[0].device) != given[0].device:
            self.waits += [] if on_host and kwargs.get("non_blocking") else ["copy"]
            if on_device:
                return torch.zeros_like(args[0], dtype=kwargs.get("dtype"), device="cpu")
        elif on_device and on_host and func.overloadpacket in (aten.copy_, aten.index, aten.index_put_):
            self.waits += ["copy"] if func is aten.copy_.default or any(t.ndim for t in on_host) else []
        elif on_device and on_host:
            is_elementwise = torch.Tag.pointwise in func.tags or func.__name__.startswith(("_foreach", "fill"))
            assert is_elementwise and not any(t.ndim for t in on_host), f"{func} has tensors on two devices"
        if func.overloadpacket in (aten._fused_adam_, aten._fused_adamw_):
            return None
        return func(*args, **kwargs)


@pytest.fixture(params=[1, 2], ids=["alone", "stacked"])
def on_meta(request, tmp_path, monkeypatch):
    """Plans a config on the CPU, then trains and scores an epoch. Gives what its steps waited for."""
    StandIn().install(monkeypatch, "meta")
    mode, waits, train_batch = AsOnAGpu(), [], Loop._train_batch

    def watched_batch(loop):
        mode.waits.clear()
        train_batch(loop)
        waits.extend(mode.waits)

    def one_epoch(backend, item, data, *_):
        # These read values, and are no part of a usual epoch.
        monkeypatch.setattr(StackEngine, "_audit", lambda *_: None)
        monkeypatch.setattr(Member, "prepare", lambda member: None)
        monkeypatch.setattr(Layout, "check_stackable", lambda *_: None)  # all meta tensors have the same address
        monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)  # it does not know this device
        monkeypatch.setattr(Loop, "_train_batch", watched_batch)
        source = BatchSource(data, META, torch.float32)
        try:
            with mode:
                loop = Loop(item, source, lambda _: None, lambda: False, why_no_replay="there are no values")
                loop.train(1)
        except Exception as error:  # which the run would recover from
            pytest.fail(repr(error))
        raise Crash(loop)

    monkeypatch.setattr(Backend, "train", one_epoch)
    monkeypatch.setitem(vars(sys.modules["torch.optim.adam"]), "_device_dtype_check_for_fused", lambda weight: None)

    def run(**changes):
        config = small(tmp_path, **{"batches_per_epoch": 2, "seed": sweep(*range(request.param))} | changes)
        with pytest.raises(Crash) as ended:
            train(config, tmp_path / "run")
        loop = ended.value.args[0]
        assert [len(engine.members) for engine in loop.members.groups.engines] == [request.param]
        assert all(tensor.is_meta for tensor in tensors(loop.members.all[0].network).values())
        return waits

    return run


def built_in(kind):
    registry.load_installed()
    found = [(key, part) for key, part in registry.components().items() if key.startswith(f"{kind}/")]
    return sorted(key.partition("/")[2] for key, part in found if part.trait("backend", "torch") == "torch")


def metrics_for(task):
    """Each metric that takes the task. Those of open sets have a test of their own."""
    kinds = {name: registry.components()[f"metric/{name}"].factory for name in built_in("metric")}
    names = [name for name, kind in kinds.items() if task in getattr(kind, "tasks", ())]
    names = [name for name in names if task is CLASSIFICATION or not name.startswith("classic")]
    return [{"use": name} | METRIC_SETTINGS.get(name, {}) for name in names]


def with_targets(folder, task, targets):
    x = np.random.default_rng(0).normal(size=(80, 3))
    np.savez(folder / "rows.npz", x=x, y=targets(x))
    return {"use": "arrays", "path": str(folder / "rows.npz"), "task": task.name}


@pytest.mark.parametrize("name", built_in("model"))
def test_models_with_their_losses(on_meta, tmp_path, name):
    model = {"use": name, "hidden": [4]} | {"mlp": DROPS, "conv_net": DROPS | {"channels": [2]}}.get(name, {})
    data = blobs(tmp_path, shape=(1, 6, 6) if name == "conv_net" else None, classes=3 if name in MULTI_CLASS else 2)
    assert on_meta(model=model, data=data) == []


def test_every_loss_and_metric_is_tested():
    defaults = {registry.components()[f"model/{name}"].trait("default_loss", "default") for name in built_in("model")}
    assert set(built_in("loss")) <= defaults | {loss["use"] for loss in CLASS_LOSSES} | {"sum", *NUMBER_LOSSES}
    by_task = {metric["use"] for task in (CLASSIFICATION, MULTILABEL, REGRESSION) for metric in metrics_for(task)}
    assert set(built_in("metric")) <= by_task | set(OPEN_SET_METRICS)


def test_losses_metrics_and_post_processors_for_classes(on_meta):
    steps = [
        {"use": name, "name": name} if name == "classic_output" else {"use": name, "source": "logits", "output": name}
        for name in built_in("post_processor")
    ]
    loss = {"use": "sum", "terms": CLASS_LOSSES}
    assert on_meta(loss=loss, metrics=metrics_for(CLASSIFICATION), post_processors=steps, select="val/loss") == []


def test_losses_and_metrics_for_numbers(on_meta, tmp_path):
    data = with_targets(tmp_path, REGRESSION, lambda x: x.sum(1))
    loss = {"use": "sum", "terms": [{"use": name} for name in NUMBER_LOSSES]}
    assert on_meta(data=data, loss=loss, metrics=metrics_for(REGRESSION)) == []


def test_the_loss_and_metrics_for_several_labels(on_meta, tmp_path):
    data = with_targets(tmp_path, MULTILABEL, lambda x: (x > 0).astype(int))
    assert on_meta(data=data, metrics=metrics_for(MULTILABEL)) == []


def test_metrics_for_an_open_set(on_meta, tmp_path):
    data = {"use": "open_set", "source": blobs(tmp_path, classes=4), "inliers": [0, 1, 2], "outliers": [3]}
    metrics = [*OPEN_SET_METRICS, "auroc", "brier", "f1"]
    assert on_meta(data=data, model={"use": "softmax", "hidden": [4]}, metrics=metrics, select="val/loss") == []


def test_preprocessing_clipping_and_a_scheduler(on_meta, tmp_path):
    steps = [name for name in built_in("preprocess") if name != "classic_encode"]  # which takes no images
    changes = {"preprocess": steps, "clip_norm": 1.0, "scheduler": "one_cycle_lr"}
    assert on_meta(data=blobs(tmp_path, shape=(1, 6, 6)), **changes) == []


def test_data_on_the_host(on_meta, monkeypatch):
    monkeypatch.setattr("mlgym.backends.torch.batch_source.free_bytes", lambda device: 0)
    assert on_meta() == []


def model(forward, **modules):
    @mlgym.register("model", "made_up")
    class MadeUp(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(6, 2, bias=False)
            for name, make in modules.items():
                setattr(self, name, make())

        def forward(self, x):
            return self.head(forward(self, x).flatten(1))

    return "made_up"


@pytest.mark.parametrize("name", [name for name in built_in("optimizer") if name != "sparseadam"])
def test_optimizers(on_meta, name):
    """The meta device has no sparse tensors. torch's Adafactor and ASGD read values, as they do in any loop."""
    waits = on_meta(optimizer=name, model=model(lambda self, x: x))
    assert not waits or name in ("adafactor", "asgd")


@pytest.mark.parametrize("name", LAYERS)
def test_layers_that_mlgym_replaces(on_meta, name):
    def forward(self, x):
        found = self.layer(x.view(-1, 3, 2))
        return found[0] if isinstance(found, tuple) else found

    assert on_meta(model=model(forward, layer=LAYERS[name])) == []


def test_the_tensors_of_a_post_processor_are_moved(on_meta):
    @mlgym.register("post_processor", "tempered")
    class Tempered(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("temperatures", torch.ones(2))

        def forward(self, predictions):
            return {"logits": predictions["logits"] / self.temperatures}

    assert on_meta(post_processors=["tempered"]) == []


def test_a_planted_tensor_on_the_cpu_is_caught(on_meta):
    with pytest.raises(pytest.fail.Exception, match="two devices"):
        on_meta(model=model(lambda self, x: x @ torch.eye(6)))


def test_a_planted_copy_from_the_cpu_is_caught(on_meta):
    assert on_meta(model=model(lambda self, x: x * torch.ones(6).to(x.device))) == ["copy", "copy"]


def test_draws_lie_where_torch_puts_them():
    with KeyedDraws(torch.tensor(1, dtype=torch.int32)):
        assert torch.rand(2).is_cpu
        assert torch.randn_like(torch.empty(2, device=META), device=None).is_meta
        with torch.device(META):
            assert all(found.is_meta for found in (torch.rand(2), torch.randint(3, (2,)), torch.randperm(2)))
        with pytest.raises((RuntimeError, AssertionError)) if not torch.cuda.is_available() else nullcontext():
            assert torch.rand(2, device=0).is_cuda or pytest.fail("GPU 0 was taken for no device")


@pytest.mark.parametrize(
    ("step", "refusal"),
    [
        (lambda x: vmap(lambda row: (row * 2.0).sum() * torch.full((), 0.5))(x), None),
        (lambda x: x * COUNTER, "CPU"),
        (lambda x: x * torch.ones(3).to(META, non_blocking=True), "CPU"),
        (lambda x: x.cpu(), "CPU"),
        (lambda x: torch.poisson(x), "poisson"),
    ],
    ids=["constants", "a number on the CPU", "to the GPU", "to the CPU", "a draw"],
)
def test_a_graph_takes_only_what_the_gpu_computes(monkeypatch, step, refusal):
    StandIn().install(monkeypatch, "meta")
    x = torch.ones(2, 3, device=META)
    with AsOnAGpu(), GraphRecorder(room=1 << 30) as recorder:
        step(x)
    assert refusal in recorder.refusal if refusal else recorder.refusal is None
