"""The object stores on a bad network: a real MinIO server, behind a proxy that spoils chosen requests."""

import pickle
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from datastack import DatastackError, StorageError, open_storage
from support.flaky import Reply, forward, pauses, serve  # noqa: F401
from support.minio import bucket, free_address, minio_server  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.parametrize("scheme", ["s3", "minio"])
VALUE = random.Random(0).randbytes(1 << 20)


def error_reply(status, code, **headers):
    body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()
    return Reply(status, {"Content-Type": "application/xml"} | headers, body)


def cut(request, send):
    """The server acts on the request, but its reply does not arrive whole. No byte of an object gets through."""
    reply = send()
    kept = 0 if "Range" in request.headers else len(reply.body) // 2
    return replace(reply, cut_after=kept) if reply.body else None


FAULTS = {
    "throttled": lambda request, send: error_reply(503, "SlowDown"),
    "too many": lambda request, send: Reply(429, {}),
    "gateway": lambda request, send: Reply(502, {"Content-Type": "text/html"}, b"<html><p>Bad gateway</html>"),
    "hangs up": lambda request, send: None,
    "cut": cut,
}


@pytest.fixture
def proxy(bucket, scheme):
    """Each request takes the next of `faults`, if it passes `spoils`. `storage` goes through the proxy."""
    proxy = SimpleNamespace(faults=[], requests=[], spoils=lambda request: True)

    def answer(request):
        proxy.requests.append(request)
        if proxy.faults and proxy.spoils(request):
            return proxy.faults.pop(0)(request, lambda: forward(request, bucket.server.address))
        return forward(request, bucket.server.address)

    with serve(answer) as address:
        proxy.address = address
        proxy.storage = open_storage(bucket.url(scheme).replace(bucket.server.address, address))
        yield proxy


def read(storage, key):
    with storage.get(key) as stream:
        return stream.read()


@pytest.mark.parametrize("fault", FAULTS)
def test_every_operation_outlasts_a_minute_of_faults(proxy, pauses, fault):
    storage = proxy.storage

    def despite_faults(operation):
        proxy.faults += [FAULTS[fault]] * 30
        pauses.clear()
        result = operation()
        assert not proxy.faults and sum(pauses) > 60
        return result

    assert not storage.has("key")
    despite_faults(lambda: storage.put("key", VALUE))
    assert despite_faults(lambda: storage.has("key"))
    assert despite_faults(lambda: storage.list()) == ["key"]
    with despite_faults(lambda: storage.get("key")) as stream:
        assert despite_faults(stream.read) == VALUE
    despite_faults(lambda: storage.delete("key"))
    assert storage.list() == []


def test_a_read_goes_on_where_it_was_cut_for_as_long_as_it_advances(proxy, pauses, monkeypatch):
    monkeypatch.setenv("DATASTACK_RETRY_SECONDS", "0.01")
    proxy.storage.put("key", VALUE)
    with proxy.storage.get("key") as stream:
        proxy.faults += [lambda request, send: replace(send(), cut_after=200_000)] * 9
        proxy.requests.clear()
        assert stream.read() == VALUE
    starts = [int(request.headers["Range"].removeprefix("bytes=").partition("-")[0]) for request in proxy.requests]
    assert len(starts) > 4 and starts == sorted(set(starts))


def test_a_read_that_is_cut_never_goes_on_in_another_version(proxy, pauses, bucket, scheme):
    def cut_and_replace(request, send):
        reply = replace(send(), cut_after=200_000)
        open_storage(bucket.url(scheme)).put("key", VALUE[::-1])
        return reply

    proxy.storage.put("key", VALUE)
    with proxy.storage.get("key") as stream, pytest.raises(StorageError, match="replaced"):
        proxy.faults.append(cut_and_replace)
        stream.read()


def test_a_server_that_ignores_ranges_gives_no_wrong_bytes(proxy, pauses):
    proxy.storage.put("key", VALUE)
    with proxy.storage.get("key") as stream, pytest.raises(StorageError, match="ignores byte ranges"):
        proxy.faults.append(lambda request, send: Reply(200, {}, VALUE))
        stream.seek(5)
        stream.read()


@pytest.mark.parametrize("fault", ["throttled", "hangs up"])
def test_a_failed_part_is_sent_again_by_itself(proxy, pauses, fault):
    proxy.spoils = lambda request: "partNumber=2" in request.path
    proxy.faults.append(FAULTS[fault])
    proxy.storage.put("key", VALUE * 17)
    assert [sum(f"partNumber={n}" in request.path for request in proxy.requests) for n in (1, 2)] == [1, 2]
    assert read(proxy.storage, "key") == VALUE * 17


@pytest.mark.parametrize("failure", [error_reply(404, "NoSuchUpload"), error_reply(200, "InternalError")])
def test_an_upload_whose_parts_are_not_joined_starts_over_even_from_a_pipe(proxy, pauses, failure):
    blocks = [VALUE] * 17
    pipe = SimpleNamespace(read=lambda size: blocks.pop() if blocks else b"")
    proxy.spoils = lambda request: request.method == "POST" and "uploadId" in request.path
    proxy.faults.append(lambda request, send: failure)
    proxy.storage.put("key", pipe)
    assert not proxy.faults and read(proxy.storage, "key") == VALUE * 17


