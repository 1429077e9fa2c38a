"""One contract for all four storages, the object stores against a real MinIO server."""

import io
import os
import pickle
import random
import subprocess
import sys
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from datastack import MemoryStorage, MissingKey, StorageConnector, StorageError, default_storage, open_storage
from support.minio import bucket, free_address, minio_server  # noqa: F401

# ruff: noqa: F811

remote = pytest.mark.parametrize("scheme", ["s3", "minio"])


@pytest.fixture(params=["file", "memory", "s3", "minio"])
def storage(request, tmp_path):
    if request.param == "file":
        return open_storage(tmp_path / "a root")
    if request.param == "memory":
        return MemoryStorage()
    return open_storage(request.getfixturevalue("bucket").url(request.param))


class Zeros:
    """A stream that cannot seek, and that may break at its end."""

    def __init__(self, size, breaks=False):
        self.left, self.breaks = size, breaks

    def read(self, size=-1):
        if self.breaks and not 0 <= size < self.left:
            raise OSError(5, "Input/output error")
        size = self.left if size < 0 else min(size, self.left)
        self.left -= size
        return bytes(size)


def read(storage, key):
    with storage.get(key) as stream:
        return stream.read()


def test_put_get_has_delete(storage):
    assert isinstance(storage, StorageConnector)
    assert storage.list() == []
    for key, value in [("a/b", b"one"), ("a/b", b"two"), ("empty", b""), ("grüße 100%/KDDTrain+.txt?#", b"\0\xff")]:
        storage.put(key, value)
        assert storage.has(key)
        assert read(storage, key) == value
        assert key in storage.list()
    storage.delete("a/b")
    storage.delete("a/b")
    assert not storage.has("a/b")


def test_a_folder_is_no_key(storage):
    storage.put("a/b", b"x")
    for key in ("a", "a/b/c", "other"):
        assert not storage.has(key)
        with pytest.raises(MissingKey, match=key):
            storage.get(key)
    storage.delete("a")
    assert storage.list() == ["a/b"]


def test_put_takes_the_rest_of_a_stream_and_leaves_it_open(storage):
    stream = io.BytesIO(b"headbody")
    stream.seek(4)
    storage.put("key", stream)
    assert read(storage, "key") == b"body"
    assert not stream.closed


def test_seeks_as_in_a_file(storage):
    value = random.Random(0).randbytes(9 << 20)
    storage.put("key", value)
    reference = io.BytesIO(value)
    with storage.get("key") as stream:
        for offset, whence, size in [(-5, 2, 9), (3, 0, 4), (5 << 20, 1, 99), (-50, 1, -1), (0, 0, 6 << 20), (9, 2, 1)]:
            assert stream.seek(offset, whence) == reference.seek(offset, whence)
            assert stream.read(size) == reference.read(size)
            assert stream.tell() == reference.tell()


def test_list_is_sorted_and_goes_by_text_prefix(storage):
    keys = ["a-c", "a/b/c", "a/bb", "ab", "b"]
    for key in reversed(keys):
        storage.put(key, b"")
    for prefix in ("", "a", "a/", "a/b", "a/b/", "b/", "none/at/all"):
        assert storage.list(prefix) == [key for key in keys if key.startswith(prefix)]


def test_a_failed_write_keeps_the_old_value(storage):
    storage.put("key", b"old")
    with pytest.raises((StorageError, OSError)):
        storage.put("key", Zeros(20 << 20, breaks=True))
    assert read(storage, "key") == b"old"
    assert storage.list() == ["key"]


@pytest.mark.parametrize("key", ["../out", "a/../../out", "/absolute", "", "a//b", "a/", ".", "a\\b", "a\0"])
def test_keys_cannot_leave_the_root(storage, key):
    for call in (storage.get, storage.has, storage.delete, lambda key: storage.put(key, b"x")):
        with pytest.raises(StorageError, match="no storage key"):
            call(key)
    with pytest.raises(StorageError):
        storage.list("../")


def test_reopens_from_its_url_and_from_a_pickle(storage):
    storage.put("key", b"value")
    assert read(open_storage(storage.url), "key") == b"value"
    assert read(pickle.loads(pickle.dumps(storage)), "key") == b"value"


