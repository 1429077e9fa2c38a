"""What a change must not train again, and what it must. A fresh run of the changed config is the reference."""

import shutil

import pytest

import mlgym
from mlgym.config.user_code.used_source import UsedSource
from mlgym.core.problems import ConfigError
from support.runs import events, small, sweep, train, write_config

PLUGIN = """
import torch
import mlgym

SCALE = 1.0

@mlgym.register("model", "first")
class First(torch.nn.Linear):
    def __init__(self):
        super().__init__(6, 2)

    def forward(self, x):
        return {"logits": super().forward(x) * SCALE, "size": x.abs().sum(1) + torch.rand(len(x))}

@mlgym.register("model", "second")
class Second(First):
    def forward(self, x):
        return super().forward(x * 2)

@mlgym.register("metric", "size", higher_is_better=False)
def size(predictions, targets):
    return predictions["size"].mean() * 1
"""


def starts(folder):
    return [job for event in events(folder, "start") for job in event["jobs"]]


def assert_as_fresh(results, config, folder):
    fresh = train(config, folder)
    assert list(results.state.jobs) == list(fresh.state.jobs)
    for name, job in fresh.state.jobs.items():
        assert mlgym.load(results.folder).state.jobs[name].result.metrics == pytest.approx(job.result.metrics, rel=1e-5)
    shutil.rmtree(folder)


def test_metrics_are_added_changed_and_removed_without_training(tmp_path):
    run, model = tmp_path / "run", sweep({"use": "mlp", "hidden": [4]}, "ridge")
    config = small(tmp_path, epochs=2, model=model, metrics=["auroc", "f1"], select="val/auroc", ensemble="greedy")
    config |= {"validation": {"use": "nested_cv", "outer_folds": 2}}
    trained = {job.id for job in train(config, run).state.jobs.values() if not job.members}
    before = len([job for job in starts(run) if job in trained])
    for metrics in (["auroc", "f1", "log_loss", "accuracy"], ["auroc", {"use": "f1", "average": "macro"}]):
        results = train(config | {"metrics": metrics}, run)
        assert_as_fresh(results, config | {"metrics": metrics}, tmp_path / "fresh")
    assert len([job for job in starts(run) if job in trained]) == before
    assert "val/f1" not in results.epochs().query("job in @trained").dropna(axis=1, how="all")
    with pytest.raises(ConfigError, match="r2: This metric is for regression"):
        train(config | {"metrics": ["auroc", "r2"]}, run)


def test_a_metric_that_decides_is_part_of_the_job(tmp_path):
    macro = [{"use": "f1", "average": "macro"}]
    for deciding in ({"select": "val/f1"}, {"early_stopping": {"use": "patience", "epochs": 1, "monitor": "val/f1"}}):
        config = small(tmp_path, epochs=1, metrics=["f1"], **deciding)
        assert train(config, tmp_path / "run").best_job != train(config | {"metrics": macro}, tmp_path / "run").best_job


def test_more_epochs_after_a_change_leave_no_score_of_the_old_metric(tmp_path):
    config = small(tmp_path, epochs=2, metrics=["f1"], optimizer={"use": "adam", "lr": 1e-30}, track=["train"])
    train(config, tmp_path / "run")
    config |= {"epochs": 3, "metrics": [{"use": "f1", "average": "macro"}, "accuracy"]}
    results = train(config, tmp_path / "run")
    assert results.state.jobs[results.best_job].result.epoch < 3
    assert_as_fresh(results, config, tmp_path / "fresh")
    assert mlgym.verify(results.folder, workers=0, quiet=True).matches