def test_throttling_is_waited_out_from_the_first_request_and_as_the_server_asks(proxy, pauses, caplog):
    proxy.faults += [lambda request, send: error_reply(503, "SlowDown", **{"Retry-After": 40})] * 2
    assert not proxy.storage.has("key")
    assert pauses == [40, 40]
    assert caplog.text.count("Waiting up to 300 s") == 1


def test_waiting_has_a_limit_and_the_next_call_does_not_wait_again(proxy, pauses, monkeypatch):
    proxy.storage.put("key", b"")
    proxy.faults += [FAULTS["hangs up"]] * 1000
    state = random.getstate()
    for limit in (300, 4):
        pauses.clear()
        with pytest.raises(StorageError, match=r"Cannot read 'key'.*cut off.*tried for"):
            proxy.storage.has("key")
        assert sum(pauses) == pytest.approx(limit)
    assert random.getstate() == state
    monkeypatch.setenv("DATASTACK_RETRY_SECONDS", "long")
    with pytest.raises(DatastackError, match="DATASTACK_RETRY_SECONDS must be a number"):
        proxy.storage.has("key")


def test_a_wrong_address_fails_quickly(bucket, scheme, pauses):
    with pytest.raises(StorageError, match="cannot be reached"):
        open_storage(bucket.url(scheme).replace(bucket.server.address, free_address())).has("key")
    assert sum(pauses) == pytest.approx(4)
    with_tls = bucket.url("s3").replace("http:", "https:") if scheme == "s3" else bucket.url(scheme) + "?secure=true"
    pauses.clear()
    with pytest.raises(StorageError, match="TLS"):
        open_storage(with_tls).has("key")
    assert sum(pauses) == pytest.approx(4)


@pytest.mark.parametrize(
    "variables", [("AWS_ACCESS_KEY_ID", "MINIO_ACCESS_KEY"), ("AWS_SECRET_ACCESS_KEY", "MINIO_SECRET_KEY")]
)
def test_wrong_keys_fail_at_once(bucket, scheme, pauses, monkeypatch, variables):
    for variable in variables:
        monkeypatch.setenv(variable, "mistyped")
    storage = open_storage(bucket.url(scheme))
    for operation in (storage.has, storage.get, storage.list, storage.delete, lambda key: storage.put(key, b"")):
        with pytest.raises(StorageError, match=r"denied.*Check .*SECRET"):
            operation("key")
    assert pauses == []


def test_a_missing_permission_is_named_and_the_keys_are_not_blamed(proxy, pauses):
    """Amazon denies a missing key to an account that may not list the bucket."""
    proxy.spoils = lambda request: request.path.endswith("/absent")
    proxy.faults += [lambda request, send: error_reply(403, "AccessDenied")] * 2
    with pytest.raises(StorageError, match="s3:ListBucket") as caught:
        proxy.storage.has("absent")
    assert "SECRET" not in str(caught.value) and pauses == []


def test_no_optional_checksums_go_to_a_custom_endpoint(proxy, scheme, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{proxy.address}")
    from_environment = open_storage(f"s3://{bucket.name}?region=us-east-1")
    for storage, value in [(proxy.storage, VALUE * 17), (from_environment, b"small")]:
        storage.put("key", value)
        assert read(storage, "key") == value
    headers = {name.lower() for request in proxy.requests for name in request.headers}
    assert not [name for name in headers if "checksum" in name or "trailer" in name]


def test_a_restart_of_the_real_server_is_ridden_out(bucket, scheme):
    storage = open_storage(bucket.url(scheme))
    storage.put("old", VALUE)
    storage.put("doomed", b"")
    with storage.get("old") as stream, ThreadPoolExecutor(5) as pool:
        with bucket.server.stopped():
            reopened = open_storage(bucket.url(scheme, "other"))
            calls = [(stream.read,), (storage.list, "old"), (reopened.has, "old"), (storage.delete, "doomed")]
            futures = [pool.submit(*call) for call in [*calls, (storage.put, "new", VALUE)]]
            time.sleep(0.3)
            assert not any(future.done() for future in futures)
        assert [future.result() for future in futures] == [VALUE, ["old"], False, None, None]
    assert storage.list() == ["new", "old"] and read(storage, "new") == VALUE


def test_a_worker_that_starts_during_an_outage_waits_until_ctrl_c(proxy):
    proxy.storage.put("key", b"")
    proxy.faults += [FAULTS["hangs up"]] * 1000
    script = """
import pickle, signal, sys, datastack.retries
signal.signal(signal.SIGINT, signal.default_int_handler)
datastack.retries.SHORT_LIMIT = 0.1
pickle.load(sys.stdin.buffer).put("key", b"new")"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
        try:
            worker.stdin.write(pickle.dumps(proxy.storage))
            worker.stdin.close()
            assert b"Waiting up to 300 s" in worker.stderr.readline()
            worker.send_signal(signal.SIGINT)
            assert worker.wait(10) == -signal.SIGINT
        finally:
            worker.kill()