def test_object_stores_list_past_1000_keys_and_only_their_prefix(bucket):
    storage = open_storage(bucket.url("minio"))
    open_storage(bucket.url("minio", "root2")).put("other", b"")
    keys = [f"many/{number:04}" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: storage.put(key, b""), keys))
    assert storage.list() == keys
    assert open_storage(bucket.url("s3")).list() == keys


@remote
def test_large_objects_stream_both_ways(bucket, scheme):
    storage, size = open_storage(bucket.url(scheme)), 160 << 20
    storage.put("warm", b"")
    tracemalloc.start()
    try:
        storage.put("large", Zeros(size))
        assert tracemalloc.get_traced_memory()[1] < size / 2
        with storage.get("large") as stream:
            tracemalloc.reset_peak()
            assert stream.seek(-3, os.SEEK_END) == size - 3
            assert stream.read() == bytes(3)
            stream.seek(size // 2)
            assert stream.read(3) == bytes(3)
        assert tracemalloc.get_traced_memory()[1] < size / 4
    finally:
        tracemalloc.stop()
        storage.delete("large")


@remote
def test_a_reader_never_mixes_two_versions(bucket, scheme):
    storage = open_storage(bucket.url(scheme))
    storage.put("key", b"old")
    with storage.get("key") as stream:
        storage.put("key", b"new")
        with pytest.raises(StorageError, match="replaced"):
            stream.read()


@remote
def test_credentials_stay_out_of_pickles_urls_and_errors(bucket, scheme, monkeypatch):
    storage = open_storage(bucket.url(scheme))
    storage.put("key", b"value")
    pickled = pickle.dumps(storage)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).get('key').read().decode())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled).strip() == b"value"

    wrong = "mistyped" + bucket.server.password
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", wrong)
    monkeypatch.setenv("MINIO_SECRET_KEY", wrong)
    with pytest.raises(StorageError, match=r"denied.*SECRET") as caught:
        open_storage(bucket.url(scheme)).has("key")
    shown = f"{pickled} {storage.url} {storage} {traceback.format_exception(caught.value)}"
    assert bucket.server.password not in shown
    assert bucket.server.user not in shown


@pytest.mark.parametrize(
    "url",
    [
        "minio://me:hunter2@127.0.0.1:9/bucket",
        "minio://me:hunter2/x@127.0.0.1:9/bucket",
        "minio://127.0.0.1:9/bucket?secret_key=hunter2",
        "s3://me:hunter2@bucket",
        "s3://bucket?endpoint=http://me:hunter2%40127.0.0.1:9",
        "ftp://me:hunter2@127.0.0.1",
    ],
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(StorageError) as caught:
        open_storage(url)
    assert "hunter2" not in str(caught.value)


@remote
def test_a_missing_bucket_or_package_is_named(bucket, scheme, monkeypatch):
    with pytest.raises(StorageError, match="no bucket 'absent'"):
        open_storage(bucket.url(scheme).replace(bucket.name, "absent")).put("key", b"")
    package = {"s3": "boto3", "minio": "minio"}[scheme]
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(StorageError, match=f"pip install {package}"):
        open_storage(bucket.url(scheme)).has("key")


@remote
def test_a_server_that_is_down_is_no_missing_key(bucket, scheme, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(StorageError, match="cannot be reached"):
        open_storage(bucket.url(scheme).replace(bucket.server.address, free_address())).has("key")


def test_a_full_disk_names_the_path_and_leaves_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match=f"{tmp_path / 'key'}: No space left"):
        open_storage(tmp_path).put("key", b"x")
    assert list(tmp_path.iterdir()) == []


def test_a_write_that_is_killed_leaves_no_key(tmp_path):
    script = """
import os, sys, datastack
class Dying:
    def read(self, size): os._exit(9)
datastack.open_storage(sys.argv[1]).put("key", Dying())"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert list(tmp_path.iterdir())
    assert open_storage(tmp_path).list() == []


def test_default_storage(tmp_path, monkeypatch):
    monkeypatch.delenv("DATASTACK_STORAGE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert default_storage().url == (tmp_path / "datastack").as_uri()
    monkeypatch.setenv("DATASTACK_STORAGE", "memory://mine")
    assert default_storage().url == "memory://mine"


def test_importing_datastack_loads_nothing_heavy():
    script = "import sys, datastack; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"torch", "mlgym", "pandas", "sklearn", "httpx", "rich", "boto3", "minio"}