def test_only_the_jobs_that_use_edited_code_train_again(tmp_path):
    config = small(tmp_path, epochs=1, plugins=["mine.py"], model=sweep("first", "second"), metrics=[])
    file, run = write_config(tmp_path, config), tmp_path / "run"

    def trained_after(source):
        (tmp_path / "mine.py").write_text(source)
        before = len(starts(run)) if run.exists() else 0
        results = train(file, run)
        return sorted(results.state.configs[results.state.jobs[job].config].algorithm for job in starts(run)[before:])

    assert trained_after(PLUGIN) == ["first", "second"]
    unused = '\nimport math\n@mlgym.register("loss", "new")\ndef new(predictions, batch):\n    return math.pi\n'
    source = f'"""A docstring."""\n# A comment.\n{PLUGIN}{unused}'
    assert trained_after(source) == []
    (tmp_path / "mine.py").write_text(source + "# Another.\n")
    assert len(mlgym.resume(run, workers=0, quiet=True).predict([[0.0] * 6])) == 1
    source = source.replace("x * 2", "x * 3")
    assert trained_after(source) == ["second"]
    source = source.replace("SCALE = 1.0", "SCALE = 2.0")
    assert trained_after(source) == ["first", "second"]

    write_config(tmp_path, config | {"metrics": ["size"]})
    for edited in (source, source.replace("mean() * 1", "mean() * 5")):
        assert trained_after(edited) == []
        assert_as_fresh(mlgym.load(run), file, tmp_path / "fresh")


def test_code_that_reads_its_own_comments_trains_again(tmp_path):
    source = PLUGIN.replace("SCALE = 1.0", "SCALE = float(open(__file__).read().rpartition('#')[2])")
    file = write_config(tmp_path, small(tmp_path, epochs=1, plugins=["mine.py"], model="first"))
    jobs = []
    for scale in (1, 2):
        (tmp_path / "mine.py").write_text(f"{source}# {scale}\n")
        jobs.append(train(file, tmp_path / "run").best_job)
    assert jobs[0] != jobs[1]


USED = 'import mlgym, torch\n@mlgym.register("model", "used")\ndef used(name):\n    return {}\n'
OTHER = '@mlgym.register("model", "other")\ndef other(width=1):\n    return EDIT\n'


@pytest.mark.parametrize(
    ("body", "rest", "counts"),
    [
        ("1", OTHER, False),
        ("getattr(torch.nn, name)().eval()", OTHER, False),
        ("1", "def helper():\n    return EDIT\nLIMIT = [EDIT]", False),
        ("1", "class Net(torch.nn.Module):\n    width = EDIT", False),
        ("other()", OTHER, True),
        ("helpers.chosen()", "", True),
        ("getattr(helpers, name)()", "", True),
        ("vars(h)[name]()", "import helpers as h", True),
        ("globals()[name]()", OTHER, True),
        ("eval(name)", OTHER, True),
        ("torch.load(name, weights_only=False)", "class Teacher(torch.nn.Module):\n    width = EDIT", True),
        ("library.build('mine.other')", OTHER, True),
        ("{'other': name.other()}", OTHER, False),
        ("sys.modules[__name__]", "import sys\n" + OTHER, True),
        ("Base.__subclasses__()", "class Base: pass\nclass Child(Base):\n    width = EDIT", True),
        ("TABLE[name]", "TABLE = {}\nTABLE['a'] = EDIT", True),
        ("TABLE[name]", "TABLE = {}\n@TABLE.setdefault\ndef f():\n    return EDIT", True),
        ("1", "torch.manual_seed(EDIT)", True),
        ("1", "unused = torch.manual_seed(EDIT)", True),
        ("1", "def f(seed=torch.manual_seed(EDIT)): pass", True),
        ("1", "class Net:\n    torch.manual_seed(EDIT)", True),
        ("1", "def f():\n    return EDIT\ntorch.relu = f", True),
        ("1", "class Net(library.Registered):\n    width = EDIT", True),
        ("1", OTHER.replace('"other"', '"other", replace=True'), True),
        ("used.__doc__", "# EDIT", True),
    ],
)
def test_what_counts_of_a_source_file(tmp_path, body, rest, counts):
    digests = []
    for value in "12":
        imports = "import helpers\n" * ("helpers" in body)
        (tmp_path / "mine.py").write_text(imports + USED.format(body) + rest.replace("EDIT", value))
        (tmp_path / "helpers.py").write_text(f"def chosen():\n    return {value}")
        digests.append(UsedSource({file.name: file for file in sorted(tmp_path.glob("*.py"))}).digest(["model/used"]))
    assert (digests[0] != digests[1]) == counts
