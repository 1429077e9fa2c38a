"""A job is reused if, and only if, all that its code reads is as it was."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import mlgym
from support.runs import events, small, train, write_config

IMPORTS = """
import argparse, collections, dataclasses, enum, functools, glob, importlib, json, logging, os, pathlib, threading
import numpy as np, torch, mlgym
from torch import nn
"""
MODEL = """
@mlgym.register("model", "net")
class Net(nn.Module):
    def __init__(self, data, name: str = "scale"):
        super().__init__()
        self.name, self.linear = name, nn.Linear(6, 2)

    def forward(self, x):
        return self.linear(x) * {}
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def cell(monkeypatch):
    """Runs code as a notebook does: in a module without a file."""
    module = ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)

    def run(code):
        exec(textwrap.dedent(code), vars(module))

    run(IMPORTS)
    return run


def retrains(folder, workers=0, **changes):
    results = train(small(folder, **{"model": "net", "epochs": 1} | changes), folder / "run", workers=workers)
    began = results.state.launches[-1]["seq"]
    return any(event["seq"] > began for event in events(results.folder, "start"))


VALUES = {
    "helper": ("K = {k}\ndef helper(): return K", "helper()"),
    "helper's code": ("def helper(): return {k}", "helper()"),
    "default": ("def helper(k={k}): return k", "helper()"),
    "closure": ("helper = (lambda k: lambda: k)({k})", "helper()"),
    "comprehension": ("K = {k}", "sum([K for _ in range(1)])"),
    "dataclass": ("@dataclasses.dataclass\nclass C:\n  k: int\n  j: list = dataclasses.field(default_factory=list)\nc = C({k})", "c.k"),  # noqa: E501
    "dataclass default": ("@dataclasses.dataclass(slots=True)\nclass C:\n  k: int = {k}", "C().k"),
    "inherited attribute": ("class A:\n  k = {k}\nclass B(A): pass", "B.k"),
    "property": ("class C:\n  @property\n  def k(self): return self._k\nc = C(); c._k = {k}", "c.k"),
    "enum": ("class E(enum.Enum):\n  A = {k}", "E.A.value"),
    "named tuple": ("c = collections.namedtuple('C', 'k')({k})", "c.k"),
    "pydantic": ("import pydantic\nclass C(pydantic.BaseModel):\n  k: int = {k}", "C().k"),
    "partial": ("helper = functools.partial(max, {k})", "helper(0)"),
    "decorated": ("@torch.no_grad()\ndef helper(): return {k}", "helper()"),
    "cached": ("K = {k}\n@functools.cache\ndef helper(): return K", "helper()"),
    "middle of a tensor": ("T = torch.ones(5000); T[2500] = {k}", "T.max()"),
    "array in a dict": ("D = dict(a=[np.full(3, {k})], b=set('xyz'))", "int(D.get('a')[0][0])"),
    "frame": ("import pandas; F = pandas.DataFrame(dict(a=[{k}], b=['x']))", "int(F.a[0])"),
    "module": ("M = nn.Linear(1, 1).requires_grad_(False); M.weight.fill_(0); M.bias.fill_({k})", "M(torch.ones(1))"),
    "looked up by name": ("scale_factor = {k}", "globals()[self.name + '_factor']"),
    "keyword": ("def helper(): return dict(k2=2, k3=3).get('k2') * max(1, *dict(k{k}=1).values())", "helper()"),
}  # fmt: skip


@pytest.mark.parametrize("idiom", VALUES)
def test_a_value_that_a_component_reaches_is_part_of_the_job(tmp_path, cell, idiom):
    setup, expression = VALUES[idiom]
    seen = []
    for k in (2, 2, 3, 2):
        cell(setup.format(k=k) + MODEL.format(expression))
        seen.append(retrains(tmp_path))
    assert seen == [True, False, True, False]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def toggle(k):
    write("parts/always", "")
    write("parts/big", "1")
    if k == 2:
        Path("parts/big").unlink()


