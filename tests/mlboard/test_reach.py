"""Reaching a board: through a TLS proxy, from Firefox, after a stop, and after its run has ended."""

import itertools
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import orjson
import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosedError
from websockets.frames import Close
from websockets.sync.client import connect

import mlgym
from mlgym.core.errors import InputError
from mlgym.execution.journal import Journal
from mlgym.remote.links import TOKEN_VARIABLE, describe_outage
from mlgym.remote.push import push, pushing
from mlgym.runs.discovery import run_folders
from mlgym.runs.log import EventLog
from support.board import Server, contents, lines, sweep, until, write_with_files
from support.minio import free_address
from support.outside import require
from support.pages import column
from support.runs import invoke, small

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen ADDRESS ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /board/ {
      proxy_pass BOARD/;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $http_connection;
      proxy_set_header X-Forwarded-Proto $scheme;
      client_max_body_size 0;
    }
  }
}
"""
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -keyout key.pem -out cert.pem "
    "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
)


def is_open(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0


@contextmanager
def listening(command, address, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            until(lambda: is_open(address) or process.poll() is not None)
            yield
        finally:
            process.terminate()


def test_the_token_websockets_and_a_push_pass_through_a_tls_proxy(page, tmp_path, monkeypatch):
    nginx, address = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), free_address()
    require(nginx, "nginx is not installed")
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    url, log = f"https://{address}/board", sweep()
    with Server(tmp_path / "board", token="s3cret") as server:
        (tmp_path / "nginx.conf").write_text(NGINX.replace("ADDRESS", address).replace("BOARD", server.url))
        with listening([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], address):
            page.goto(f"{url}/")
            page.get_by_label("Token").fill("s3cret")
            page.keyboard.press("Enter")
            expect(page.get_by_text("No runs yet.")).to_be_visible()
            assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
            write_with_files(log, tmp_path / "far")
            with pytest.raises(InputError, match="token is wrong, or has changed"):
                push(tmp_path / "far", f"{url}/?token=old")
            assert push(tmp_path / "far", f"{url}/?token=s3cret").startswith(url)
            page.get_by_role("link", name="far").click()  # only the websocket can have told of it
            expect(column(page, "rank")).to_have_count(6)
    assert contents(server.root / "far-sweep") == contents(tmp_path / "far")


def test_firefox_draws_the_analysis_and_follows_the_run(server, name, tmp_path):
    firefox, address = shutil.which("firefox-esr") or shutil.which("firefox"), free_address()
    require(firefox, "firefox is not installed")
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')  # it would call its maker's services
    command = [firefox, "--headless", "--profile", tmp_path, "--remote-debugging-port", address.partition(":")[2]]
    events, numbers = lines(sweep(name).events), itertools.count()

    def call(method, **params):
        """WebDriver BiDi, since Playwright drives only its own build of Firefox."""
        driver.send(orjson.dumps({"id": next(numbers), "method": method, "params": params}).decode())
        return orjson.loads(driver.recv(90))["result"]

    def value(expression):
        answer = call("script.evaluate", expression=expression, target={"context": tab}, awaitPromise=False)
        return answer["result"].get("value")

    options = {"env": os.environ | {"HOME": str(tmp_path)}, "stderr": subprocess.DEVNULL}
    with (
        listening(command, address, **options),
        EventLog(server.root / name) as writer,
        connect(f"ws://{address}/session", open_timeout=90) as driver,
    ):
        call("session.new", capabilities={})
        tab = call("browsingContext.getTree")["contexts"][0]["context"]
        writer.extend(events[:6])
        call("browsingContext.navigate", context=tab, url=server.board.link(name), wait="complete")
        until(lambda: value("!!document.querySelector('canvas')"))
        assert re.search("Leading so far.*0.9167", value("document.body.textContent"))
        writer.extend(events[6:])
        until(lambda: re.search("Winner.*0.9375", value("document.body.textContent")))
        assert value("document.querySelector('.parallel .marked').getTotalLength()") > 100


def test_the_printed_resume_sends_the_rest_without_showing_the_token(tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    record = Journal.record

    def interrupting(self, *events):
        record(self, *events)
        if any(event["type"] == "start" for event in events):
            signal.raise_signal(signal.SIGINT)

    with Server(tmp_path / "board", token="s3cret") as server:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
            patch.setattr(Journal, "record", interrupting)
            mlgym.run(small(tmp_path), tmp_path / "out", workers=0, quiet=True, log_to=[f"{server.url}/?token=s3cret"])
        assert server.get("", token="s3cret")[0]["status"] == "interrupted"
        assert "s3cret" not in str(stop.value)
        invoke(*shlex.split(str(stop.value).partition("To go on: mlgym ")[2]))
        assert server.get("", token="s3cret")[0]["status"] == "done"
        with pytest.raises(InputError, match="needs its token"):  # it was kept no longer than needed
            push(tmp_path / "out", server.url)


def test_each_stopped_run_keeps_its_links_token_until_the_board_has_its_end(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv(TOKEN_VARIABLE, "that of another board")
    logs, kept = {name: sweep(name, finish=False) for name in ("first", "second")}, tmp_path / "mlgym" / "tokens"
    with Server(tmp_path / "board", token="s3cret") as server:
        for name, log in logs.items():
            log.end("interrupted")
            with pushing(log.write(tmp_path / name), [f"{server.url}/?token=s3cret"], print):
                pass
        assert [path.stat().st_mode & 0o777 for path in (kept, *kept.iterdir())] == [0o700, 0o600, 0o600]
        for name, log in logs.items():
            log.end()
            log.add("clean", superseded=[], checkpoints=[], weights={})
            push(log.write(tmp_path / name), server.url)
        assert [run["status"] for run in server.get("", token="s3cret")] == ["done", "done"]
    assert not any(kept.iterdir())


def test_a_run_that_ends_waits_for_a_board_that_refuses_connections(tmp_path):
    server, messages = Server(tmp_path / "board"), []
    server.port = int(free_address().partition(":")[2])
    late = threading.Timer(0.5, server.start)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlgym.remote.push.FLUSH_SECONDS", 60)  # a busy machine may take long to start the board
        with pushing(sweep().write(tmp_path / "run"), [f"http://127.0.0.1:{server.port}"], messages.append):
            late.start()
    late.join()
    server.kill()
    assert contents(server.root / "run-sweep") == contents(tmp_path / "run")
    assert not any("mlgym push" in message for message in messages)
    assert describe_outage(ConnectionClosedError(Close(1012, ""), None)) == "the connection was lost"


def test_the_board_of_a_run_without_a_terminal_stays_for_its_page(page, tmp_path):
    code = (
        "import pathlib, sys\n"
        "from mlgym.remote.launch import start_board\n"
        "with start_board(pathlib.Path(sys.argv[1]), stays_for_pages=True) as link: input(link + '\\n')"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    events = lines(sweep().events)
    with (
        EventLog(tmp_path) as writer,
        subprocess.Popen([sys.executable, "-c", code, tmp_path], text=True, **pipes) as run,
    ):
        writer.extend(events[:-1])
        page.goto(link := run.stdout.readline())
        expect(page.locator(".top .status")).to_have_text("running")
        run.communicate("\n", timeout=60)
        writer.extend(events[-1:])
    expect(page.locator(".top .status")).to_have_text("done")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.close()
    until(lambda: not is_open(link.split("/")[2]))


def test_a_run_around_or_within_another_hides_none(tmp_path):
    folders = [tmp_path, tmp_path / "logs", tmp_path / "sweep", tmp_path / "sweep" / "v2"]
    for folder in folders:
        write_with_files(sweep(), folder)
    assert list(run_folders(tmp_path)) == folders
