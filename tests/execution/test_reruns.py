"""Running again trains only what is new, and never shows what is stale."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import mlgym
from mlgym.runs.log import EventLog
from support.runs import assert_same_run, events, invoke, small, sweep, train, write_config

PLUGIN = """
import torch
import mlgym

@mlgym.register("model", "own")
def own(data):
    from sizes import WIDTH
    return torch.nn.Sequential(torch.nn.Linear(data.n_features, WIDTH), torch.nn.Linear(WIDTH, 2))
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "own_model.py").write_text(PLUGIN)
    (tmp_path / "sizes.py").write_text("WIDTH = 4\n")
    return write_config(tmp_path, small(tmp_path, plugins=["own_model.py"], model="own", epochs=2))


def trained_last(folder):
    began = events(folder, "launch")[-1]["seq"]
    return {job for event in events(folder, "start") if event["seq"] > began for job in event["jobs"]}


def test_f14_a_new_value_adds_jobs_and_a_changed_one_replaces_them(tmp_path):
    def run(*rates, **changes):
        return train(small(tmp_path, optimizer={"use": "adam", "lr": sweep(*rates)}, **changes), tmp_path / "run")

    first = run(0.1, 0.01)
    wider = run(0.3, 0.1, 0.01)
    assert trained_last(wider.folder) == wider.state.jobs.keys() - first.state.jobs.keys()
    assert len(trained_last(wider.folder)) == 1
    changed = run(0.1, 0.01, batch_size=8)
    assert len(changed.jobs()) == 2
    assert not changed.state.jobs.keys() & wider.state.jobs.keys()
    assert_same_run(first, run(0.1, 0.01))
    assert not trained_last(first.folder)


def test_more_epochs_extend_and_fewer_do_not_borrow_from_later_ones(tmp_path):
    config = small(tmp_path, optimizer={"use": "adam", "lr": 0.001})
    four = train(config, tmp_path / "run")
    assert train(config | {"epochs": 6}, tmp_path / "run").state.jobs.keys() == four.state.jobs.keys()
    assert events(tmp_path / "run", "start")[-1]["epoch"] == 4
    again = train(config, tmp_path / "run")
    assert again.jobs()[["epoch", "val/loss"]].equals(four.jobs()[["epoch", "val/loss"]])


def test_a_job_that_stood_in_for_fewer_epochs_and_was_extended_is_not_reused(tmp_path):
    for epochs in (6, 2):
        train(small(tmp_path, epochs=epochs), tmp_path / "run")
    mlgym.resume(tmp_path / "run", epochs=5, quiet=True)
    assert len(train(small(tmp_path, epochs=2), tmp_path / "run").epochs()) == 2


def test_a_value_that_a_component_reads_from_its_script_is_part_of_the_job(tmp_path):
    def run(width):
        mlgym.register("model", "wide")(lambda: nn.Sequential(nn.Linear(6, width), nn.Linear(width, 2)))
        return train(small(tmp_path, model="wide"), tmp_path / "run")

    assert [run(width).model().model[0].out_features for width in (2, 5)] == [2, 5]


def test_a_module_that_was_edited_after_its_import_is_refused(tmp_path, project, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "own_model", importlib.import_module("own_model"))
    (tmp_path / "own_model.py").write_text(PLUGIN + "# edited")
    with pytest.raises(mlgym.InputError, match="since it was imported"):
        train(small(tmp_path, model="own"), tmp_path / "run")
    monkeypatch.undo()
    del sys.modules["own_model"]


def test_verify_replays_halving_and_extending_rung_by_rung(tmp_path):
    config = small(
        tmp_path, search={"use": "halving", "factor": 2}, optimizer={"use": "sgd", "lr": sweep(1, 0.3, 0.1, 0.03)}
    )
    train(config, tmp_path / "run")
    mlgym.resume(tmp_path / "run", epochs=6, quiet=True)
    for everything in (False, True):
        verdicts = mlgym.verify(tmp_path / "run", everything=everything, workers=0, quiet=True).verdicts
        assert list(verdicts.values()) == ["matches bit for bit"] * (4 if everything else 1)


def test_swept_epochs_are_separate_jobs(tmp_path):
    assert len(train(small(tmp_path, epochs=sweep(1, 3)), tmp_path / "run").epochs()) == 4


