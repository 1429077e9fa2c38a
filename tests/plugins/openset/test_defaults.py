"""A bare `dae`, `ata` or `informer` on data that the thesis's settings collapse on."""

import numpy as np
import pytest
import torch

import mlgym
from mlgym.core.builder import Builder
from mlgym_openset.ata import ATALoss
from mlgym_openset.dae import DAE, DAELoss
from mlgym_openset.informer import Informer
from mlgym_openset.input_scaler import InputScaler
from mlgym_openset.measures import open_space_bound

BINARY = mlgym.DataSpec((4,), classes=(0, 1), positive=1)
SEVERAL = mlgym.DataSpec((4,), classes=(0, 1, 2), open_set=True)
UNITS = {
    "large": lambda x: 100 + 40 * x,
    "small": lambda x: 0.2 + x / 100,
    "mixed": lambda x: x * np.logspace(-3, 4, x.shape[1]),
}


@pytest.mark.parametrize(
    ("model", "sizes", "units"),
    [("dae", [1140, 60], "large"), ("ata", [1140, 60], "mixed"), ("informer", [720, 40, 40], "small")],
)
def test_rare_classes_are_learnt_in_any_units(model, sizes, units, tmp_path):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    x = UNITS[units](rng.normal(size=(len(sizes), 16))[y] + rng.normal(size=(len(y), 16)) * 0.4).astype(np.float32)
    config = {"data": (x, y), "model": model, "epochs": 4, "metrics": ["f1"]}
    results = mlgym.run(config, tmp_path, workers=0, quiet=True)
    assert results.summary()["test/f1"][0] > 0.9
    assert results.predict(x[y == int(model == "dae")]).reject.mean() < 0.15
    assert results.predict(x.mean(0) + 10 * x.std(0) * rng.normal(size=(20, 16)).astype(np.float32)).reject.all()


def test_the_sampler_is_the_models_unless_one_is_written():
    def samplers(**more):
        config = {"data": "digits", "model": {"sweep": ["informer", "mlp"]}, "loss": "cross_entropy", "epochs": 1}
        study = mlgym.api.read_study(config | more)
        return [config.job_config["sampler"]["use"].removeprefix("sampler/") for config in study.configs]

    assert samplers() == ["balanced", "shuffled"]
    assert samplers(sampler={"sweep": ["in_order", None]}) == ["in_order", "balanced", "in_order", "shuffled"]


@pytest.mark.parametrize(("name", "data"), [("dae", BINARY), ("ata", BINARY), ("oca", BINARY), ("informer", SEVERAL)])
def test_a_stored_node_without_the_newer_settings_is_the_thesiss_model(name, data, tmp_path):
    torch.manual_seed(0)
    model = Builder(tmp_path, data=data).build({"use": f"model/{name}", "hidden": [3]})
    assert model.autoencoder.scaler is None and (name in ("ata", "oca") or model.finalize is None)
    assert model.autoencoder.decoder[0].bias.abs().max() < 3**-0.5


def test_the_scaler_ignores_units_and_keeps_a_rare_input_small():
    torch.manual_seed(0)
    x = torch.cat([torch.randn(100, 2) * torch.tensor([1e-3, 1e3]), torch.eye(100, 1), torch.full((100, 1), 1.7e9)], 1)
    scaler = InputScaler(4)
    scaler.fit(mlgym.Batch(rows, None, BINARY) for rows in x.split(64))
    deviation = x.std(0, correction=0)
    expected = (x - x.double().mean(0).float()) / torch.cat([deviation[:3], torch.ones(1)])
    torch.testing.assert_close(scaler(x), expected / expected.square().mean().sqrt(), atol=1e-4, rtol=1e-4)

    x[:, 0] *= 1e4  # the rare input's deviation is now below the median
    scaler.fit([mlgym.Batch(x, None, BINARY)])
    assert scaler.scale[2] == scaler.scale[0] and not scaler(x)[:, 3].any()
    scaler.fit([mlgym.Batch(x[:1], None, BINARY)])
    assert scaler.scale.tolist() == [1] * 4


@torch.no_grad()
def test_the_boundary_ends_at_the_geometric_mean_of_the_nearest_validation_rows():
    torch.manual_seed(0)
    model, x = DAE(BINARY, [3]).eval(), torch.randn(40, 4)
    errors = model(x)["error"]
    ordered = errors.sort().values
    model.finalize(None, [mlgym.Batch(x, (errors <= ordered[4]).long(), BINARY)])
    assert model.boundary.item() == pytest.approx((ordered[4] * ordered[5]).sqrt().item(), rel=1e-4)


@torch.no_grad()
def test_an_informer_keeps_its_labels_and_95_per_cent_of_known_rows():
    torch.manual_seed(0)
    model, x = Informer(SEVERAL, [3]).eval(), torch.randn(100, 4)
    model.boundary.copy_(torch.tensor([0.1, 0.11, 0.12]))
    labels = model(x)["logits"].argmax(1)
    model.finalize(None, [mlgym.Batch(x, labels, SEVERAL)])
    assert model(x)["logits"].argmax(1).equal(labels) and model(x)["reject"].sum() == 5


@torch.no_grad()
def test_the_open_space_bound_is_in_the_inputs_units():
    torch.manual_seed(0)
    model, x = DAE(BINARY, [3], boundary=5.0).eval(), 1000 + 100 * torch.randn(50, 4)
    model.prepare([mlgym.Batch(x, None, BINARY)])
    assert not model(x)["reject"].all() and open_space_bound(model) > x.max()
    assert model(x.index_fill(1, torch.tensor(0), open_space_bound(model)))["reject"].all()


def test_atas_validation_loss_falls_as_the_rest_nears_its_range():
    predictions = {"error": torch.tensor([0.5, 1, 2, 3, 9]), "inlier_class": torch.tensor(0)}
    found = ATALoss(rest_weight=2).eval()(predictions, mlgym.Batch(None, torch.tensor([0, 1, 1, 1, 1]), BINARY))
    assert found.tolist() == [0.5, 4, 2, 0, 0]


def test_the_daes_validation_loss_is_logistic_in_the_ratio_of_error_to_boundary():
    predictions = {"error": torch.tensor([1.0, 6, 1, 6]), "boundary": torch.tensor(2.0)}
    found = DAELoss().eval()(predictions, mlgym.Batch(None, torch.tensor([1, 1, 0, 0]), BINARY))
    torch.testing.assert_close(found, -torch.tensor([4 / 5, 1 / 10, 1 / 5, 9 / 10]).log())
