import json

import pytest
from jsonschema import Draft7Validator

from mlgym.config.document import parse
from mlgym.config.json_schema import config_schema
from mlgym.config.tree import as_json
from support.outside import ROOT
from support.runs import invoke

TEMPLATE = ROOT / "mlgym/cli/template"


def read(text):
    return as_json(parse(text.encode(), "config", []))


@pytest.fixture(scope="module")
def validator():
    Draft7Validator.check_schema(schema := json.loads(json.dumps(config_schema(), allow_nan=False)))
    return Draft7Validator(schema)


def test_the_configs_of_the_project_pass(validator):
    files = [file for folder in (ROOT / "configs", ROOT / "examples", TEMPLATE) for file in folder.rglob("*.yaml")]
    assert len(files) > 2
    for file in files:
        assert not [
            (file.name, error.json_path, error.message) for error in validator.iter_errors(read(file.read_text()))
        ]


@pytest.mark.parametrize(
    "text",
    [
        "model: {use: mlp, hidden: [{sweep: [8, 16]}, {ref: width}]}",
        "model: {use: {sweep: [mlp, mine]}, dropout: 0.1}",
        "optimizer: {sweep: [adam, [{use: sgd, lr: {sweep: log, start: 1e-3, stop: 1, num: 4}}]]}",
        "{scheduler: null, batch_size: null, metrics: f1}",
    ],
)
def test_every_spelling_passes(validator, text):
    validator.validate(read(text))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("epoch: 3", "$"),
        ("epochs: 0", "$.epochs"),
        ("model: {use: mlp, hiden: [3]}", "$.model"),
        ("model: {hidden: [3]}", "$.model"),
        ("model: {sweep: [{use: mlp, activation: rely}]}", "$.model.sweep[0].activation"),
        ("optimizer: [{use: adam, lr: {sweep: []}}]", "$.optimizer[0].lr.sweep"),
        ("data: {use: open_set, inliers: [1], source: {use: digits, images: 3}}", "$.data.source.images"),
    ],
)
def test_a_mistake_is_marked_where_it_is(validator, text, path):
    assert path in [error.json_path for error in validator.iter_errors(read(text))]


def test_the_command_includes_a_plugin(validator):
    mistaken = read("model: {use: tiny, width: wide}")
    assert validator.is_valid(mistaken)
    with_plugin = Draft7Validator(json.loads(invoke("schema", "--plugin", TEMPLATE / "my_models.py").stdout))
    assert [error.json_path for error in with_plugin.iter_errors(mistaken)] == ["$.model.width"]
