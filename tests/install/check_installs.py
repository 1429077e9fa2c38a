"""Both ways to install, each into a clean environment. It is slow, so pytest runs this file only when it is named."""

import json
import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

from support.outside import ROOT, require

PACKAGES = ("datastack", "mlboard", "mlgym", "mlgym_datasets", "mlgym_extraction", "mlgym_openset")
VARIABLES = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MLBOARD_TOKEN")}


def call(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=VARIABLES, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def wheel(folder):
    """From a copy of the files that git would take, so that no earlier build can stand in."""
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source", cwd=folder)
    shutil.rmtree(folder / "source")
    return next(folder.glob("dist/mlgym-*.whl"))


def repository(folder):
    """The committed HEAD."""
    return f"git+{ROOT.as_uri()}"


@pytest.fixture
def programs(request, tmp_path):
    require(shutil.which("npm"), "npm is not installed")
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    options = ["--no-compile", "--constraint", ROOT / "constraints.txt"]
    call(tmp_path / "venv/bin/pip", "install", *options, request.param(tmp_path), cwd=tmp_path)
    yield tmp_path / "venv/bin"
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize("programs", [wheel, repository], indirect=True)
def test_a_new_user_trains_a_sweep_and_sees_it(programs, tmp_path):
    mlgym, project = programs / "mlgym", tmp_path / "project"
    (packages,) = programs.parent.glob("lib/python*/site-packages")
    assert [name for name in PACKAGES if not (packages / name / "py.typed").is_file()] == []

    call(mlgym, "init", project, cwd=tmp_path)
    call(mlgym, "run", "--config", "config.yaml", cwd=project)
    jobs = json.loads(call(mlgym, "results", "runs/config", "--format", "json", cwd=project))
    assert [job["status"] for job in jobs] == ["done"] * 6
    assert max(job["metrics"]["test/accuracy"] for job in jobs) > 0.9
    assert "model.mlp" in json.loads(call(mlgym, "schema", cwd=project))["definitions"]

    again = [mlgym, "run", "--config", "config.yaml", "--out", "other"]
    assert "pip install distributed" in call(*again, "--cluster", "tcp://127.0.0.1:1", cwd=project, status=2)
    for package, url in {"minio": "minio://127.0.0.1:1/a", "boto3": "s3://a?endpoint=http://127.0.0.1:1"}.items():
        script = f"import datastack; datastack.open_storage({url!r}).list()"
        assert f"pip install {package}" in call(programs / "python", "-c", script, cwd=project, status=1)

    command = [programs / "mlboard", "runs", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, cwd=project, env=VARIABLES, stdout=subprocess.PIPE, text=True) as board:
        try:
            with httpx.Client(base_url=board.stdout.readline().split()[-1], trust_env=False, timeout=60) as http:
                script = re.search(r'<script[^>]* src="([^"]+)"', http.get("/").text)[1]
                assert "javascript" in http.get(script).raise_for_status().headers["content-type"]
                assert [run["name"] for run in http.get("/api/runs").json()] == ["config"]
        finally:
            board.terminate()
