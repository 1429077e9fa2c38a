import socket
import subprocess
import sys

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mlboard.guard import MAX_BODY, Access
from mlgym.core.errors import InputError
from mlgym.remote.files import file_path
from mlgym.remote.push import push
from support.board import Server, sweep, write_with_files


def upgrade(server, host, origin=None):
    """The status and text of the answer to a websocket's opening request."""
    link = socket.create_connection(("127.0.0.1", server.port))
    try:
        with connect(f"ws://{host}/api/watch", sock=link, origin=origin) as watch:
            return 101, watch.recv(30)
    except InvalidStatus as error:
        return error.response.status_code, error.response.body.decode()


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), "--allow-host", "Board.test", token="s3cret") as running:
        yield running


def test_f26_foreign_hosts_and_origins_are_refused_naming_the_setting(server):
    address = f"127.0.0.1:{server.port}"
    assert f"http://{address}/\n" in server.banner
    for host, origin in [
        ("other.test", None),
        (address, "http://other.test"),
        (address, "http://127.0.0.1:1"),
        (address, "null"),
    ]:
        answer = server.http.get("/api/runs", headers={"Host": host} | ({"Origin": origin} if origin else {}))
        for status, text in [(answer.status_code, answer.text), upgrade(server, host, origin)]:
            assert status == 403
            assert "--allow-host" in text
    assert upgrade(server, f"localhost:{server.port}", f"http://localhost:{server.port}")[0] == 101


def test_f26_a_permitted_host_is_accepted_with_a_port(guarded):
    headers = {"Host": "board.test:8443", "Origin": "https://board.test:8443", "Authorization": "Bearer s3cret"}
    assert guarded.http.get("/api/runs", headers=headers).json() is not None
    assert not Access(frozenset(["board.test:1"])).permits("board.test:2")


def test_a_token_guards_requests_websockets_and_pushes(guarded, tmp_path, monkeypatch):
    assert "s3cret" not in guarded.banner
    assert guarded.http.get("/api/runs", params={"token": "wröng"}).status_code == 401
    assert upgrade(guarded, "localhost")[0] == 401
    write_with_files(sweep(), tmp_path)
    with pytest.raises(InputError, match="MLBOARD_TOKEN") as refusal:
        push(tmp_path, f"{guarded.url}/?token=mistaken")
    assert "mistaken" not in str(refusal.value)
    assert "s3cret" not in push(tmp_path, f"{guarded.url}/?token=s3cret")
    monkeypatch.setenv("MLBOARD_TOKEN", "s3cret")
    assert push(tmp_path, guarded.url)


def test_the_token_moves_from_the_link_to_a_cookie(guarded):
    answer = guarded.http.get("/", params={"run": "a", "token": "s3cret"})
    assert answer.headers["location"] == "./?run=a"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert guarded.http.get("/api/runs").status_code == 200
    guarded.http.cookies.clear()


def test_beyond_loopback_a_token_is_made_up(tmp_path):
    with Server(tmp_path, "--host", "0.0.0.0") as open_to_all:
        token = open_to_all.banner.partition("?token=")[2].strip()
        assert len(token) >= 32
        assert open_to_all.http.get("/api/runs").status_code == 401
        assert open_to_all.get("", token=token) == []


@pytest.mark.parametrize(
    "key",
    ["../x", "/x", "events.jsonl", "weights/../../x.safetensors", "code/0/../../../x", "code/0/a\0", "weights/a.pkl"],
)
def test_keys_that_lead_elsewhere_are_refused(tmp_path, key):
    with pytest.raises(InputError):
        file_path(tmp_path, key)


def test_nothing_outside_the_served_folder_is_read(server, name, tmp_path):
    log = sweep(name)
    write_with_files(log, tmp_path / name)
    log.events[0]["storage"] = tmp_path.as_uri()
    folder = log.write(server.root / name)
    assert server.http.get(f"/api/runs/{name}/jobs/c0-f0-s0/predictions").status_code == 404
    for kind in ("weights", "predictions"):
        (folder / kind).symlink_to(tmp_path / name / kind)
    (server.root / f"{name}-link").symlink_to(tmp_path / name)
    assert server.get(f"/{name}/files") == []
    for path in ("/files/weights/1.safetensors", "/jobs/c0-f0-s0/predictions", "-link/log"):
        assert server.http.get(f"/api/runs/{name}{path}").status_code in (400, 404)


def test_an_oversized_request_is_refused_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(
            f"POST /api/runs/a/curves HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY + 1}\r\n\r\n".encode()
        )
        assert b" 413 " in link.recv(1000)


def test_mistakes_on_the_command_line_get_a_plain_message(server, tmp_path):
    for arguments, cause in [([tmp_path / "none"], "not a folder"), ([tmp_path, "--port", str(server.port)], "in use")]:
        done = subprocess.run([sys.executable, "-m", "mlboard", *arguments], capture_output=True, text=True)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
