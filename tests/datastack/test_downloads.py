"""Downloads from a site on loopback that cuts, throttles and compresses its replies."""

import gzip
import hashlib
import random
import time
import zlib
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from datastack import DatastackError, MemoryStorage, Resource, Retriever
from support.flaky import Reply, pauses, serve  # noqa: F401
from support.minio import free_address

# ruff: noqa: F811

BODY = random.Random(0).randbytes(10_000)
DATE = "Wed, 21 Oct 2015 07:28:00 GMT"


def sha(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch, pauses):
    """Serves `body` in ranges. A fault is a reply to send, a number of bytes to cut after, or a function to call."""
    monkeypatch.delenv("DATASTACK_OFFLINE", raising=False)
    monkeypatch.delenv("DATASTACK_MIRROR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    site = SimpleNamespace(body=BODY, headers={}, faults=[], starts=[], ranges=True, checks_version=True)

    def answer(request):
        start = int(request.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        site.starts.append(start)
        fault = site.faults.pop(0) if site.faults else None
        fault = fault() if callable(fault) else fault
        if isinstance(fault, Reply):
            return fault
        is_outdated = site.checks_version and request.headers["If-Range"] not in (None, *site.headers.values())
        if not start or not site.ranges or is_outdated:
            return Reply(200, site.headers, site.body, fault)
        if start >= len(site.body):
            return Reply(416, {})
        span = {"Content-Range": f"bytes {start}-{len(site.body) - 1}/{len(site.body)}"}
        return Reply(206, site.headers | span, site.body[start:], fault)

    with serve(answer) as address:
        site.url = f"http://{address}/file"
        yield site


def fetch(*urls, checksum=None, name="file"):
    with Retriever("toy", MemoryStorage()).open(Resource(name, urls, checksum)) as stream:
        return stream.read()


@pytest.mark.parametrize(
    ("headers", "checksum"), [({"ETag": '"1"'}, None), ({"Last-Modified": DATE}, None), ({}, sha(BODY))]
)
def test_a_download_resumes_for_as_long_as_it_advances(site, monkeypatch, headers, checksum):
    monkeypatch.setenv("DATASTACK_RETRY_SECONDS", "0.01")
    site.headers, site.faults = headers, [1000] * 10
    assert fetch(site.url, checksum=checksum) == BODY
    assert site.starts == list(range(0, 10_000, 1000))


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"1"', "Last-Modified": DATE}])
def test_it_starts_over_where_a_change_would_go_unnoticed(site, headers):
    site.headers, site.faults = headers, [1000]
    assert fetch(site.url) == BODY
    assert site.starts == [0, 0]


def test_it_starts_over_where_the_server_has_no_ranges(site):
    site.ranges, site.faults = False, [1000, 500]
    assert fetch(site.url, checksum=sha(BODY)) == BODY
    assert len(site.starts) == 3


@pytest.mark.parametrize("checks_version", [True, False])
@pytest.mark.parametrize("new_body", [BODY[::-1], b"short"], ids=["same size", "shorter"])
def test_two_versions_are_never_joined(site, checks_version, new_body):
    def change():
        site.body, site.headers = new_body, {"ETag": '"2"'}

    site.headers, site.checks_version, site.faults = {"ETag": '"1"'}, checks_version, [1000, change]
    assert fetch(site.url) == new_body


@pytest.mark.parametrize(("first", "last"), [(500, 9999), (1000, 1999)])
def test_another_range_than_was_asked_for_gives_no_wrong_file(site, first, last):
    site.headers = {"ETag": '"1"'}
    site.faults = [1000, Reply(206, {"Content-Range": f"bytes {first}-{last}/10000"}, BODY[first : last + 1])]
    assert fetch(site.url) == BODY


@pytest.mark.parametrize("ending", [DatastackError, KeyboardInterrupt])
def test_the_next_run_resumes_a_download_that_failed_or_was_stopped(site, tmp_path, monkeypatch, ending):
    def interrupt(seconds):
        raise KeyboardInterrupt

    site.faults = [4000, Reply(404, {})] if ending is DatastackError else [4000]
    with monkeypatch.context() as patch, pytest.raises(ending):
        if ending is KeyboardInterrupt:
            patch.setattr("datastack.retries.time.sleep", interrupt)
        fetch(site.url, checksum=sha(BODY))
    site.starts.clear()
    assert fetch(site.url, checksum=sha(BODY)) == BODY
    assert site.starts == [4000]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_wrong_beginning_is_replaced(site):
    site.faults = [Reply(200, {}, BODY[::-1], cut_after=4000)]
    assert fetch(site.url, checksum=sha(BODY)) == BODY
    assert site.starts == [0, 4000, 0]


@pytest.mark.parametrize("checksum", [None, sha(BODY)])
@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("gzip", gzip.compress),
        ("X-Gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
        ("deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
        ("identity", bytes),
    ],
)
def test_content_encoding_is_decoded_also_after_a_cut(site, encoding, encode, checksum):
    site.body, site.headers, site.faults = encode(BODY), {"Content-Encoding": encoding, "ETag": '"1"'}, [1000]
    assert fetch(site.url, checksum=checksum) == BODY
    assert site.starts == [0, 1000]


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("packed_again", [True, False])
def test_a_gz_file_stays_packed(site, has_checksum, packed_again):
    official = gzip.compress(BODY)
    site.body, site.headers = gzip.compress(official) if packed_again else official, {"Content-Encoding": "gzip"}
    assert fetch(site.url, checksum=sha(official) if has_checksum else None, name="file.gz") == official


@pytest.mark.parametrize(
    ("encoding", "body", "message"),
    [
        ("br", b"anything", "content encoding 'br'"),
        ("gzip", gzip.compress(BODY)[:-20], "not the complete gzip"),
        ("deflate", zlib.compress(BODY)[:-20], "not the complete deflate"),
        ("gzip", gzip.compress(bytes(30_000)), "more than 20,000 bytes"),
        ("gzip," * 5, b"", "more than 4"),
    ],
    ids=["unknown", "cut gzip", "cut deflate", "too large", "too many"],
)
def test_a_reply_that_cannot_be_decoded_is_refused(site, monkeypatch, encoding, body, message):
    monkeypatch.setattr("datastack.content_encoding.MAX_BYTES", 20_000)
    site.body, site.headers = body, {"Content-Encoding": encoding}
    with pytest.raises(DatastackError, match=message):
        fetch(site.url)


def test_retry_after_is_obeyed_as_seconds_or_as_a_date(site, pauses):
    asked = ["17", formatdate(time.time() + 100, usegmt=True), DATE, "soon", "-1"]
    site.faults = [Reply(429, {"Retry-After": value}) for value in asked]
    assert fetch(site.url) == BODY
    assert pauses[:2] == [17, pytest.approx(100, abs=10)] and max(pauses[2:]) < 2


def test_a_wait_past_the_limit_is_refused_at_once(site, pauses):
    site.faults = [Reply(503, {"Retry-After": 3600})]
    with pytest.raises(DatastackError, match="wait of 3600 s, past the limit of 300 s"):
        fetch(site.url)
    assert pauses == []


def test_a_site_that_is_away_for_a_minute_is_waited_for(site, pauses):
    site.faults = [1000] + [Reply(502, {})] * 30
    assert fetch(site.url, checksum=sha(BODY)) == BODY
    assert sum(pauses) > 60 and site.starts[-1] == 1000


def test_a_dead_or_busy_url_soon_gives_way_to_the_next(site, pauses):
    with serve(lambda request: Reply(503, {})) as busy:
        assert fetch("htp://mistyped", f"http://{free_address()}/file", f"http://{busy}/file", site.url) == BODY
    assert sum(pauses) == pytest.approx(2 * 4)
