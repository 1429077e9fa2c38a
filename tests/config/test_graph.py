import json
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pydantic
import pytest
from torch import nn

import mlgym
from mlgym.api import read_study
from mlgym.core.builder import Builder
from support.runs import small, sweep, train


def test_f10_a_shared_component_is_built_once_for_each_job_and_never_for_two(tmp_path):
    networks = []

    @mlgym.register("layer", "dense")
    def dense(width: int):
        return nn.Linear(width, width)

    @mlgym.register("model", "twice")
    class Twice(nn.Module):
        def __init__(self, first: nn.Module, others: list[nn.Module]):
            super().__init__()
            self.first, self.others, self.head = first, nn.Sequential(*others), nn.Linear(6, 2)

        def forward(self, x):
            return self.head(self.others(self.first(x).tanh()))

    @mlgym.register("loss", "watching")
    def watching(model: nn.Module, layer: nn.Module, data):
        networks.append((model, layer))
        return lambda predictions, batch: nn.functional.cross_entropy(predictions["logits"], batch.y, reduction="none")

    config = small(
        tmp_path,
        seed=sweep(0, 1),
        components={"shared": {"use": "dense", "width": 6}},
        model={"use": "twice", "first": {"ref": "shared"}, "others": [{"ref": "shared"}, {"use": "dense", "width": 6}]},
        loss={"use": "watching", "model": {"ref": "model"}, "layer": {"ref": "model.first"}},
    )
    results = train(config, tmp_path / "run")
    assert [len(stack["jobs"]) for stack in results.state.stacks.values()] == [2]
    for model, layer in networks:
        assert model.first is model.others[0] is layer is not model.others[1]
    assert len({id(layer) for _, layer in networks}) == len({id(model) for model, _ in networks}) >= 2


def test_a_blueprint_survives_json_and_builds_typed_values(tmp_path):
    @mlgym.register("model", "typed")
    def typed(path: Path, sizes: tuple[int, int], names: dict[int, str], limit: float, other: object = print):
        return SimpleNamespace(**locals())

    (tmp_path / "c.yaml").write_text(
        "epochs: 1\ndata: digits\nmodel: {use: typed, path: c.yaml, sizes: [1, 2], names: {3: no}, limit: .inf}"
    )
    blueprint = json.loads(json.dumps(read_study(tmp_path / "c.yaml").configs[0].job_config, allow_nan=False))
    built = Builder(tmp_path).build(blueprint["model"])
    assert (built.path, built.sizes, built.names) == (tmp_path / "c.yaml", (1, 2), {3: "no"})
    assert (built.limit, built.other) == (float("inf"), print)


def test_an_installed_package_is_found_by_its_entry_point(tmp_path, monkeypatch):
    from mlgym.core.registry import components, load_installed

    (tmp_path / "theirs.py").write_text("import mlgym\nmlgym.register('sampler', 'theirs')(lambda targets, rng: [0])")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info" / "entry_points.txt").write_text("[mlgym.plugins]\ntheirs = theirs\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    load_installed.cache_clear()
    assert "sampler/theirs" in components()


def built(model, **changes):
    blueprint = read_study({"epochs": 1, "data": "digits", "model": model} | changes).configs[0].job_config
    builder = Builder(Path(), data=None)
    return builder.root(blueprint, "model"), builder.root(blueprint, "sampler")


def test_a_component_named_like_a_key_does_not_replace_that_keys_default():
    mlgym.register("model", "holding")(lambda held: held)
    mlgym.register("sampler", "mine")(lambda: "mine")
    held, sampler = built({"use": "holding", "held": {"ref": "sampler"}}, components={"sampler": {"use": "mine"}})
    assert held == "mine" != sampler


def test_a_tuple_default_without_an_annotation_stays_a_tuple():
    mlgym.register("model", "pair")(lambda kernel=(3, 3): kernel)
    assert (built("pair")[0], built({"use": "pair", "kernel": [5, 5]})[0]) == ((3, 3), (5, 5))


class Passing(nn.Linear):
    def __init__(self, width: int = 2, **kwargs):
        super().__init__(3, width, **kwargs)


class Popping(Passing):
    def __init__(self, **kwargs):
        self.widths = kwargs.pop("widths", None)
        super().__init__(**kwargs)


def keeping(data, width: int = 2, **kwargs):
    return kwargs


@pytest.mark.parametrize(
    ("factory", "good", "bad", "message"),
    [
        (Passing, {"bias": False}, "depth", "no setting 'depth'"),
        (Passing, {"width": 1}, "bais", "Did you mean 'bias'"),
        (Popping, {"widths": 1, "bias": False}, "widht", "Did you mean 'width'"),
        (keeping, {"depth": 1}, "widht", "Did you mean 'width'.*make it a parameter"),
        (keeping, {"width": 1, "width2": 1}, "data", "MLgym passes it in"),
    ],
)
def test_kwargs_hide_no_misspelt_key(factory, good, bad, message):
    mlgym.register("model", "loose")(factory)
    model, _ = built({"use": "loose", **good})
    assert set(model) == good.keys() - {"width"} if factory is keeping else (model.bias is None) == ("bias" in good)
    with pytest.raises(mlgym.InputError, match=message):
        built({"use": "loose", bad: 1})


@dataclass
class Block:
    width: int = 1


class Stage(pydantic.BaseModel):
    blocks: list[Block] = pydantic.Field([], alias="layers")


def test_a_dataclass_or_a_pydantic_model_hides_no_misspelt_key():
    @mlgym.register("model", "staged")
    def staged(head: Block | None = None, stage: Stage | None = None):
        return stage

    assert built({"use": "staged", "stage": {"layers": [{"width": 2}]}})[0].blocks == [Block(2)]
    for bad in ({"head": {"widht": 2}}, {"stage": {"layer": []}}, {"stage": {"layers": [{"widht": 2}]}}):
        with pytest.raises(mlgym.InputError, match=r"has no field .* Did you mean"):
            built({"use": "staged", **bad})


def test_an_annotation_that_cannot_be_evaluated_is_no_mistake():
    @mlgym.register("model", "described")
    def described(width: "nn.NoSuchThing" = 1):
        return width

    assert built({"use": "described", "width": 2})[0] == 2


def test_a_reference_to_a_top_level_node_keeps_its_kind():
    mlgym.register("model", "twin")(lambda width=1: None)
    mlgym.register("sampler", "twin")(lambda model: None)
    config = {"epochs": 1, "data": "digits", "model": {"use": "twin", "width": 2}}
    (swept,) = read_study(config | {"sampler": {"use": "twin", "model": {"ref": "model"}}}).configs
    assert swept.job_config["sampler"]["model"]["node"] == {"use": "model/twin", "width": 2}