def default(k):
    if Path("hp").exists():
        write("hp", str(k))


READS = {
    "file": ("json.load(open('hp.json'))", lambda k: write("hp.json", str(k))),
    "beside the plugin": ("int((pathlib.Path(__file__).parent / 'k').read_text())", lambda k: write("k", str(k))),
    "through a library": ("float(np.loadtxt('k' + str(1)))", lambda k: write("k1", str(k))),
    "written once": ("(os.path.exists('hp') or open('hp', 'w').write('2')) * int(open('hp').read())", default),
    "saved as read": ("(lambda k: open('k', 'w').write(k) * int(k))(open('k').read())", lambda k: write("k", str(k))),
    "importlib": ("importlib.import_module('archs.' + 'small').K", lambda k: write("archs/small.py", f"K = {k}")),
    "variable": ("int(os.getenv('SCALE', 2))", lambda k: os.environ.update(SCALE="3") if k == 3 else os.environ.pop("SCALE", 0)),  # noqa: E501
    "existence": ("(2 + pathlib.Path('parts/big').exists())", toggle),
    "listing": ("len(os.listdir('parts'))", toggle),
    "glob": ("len(list(pathlib.Path().glob('parts/*')))", toggle),
    "safetensors": (
        "importlib.import_module('safetensors.torch').load_file(f'{str(1)}.safetensors')['k']",
        lambda k: save_file({"k": torch.tensor(float(k))}, "1.safetensors"),
    ),
    "arrow": ("pq.read_table('k.parquet')['k'][0].as_py()", lambda k: pd.DataFrame({"k": [k]}).to_parquet("k.parquet")),
}  # fmt: skip


@pytest.mark.parametrize("moment", ["import", "forward"])
@pytest.mark.parametrize("idiom", READS)
def test_what_a_plugin_reads_is_part_of_the_job(tmp_path, monkeypatch, idiom, moment):
    monkeypatch.setenv("SCALE", "")
    expression, change = READS[idiom]
    body = f"K = {expression}" + MODEL.format("K") if moment == "import" else MODEL.format(expression)
    write("plug.py", IMPORTS + "import pyarrow.parquet as pq\n" + body)
    seen, losses = [], []
    for k in (2, 2, 3, 2):
        change(k)
        seen.append(retrains(tmp_path, plugins=["plug.py"]))
        losses.append(mlgym.load("run").jobs()["val/loss"][0])
    assert seen == [True, False, True, False]
    assert losses[0] == losses[1] == losses[3] != losses[2]
    change(3)
    with pytest.raises(mlgym.InputError, match="Since this run"):
        mlgym.resume("run", epochs=2, quiet=True)
    train(small(tmp_path, model="net", epochs=1, plugins=["plug.py"]), "other")
    with pytest.raises(mlgym.InputError, match="Since this run"):
        mlgym.load("run").predict(torch.zeros(1, 6).numpy())
    mlgym.resume("run", force=True, quiet=True)
    assert len(mlgym.resume("run", quiet=True).predict(torch.zeros(1, 6).numpy())) == 1
    sys.modules.pop("archs", None)


def test_a_plugin_may_add_to_the_search_path(tmp_path):
    write(
        "plug.py", IMPORTS + "import sys; sys.path.append(os.path.abspath('lib')); import far" + MODEL.format("far.K")
    )
    seen = []
    for k in "223":
        write("lib/far.py", f"K = {k}")
        seen.append(retrains(tmp_path, plugins=["plug.py"]))
    assert seen == [True, False, True]