@pytest.mark.parametrize(("edit", "named"), [("code", "sizes.py has changed"), ("data", "the data has changed")])
def test_f27_a_change_of_code_or_data_makes_new_jobs_and_stops_a_resume(tmp_path, project, edit, named):
    first = train(project, tmp_path / "run")
    if edit == "code":
        (tmp_path / "sizes.py").write_text("WIDTH = 2 * 2\n")
    else:
        arrays = dict(np.load(tmp_path / "blobs.npz"))
        arrays["x"][0, 0] += 1
        np.savez(tmp_path / "blobs.npz", **arrays)
    refused = invoke("resume", tmp_path / "run", "--epochs", 3)
    assert refused.exit_code == 2
    assert named in refused.stderr
    assert named in str(mlgym.verify(tmp_path / "run", workers=0, quiet=True))
    forced = mlgym.resume(tmp_path / "run", epochs=3, force=True, quiet=True)
    assert forced.state.jobs.keys() == first.state.jobs.keys()
    assert len(forced.epochs()) == 3
    assert not train(project, tmp_path / "run").state.jobs.keys() & first.state.jobs.keys()


def test_an_edit_reaches_the_next_run_in_the_same_process(tmp_path, project):
    assert train(project, tmp_path / "run").model().model[0].out_features == 4
    (tmp_path / "sizes.py").write_text("WIDTH = 5\n")
    assert train(project, tmp_path / "run").model().model[0].out_features == 5


def test_a_plugin_in_a_package_and_the_weights_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets" / "__init__.py").touch()
    (tmp_path / "nets" / "sizes.py").write_text("WIDTH = 4\n")
    (tmp_path / "nets" / "own.py").write_text(
        PLUGIN.replace("from sizes", "from .sizes").replace("(data)", "(data, start: str)")
    )
    config = small(tmp_path, plugins="nets/own.py", model={"use": "own", "start": "start.pt"}, epochs=1)
    jobs = set()
    for content in "ab":
        (tmp_path / "start.pt").write_text(content)
        jobs |= train(config, tmp_path / "run", workers=int(content == "a")).state.jobs.keys()
    assert len(jobs) == 2
    shutil.rmtree(tmp_path / "nets")
    assert mlgym.load(tmp_path / "run", trust_code=True).model().model[0].out_features == 4


def test_the_content_of_a_folder_in_a_setting_is_part_of_the_job(tmp_path):
    @mlgym.register("model", "pretrained")
    def pretrained(data, source: "Path", unused: "OnlyForTypeCheckers" = None):  # noqa: F821
        assert source.is_dir()
        return torch.nn.Linear(data.n_features, 2)

    (tmp_path / "saved/part").mkdir(parents=True)
    config, jobs = small(tmp_path, model={"use": "pretrained", "source": str(tmp_path / "saved")}, epochs=1), []
    for content in "aab":
        (tmp_path / "saved/part/weights").write_text(content)
        jobs += train(config, tmp_path / "saved/run").state.jobs
    assert jobs[0] == jobs[1] != jobs[2]
    (tmp_path / "saved/vocabulary").touch()
    with pytest.raises(mlgym.InputError, match=r"the folder .*saved> has changed"):
        mlgym.resume(tmp_path / "saved/run", epochs=2, workers=0)


def test_a_folder_has_one_writer(tmp_path):
    with EventLog(tmp_path / "run"), pytest.raises(mlgym.InputError, match="Another process"):
        train(small(tmp_path), tmp_path / "run")


def test_provenance_has_the_commit_and_the_diff_of_imported_files_alone(tmp_path, project):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip()

    (tmp_path / "private.py").write_text("KEY = 1\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    (tmp_path / "private.py").write_text("KEY = 'hunter2'\n")
    (tmp_path / "sizes.py").write_text("WIDTH = 7\n")
    results = train(project, tmp_path / "run")
    provenance = results.state.launches[0]["provenance"]
    assert provenance["git"]["commit"] == git("rev-parse", "HEAD")
    assert "+WIDTH = 7" in provenance["git"]["diff"]
    assert not any(b"hunter2" in path.read_bytes() for path in results.folder.rglob("*") if path.is_file())
    assert provenance["git"]["untracked"] == []
    git("rm", "--cached", "own_model.py")
    git("commit", "-m", "Forget the plugin")
    assert train(project, tmp_path / "run").state.launches[-1]["provenance"]["git"]["untracked"] == ["own_model.py"]
    assert provenance["packages"]["numpy"] == np.__version__
    assert provenance["hardware"]["cores"] >= 1
    assert sorted(path.name for path in results.folder.glob("code/*/*")) == ["own_model.py", "sizes.py"]
