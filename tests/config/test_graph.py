import json
import sys
from pathlib import Path
from types import SimpleNamespace

from torch import nn

import mlgym
from mlgym.config.blueprint import Builder
from mlgym.config.study import read_study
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
    blueprint = json.loads(json.dumps(read_study(tmp_path / "c.yaml").points[0].blueprint, allow_nan=False))
    built = Builder(tmp_path).build(blueprint["model"])
    assert (built.path, built.sizes, built.names) == (tmp_path / "c.yaml", (1, 2), {3: "no"})
    assert (built.limit, built.other) == (float("inf"), print)


def test_an_installed_package_is_found_by_its_entry_point(tmp_path, monkeypatch):
    from mlgym.config.registry import components, load_installed

    (tmp_path / "theirs.py").write_text("import mlgym\nmlgym.register('sampler', 'theirs')(lambda targets, rng: [0])")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info" / "entry_points.txt").write_text("[mlgym.plugins]\ntheirs = theirs\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    load_installed.cache_clear()
    assert "sampler/theirs" in components()