@pytest.mark.parametrize("place", ["notebook", "plugin"])
def test_a_file_that_only_a_worker_reads_is_part_of_the_job(tmp_path, cell, place):
    late = "(int(open('k').read()) if os.getpid() != COORDINATOR else 1)"
    code = IMPORTS + f"COORDINATOR = {os.getpid()}" + MODEL.format(late)
    write("plug.py", code) if place == "plugin" else cell(code)
    seen = []
    for k in "223":
        write("k", k)
        seen.append(retrains(tmp_path, workers=1, plugins=["plug.py"] if place == "plugin" else []))
    assert seen == [True, False, True]
    assert events(tmp_path / "run", "note")[-1]["text"] == "Earlier jobs are not reused: k has changed or is gone."


BUSY = """
import tempfile, time
CALLS, CACHE, SEEN, LOCK = 0, {}, [], threading.Lock()
STATE = {"scale": 2, "steps": 0}
LOG, HANDLE = logging.getLogger("net"), open("handle.log", "a")

def scale():
    global CALLS
    os.environ.setdefault("BUSY_FLAG", "1")
    with LOCK:
        CALLS += 1
    STATE["steps"] += 1
    SEEN.append(time.time())
    if "k" not in CACHE:
        CACHE["k"] = int(open("k").read())
    LOG.debug("call %d", CALLS)
    print(CALLS, file=HANDLE, flush=True)
    if not os.path.exists("logs"):
        os.mkdir("logs")
    log = pathlib.Path("logs/calls.json")
    log.write_text(json.dumps([*(json.loads(log.read_text()) if log.exists() else []), CALLS]))
    torch.save(CALLS, "last.pt")
    with tempfile.TemporaryDirectory() as folder:
        torch.save(CALLS, folder + "/k")
        torch.load(folder + "/k")
    return CACHE["k"] * STATE["scale"]
"""


@pytest.mark.parametrize("place", ["notebook", "plugin"])
def test_counters_caches_and_logs_do_not_make_a_new_job(tmp_path, monkeypatch, cell, place):
    monkeypatch.setenv("BUSY_FLAG", "")
    monkeypatch.delenv("BUSY_FLAG")
    write("k", "2")
    changes = {"plugins": ["plug.py"]} if place == "plugin" else {}
    if changes:
        write("plug.py", IMPORTS + BUSY + MODEL.format("scale()"))
    else:
        cell(BUSY + MODEL.format("scale()"))
    assert [retrains(tmp_path, **changes) for _ in range(2)] == [True, False]
    results = mlgym.resume("run", epochs=2, quiet=True)
    assert len(results.epochs()) == 2
    assert not retrains(tmp_path, epochs=2, **changes)
    for _ in range(2):
        results.model()(torch.zeros(1, 6))
    write("k", "3")
    assert retrains(tmp_path, epochs=2, **changes)


def test_a_counter_that_only_workers_changed_does_not_stop_calls_by_hand(tmp_path, cell):
    cell("CALLS = []" + MODEL.format("(CALLS.append(1) or 1)"))
    retrains(tmp_path, workers=1)
    for _ in range(2):
        assert mlgym.load("run").model()(torch.zeros(1, 6)).shape == (1, 2)


def test_what_cannot_be_checked_trains_again_but_may_be_resumed(tmp_path, cell):
    cell("import subprocess" + MODEL.format("int(subprocess.check_output(['echo', '2']))"))
    assert [retrains(tmp_path, batch_size=128) for _ in range(2)] == [True, True]
    assert "starts a process" in events(tmp_path / "run", "note")[-1]["text"]
    assert len(mlgym.resume("run", epochs=2, quiet=True).epochs()) == 2


def test_a_run_that_an_empty_file_stopped_goes_on_without_it(tmp_path, cell):
    cell("def check():\n  if os.path.exists('STOP.now'): print('Stopping')\n  return 1" + MODEL.format("check()"))
    write("STOP.now", "")
    retrains(tmp_path)
    Path("STOP.now").unlink()
    assert len(mlgym.resume("run", epochs=2, quiet=True).epochs()) == 2
    assert events(tmp_path / "run", "note")[-1]["text"] == "Going on, although STOP.now has come or gone."


