"""Each mistake ends with status 2 before any training, with its file, its line and a way out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlgym import InputError
from mlgym.api import read_study
from support.runs import invoke

GOOD = {
    "epochs": "epochs: 2",
    "data": "data: {use: digits}",
    "model": "model: {use: mlp}",
    "metrics": "metrics: [accuracy]",
}


def refusal(tmp_path, text, *arguments):
    (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    outcome = invoke("run", "--config", tmp_path / "c.yaml", "--out", tmp_path / "run", "--workers", 0, *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert not (tmp_path / "run").exists()
    assert "Traceback" not in outcome.stderr
    return outcome.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("batchsize: 8", "no key 'batchsize'. Did you mean 'batch_size'?"),
        ("model: {use: mlp, hiden: [3]}", "no setting 'hiden'. Did you mean 'hidden'?"),
        ("model: {use: mlp, hidden: 3}", "'hidden' cannot be 3: expected a list"),
        ("model: {use: mlp, activation: rleu}", "'relu'"),
        ("model: {use: mpl}", "no model named 'mpl'. Did you mean 'mlp'?"),
        ("model: {use: adam}", "It is a"),
        ("model: {hidden: [3]}", "Name the model with `use`"),
        ("model: {use: conv_net}", "needs images"),
        ("model: {use: dae}", "data.positive"),
        ("epochs: '2'", "expected an integer"),
        ("epochs: 0", "greater than or equal to 1"),
        ("seed: true", "expected an integer"),
        ("optimizer: {use: adam, lr: {sweep: [0.1, fast]}}", "'lr' cannot be \"fast\""),
        ("optimizer: {use: adam, lr: {sweep: [0.1, -1]}}", "Invalid learning rate"),
        ("optimizer: {use: adam, lr: {sweep: []}}", "one or more values"),
        ("optimizer: {use: adam, lr: {sweep: lin}}", "Did you mean 'linear'?"),
        ("optimizer: {use: adam, lr: {sweep: log, start: 1e-3, stop: 1}}", "needs `num`"),
        ("optimizer: {use: adam, lr: 1, lr: 2}", "'lr' is repeated"),
        ("optimizer: {use: adam, parameters: [layer.0]}", "No parameter matches 'layer.0'"),
        ("optimizer: {lr: [0.1, 0.01]}", "write {sweep: [0.1, 0.01]}"),
        ("optimizer: {learning_rate: 0.1}", "Did you mean 'lr'?"),
        ("data: {use: shuffle, source: digits}", "written as {use: NAME}"),
        ("data: {use: join, sources: [digits]}", "written as {use: NAME}"),
        ("plugins: [.]", "not a Python file"),
        ("scheduler: {use: step_lr}", "needs 'step_size'"),
        ("data: {use: table, path: c.yml, target: y}", "Did you mean 'c.yaml'?"),
        ("plugins: [nowhere.py]", "There is no file"),
        ("select: val/auroc", "not among this config's metrics"),
        ("select: accuracy", "Did you mean 'val/accuracy'?"),
        ("select: test/accuracy", "only validation rows"),
        ("early_stopping: {use: patience, monitor: test/loss}", "only validation rows"),
        ("metrics: [accuracy, accuracy]", "another `name`"),
        ("metrics: [mse]", "for regression"),
        ("track: [tset]", "Did you mean 'test'?"),
        ("components: {a: {use: mlp, hidden: {ref: b}}, b: {ref: a}}", "cycle: a → b → a"),
        ("components: {spare: {use: mlp}}", "never used"),
        ("model: {ref: net}", "no component named 'net'"),
        ("storage: memory://", "would be lost"),
        ("model: !!python/object/apply:os.getcwd []", "not supported"),
        ("model: {use: mlp]", "Cannot read this YAML"),
        ("model: &a [*a]", "its own alias"),
        ("model:\xa0mlp", "no-break spaces"),
        ("data: {use: table, path: ~$a.xlsx, target: y}", "There is no file"),
        ("search: {use: random, trials: {ref: count}}", "no component named 'count'"),
        ("metrics: [{use: f1, name: {ref: data.task}}]", "takes a plain value"),
    ],
)
def test_a_mistake_is_shown_at_its_line(tmp_path, line, expected):
    lines = [text for key, text in GOOD.items() if not line.startswith(f"{key}:")]
    message = refusal(tmp_path, "\n".join([*lines, line]))
    assert f"c.yaml:{len(lines) + 1}: " in message
    assert expected in message
    assert len(message.splitlines()) == 1


def test_all_mistakes_are_shown_at_once(tmp_path):
    message = refusal(tmp_path, "epoch: 2\ndata: digit\nmodel:\n  use: mlp\n  dropout: 7\nmodel: mlp\nselect: f1")
    assert [line.split(":")[1] for line in message.splitlines()] == ["1", "2", "5", "6", "7"]


def test_the_loss_cannot_select_among_different_losses(tmp_path):
    loss = "loss: {use: cross_entropy, label_smoothing: {sweep: [0, 0.1]}}"
    assert "differ in their loss" in refusal(tmp_path, "\n".join([*GOOD.values(), loss]))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "model.dropuot=0.1"], "--set model.dropuot: The model 'mlp' has no setting"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--set", "seed="], "KEY=VALUE"),
        (["--set", "extends=c.yaml"], "Write it in the config"),
        (["--set", "components.width=3"], "--set components.width: Nothing refers to 'width'"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--device", "cuda:99"], "is not here"),
    ],
)
def test_mistakes_on_the_command_line(tmp_path, arguments, expected):
    assert expected in refusal(tmp_path, "\n".join(GOOD.values()), *arguments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is a mapping"),
        ("epochs: 1 # é".encode("latin-1"), "UTF-8"),
        ("a: " + "[" * 5000 + "]" * 5000, "50 levels"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}1]\n" for n in range(20)), "Aliases grow"),
        (
            "model: {ref: a20}\ncomponents:\n a0: 1\n"
            + "".join(f" a{n + 1}: [{f'{{ref: a{n}}}, ' * 9}1]\n" for n in range(20)),
            "References grow",
        ),
        ("model: {use: mlp, hidden: [" + "{sweep: [1, 2, 3]}, " * 40 + "1]}", "limit is 100,000"),
        ("#" * 5_000_000, "bytes at most"),
    ],
    ids=["empty", "latin-1", "nesting", "aliases", "references", "jobs", "size"],
)
def test_absurd_files_are_refused(tmp_path, text, expected):
    assert expected in refusal(tmp_path, text)


def test_the_limit_on_jobs_counts_folds_and_seeds(tmp_path):
    text = "seed: {sweep: linear, start: 1, stop: 30000, num: 30000}\nvalidation: {use: cv, folds: 5}"
    assert "150,000 jobs" in refusal(tmp_path, "\n".join([*GOOD.values(), text]))


def test_a_plugin_that_does_not_load_shows_its_own_line(tmp_path):
    (tmp_path / "broken.py").write_text("import torch\n\nx = undefined\n")
    message = refusal(tmp_path, "\n".join([*GOOD.values(), "plugins: broken.py"]))
    assert 'broken.py", line 3' in message
    assert "importlib" not in message


WORDS = st.sampled_from("use sweep ref values link mlp adam lr hidden model data log start stop num a.b".split())  # noqa: SIM905
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=3),
    max_leaves=8,
)
KEYS = "seed epochs data model loss optimizer metrics select search components plugins track early_stopping validation"


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS.split()), JUNK, max_size=3))
def test_any_config_gives_a_study_or_a_message(changes):
    try:
        assert read_study({"epochs": 1, "data": "digits", "model": "mlp"} | changes).configs
    except InputError as error:
        assert str(error).startswith("config: ")


@pytest.mark.parametrize("search", ["randm", {"use": "random"}, {"use": "halving", "factor": 1}])
@pytest.mark.parametrize("rate", [{"sweep": [0.1, 0.2]}, {"sweep": "log", "start": 0.01, "stop": 1}])
def test_a_wrong_search_hides_no_other_mistake_and_adds_none(search, rate):
    config = {"epochs": 0, "data": "digits", "model": "mpl", "search": search, "optimizer": {"use": "adam", "lr": rate}}
    with pytest.raises(InputError) as raised:
        read_study(config)
    assert len(raised.value.problems) == 3
    assert "Did you mean 'mlp'?" in str(raised.value)
