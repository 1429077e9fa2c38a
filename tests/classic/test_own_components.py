"""What a user's blueprint used to register."""

import numpy as np
import pytest
import torch

import mlgym
from mlgym.api import read_study
from support.classic import blueprint, component, entry, experiment, feed_from, model, save, scores, swept, write_rows
from support.runs import blobs, small, stack_sizes, train


def test_a_blueprint_brings_every_kind_of_component_to_a_worker(tmp_path):
    components, (x, y) = mlgym.Blueprint(), write_rows(tmp_path)

    @components.dataset("in_memory")
    def rows(split: str, scale: float):
        part = slice(120) if split == "train" else slice(120, None)
        return [
            (torch.from_numpy(sample) * scale, int(label), "tag")
            for sample, label in zip(x[part], y[part], strict=True)
        ]

    @components.collator("id_first_columns")
    class FirstColumns:
        def __init__(self, count: int):
            self.count = count

        def __call__(self, rows):
            return np.stack([sample[: self.count] for sample, _ in rows]), [target for _, target in rows]

    @components.component("WIDTHS", "DOUBLING")
    def widths(first: int):
        return {"inputs": first, "hidden": 2 * first}

    @components.model("two_layers")
    class TwoLayers(torch.nn.Sequential):
        def __init__(self, sizes, activation, outputs: int, prediction_publication_key: str, seed: int):
            assert seed == 3
            super().__init__(torch.nn.Linear(*sizes.values()), activation(), torch.nn.Linear(sizes["hidden"], outputs))
            self.key = prediction_publication_key

        def forward(self, x):
            return {self.key: super().forward(x)}

    @components.loss("DoubledLoss")
    def doubled(predictions, batch, prediction_subscription_key: str):
        return 2 * torch.nn.functional.cross_entropy(
            predictions[prediction_subscription_key], batch.y, reduction="none"
        )

    @components.metric("ERRORS", higher_is_better=False)
    def errors(predictions, targets, prediction_subscription_key: str, factor: int):
        return factor * (predictions[prediction_subscription_key] != targets).sum().item()

    components.inject("id_activation", torch.nn.Tanh)
    components.inject("id_outputs", 3)
    injected = {name: {"injectable": {"id": f"id_{name}"}} for name in ("activation", "outputs")}
    config = experiment(
        tmp_path, model=model("two_layers", **injected), widths=component("WIDTHS", {"first": 4}, "DOUBLING")
    )
    config["model"]["requirements"].append(
        {"name": "sizes", "component_name": "widths", "subscription": ["inputs", "hidden"]}
    )
    config["dataset"]["config"] = {
        "dataset_identifier": "in_memory",
        "split_configs": [{"split": name, "scale": 2} for name in ("train", "test")],
    }
    params = {"count": 4, "target_publication_key": "y", "device": {"injectable": {"id": "id_computation_device"}}}
    config["collate"]["config"] = {
        "collator_type": {"injectable": {"id": "id_first_columns"}},
        "collator_params": params,
    }
    config["optimizer"]["config"]["params"]["lr"] = swept(0.01, 0.03)
    config["training"]["config"]["loss_fun_config"]["key"] = "DoubledLoss"
    config["scoring"]["config"]["metrics_config"] = [entry("ERRORS", "errors", "guess", params={"factor": 10})]

    results = train(config, tmp_path / "run", blueprint=components, workers=1)
    found, network = scores(results), results.model().model
    assert stack_sizes(results) == [2]
    assert [repr(layer)[:36] for layer in network][:2] == ["Linear(in_features=4, out_features=8", "Tanh()"]
    assert found["test/loss"] == pytest.approx(2 * found["test/ce"])
    assert found["test/errors"] == 10 * np.sum(results.predict(2 * x[120:])["prediction"] != y[120:])


PLUGIN = """
import mlgym
from mlgym.data.views import subset


@mlgym.register("HALVED_ITERATORS", "FIRST")
def halved(iterators: dict[str, mlgym.Data], share: float):
    return {name: subset(data, share=share, by="order") for name, data in iterators.items()}


@mlgym.register("early_stopping", "AT_ONCE")
def at_once(values, higher_is_better):
    return True


@mlgym.register("injectable", "id_hidden")
def hidden():
    return [5]
"""


def test_a_plugin_file_adds_types_and_variants(tmp_path):
    (tmp_path / "classic_plugin.py").write_text(PLUGIN)
    config = experiment(
        tmp_path,
        half=component("HALVED_ITERATORS", {"share": 0.5}, "FIRST", iterators="splits"),
        early_stopping_strategy=component("EARLY_STOPPING_STRATEGY", None, "AT_ONCE"),
        model=model(hidden={"injectable": {"id": "id_hidden"}}),
    )
    feed_from(config, "half")["loaders"]["requirements"][0]["subscription"] = ["train", "val", "test"]
    results = train(save(tmp_path / "a.yml", config), tmp_path / "run", overrides={"plugins": ["classic_plugin.py"]})
    (data,), (job,) = results.state.experiments.values(), results.state.jobs.values()
    assert data.folds[0]["sizes"] == {"train": 45, "val": 15, "test": 20}
    assert (job.result.trained, results.model().model.layers[0].out_features) == (1, 5)


def test_another_injected_object_is_another_job(tmp_path):
    config, seen = experiment(tmp_path, model=model(hidden={"injectable": {"id": "id_hidden"}})), []
    for hidden in (np.array([4]), np.array([5])):
        components = mlgym.Blueprint()
        components.inject("id_hidden", hidden)
        components.register()
        seen.append(blueprint(config)["model"])
    assert seen[0] != seen[1]


def test_a_trainer_of_ones_own_has_a_key_of_its_own(tmp_path):
    with pytest.raises(mlgym.InputError, match="custom_trainer"):
        mlgym.Blueprint().component("TRAINER", "MINE")
    mlgym.register("trainer", "idle")(lambda model, loss, batch, optimizers: 0.0)
    assert (
        read_study(experiment(tmp_path, custom_trainer="idle")).configs[0].job_config["trainer"]["use"]
        == "trainer/idle"
    )


@pytest.mark.parametrize("where", ["top level", "loader", "short config"])
def test_repeats_start_differently_although_the_model_seeds_torch(tmp_path, where):
    @mlgym.register("model", "seeding")
    def seeding(seed: int | None):
        if seed is not None:
            torch.manual_seed(seed)
        return torch.nn.Linear(6, 3)

    config = experiment(tmp_path, model=model("seeding"))
    config["optimizer"]["config"]["params"]["lr"] = 0
    if where == "short config":
        config = small(tmp_path, data=blobs(tmp_path, classes=3), model=config["model"], optimizer=config["optimizer"])
    if where == "loader":
        config["loaders"]["config"]["seeds"] = {"train": swept(0, 1)}
    else:
        config["seed"] = swept(0, 1)
    assert len({job.result.metrics["val/loss"] for job in train(config, tmp_path / "run").state.jobs.values()}) == 2