def test_jobs_that_were_forced_on_after_a_change_are_not_reused(tmp_path, cell):
    cell("K = 2" + MODEL.format("K"))
    retrains(tmp_path)
    cell("K = 3")
    mlgym.resume("run", epochs=2, force=True, quiet=True)
    cell("K = 2")
    assert [retrains(tmp_path, epochs=2) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("edit", ["K = 3", "def helper(): return -K", MODEL.format("helper() + 1")])
def test_an_old_run_refuses_a_notebook_that_has_changed(tmp_path, cell, edit):
    original, rows = "K = 2\ndef helper(): return K" + MODEL.format("helper()"), torch.ones(2, 6).numpy()
    cell(original)
    retrains(tmp_path)
    results = mlgym.load("run")
    before = results.predict(rows)
    cell(edit)
    for use in (results.model, lambda: results.predict(rows), lambda: mlgym.resume("run", epochs=2, quiet=True)):
        with pytest.raises(mlgym.InputError, match="has changed, in model/net"):
            use()
    assert "has changed, in model/net" in str(mlgym.verify("run", workers=0, quiet=True))
    cell("unrelated = 1\n\n" + original)
    assert results.predict(rows).equals(before)


def test_a_script_is_the_same_in_each_process_until_a_value_that_it_uses_changes(tmp_path):
    write("settings.py", "SCALE = 1")
    script = f"""
import settings, sys
args = argparse.Namespace(scale=int(sys.argv[1]), label=sys.argv[2])
settings.SCALE = args.scale
NAMES, CALLS = set("abcdefgh"), []
def helper():
    CALLS.append(1)
    return settings.SCALE + ("x" in NAMES) + ("x" in {{"p", "q", "r"}}) + 0 * args.scale
{MODEL.format("helper()")}
config = {small(tmp_path, model="net", epochs=1)!r}
job = mlgym.run(config, "run", workers=int(sys.argv[3]), quiet=True).jobs().iloc[0]
alone = mlgym.run(config, "in_process" + args.label, workers=0, quiet=True).jobs().iloc[0]
print(json.dumps([job["job"], job["val/loss"], alone["val/loss"]]))
"""
    write("train.py", IMPORTS + script)
    outcomes = []
    for seed, (scale, workers) in enumerate(["20", "20", "31"]):
        command, variables = [sys.executable, "train.py", scale, str(seed), workers], {"PYTHONHASHSEED": str(seed)}
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outcomes.append(json.loads(done.stdout))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] != outcomes[2][0]
    assert outcomes[2][1] == pytest.approx(outcomes[2][2])  # the worker has what the script set in `settings`


def test_a_library_is_not_the_users_source_wherever_it_is_installed(tmp_path, monkeypatch):
    write("libs/shiny/__init__.py", "K = 2")
    write("libs/shiny-1.0.dist-info/RECORD", "shiny/__init__.py,sha256=x,5\nshiny-1.0.dist-info/RECORD,,\n")
    write("libs/shiny-1.0.dist-info/METADATA", "Name: shiny\nVersion: 1.0\n")
    write("libs/mine.py", "K = 1")
    monkeypatch.syspath_prepend(tmp_path / "libs")
    write("plug.py", IMPORTS + "import mine, shiny" + MODEL.format("shiny.K"))
    results = train(write_config(tmp_path, small(tmp_path, model="net", plugins=["plug.py"])), "run")
    assert sorted(results.state.launches[0]["code"]["files"]) == ["libs/mine.py", "plug.py"]
    del sys.modules["shiny"]


def test_a_failure_keeps_its_cause(tmp_path, cell):
    cell("""
    @mlgym.register("model", "net")
    def net():
        try:
            {}["width"]
        except KeyError as error:
            raise RuntimeError("The settings are incomplete.") from error
    """)
    (error,) = mlgym.run(small(tmp_path, model="net"), "run", workers=0, quiet=True).failed.values()
    assert "KeyError: 'width'" in error
    assert error.endswith("RuntimeError: The settings are incomplete.")
