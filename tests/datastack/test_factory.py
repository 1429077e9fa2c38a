import gzip
import hashlib
import io
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import datastack as ds
from datastack import ArrayDataset, DatasetFactory, DatastackError, Prepared, Resource

CSV = b"1,2,0\n3,4,1\n" * 500
SHA = "sha256:" + hashlib.sha256(CSV).hexdigest()


def prepare(files):
    (file,) = files.values()
    table = np.loadtxt(ds.decompressed(file), delimiter=",")
    return Prepared({"train": ArrayDataset(table[:, :-1], table[:, -1])}, {"columns": ["a", "b"]})


def first_row(resource, storage, version=1, preprocess=prepare):
    return DatasetFactory("toy", [resource], preprocess, version).load(storage).parts["train"].x[0].tolist()


def tar(members, mode="w:gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """The second of two mirrors. Downloads are allowed, as all URLs here are the test's own."""
    monkeypatch.setenv("DATASTACK_MIRROR", os.pathsep.join([str(tmp_path / "first"), str(tmp_path / "second")]))
    monkeypatch.delenv("DATASTACK_OFFLINE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "second" / "toy").mkdir(parents=True)
    return folder


@pytest.fixture
def storage(tmp_path):
    return ds.open_storage(tmp_path / "storage")


@pytest.fixture
def site():
    """Serves `body`, after working through the faults in `faults`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            fault = server.faults.pop(0) if server.faults else None
            if server.barrier and server.requests <= 2:
                server.barrier.wait(30)
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()
            self.wfile.write({"cut": server.body[:100], "wrong": server.body[::-1]}.get(fault, server.body))

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.requests, server.barrier = CSV, [], 0, None
        server.url = f"http://127.0.0.1:{server.server_port}/toy.csv"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("checksum", [SHA, None])
def test_downloads_once_and_prepares_once(site, storage, checksum):
    calls = []
    factory = DatasetFactory(
        "toy", [Resource("toy.csv", (site.url,), checksum)], lambda f: calls.append(1) or prepare(f), 1
    )
    first, second = factory.load(storage), factory.load(storage)
    assert first.parts["train"].fingerprint() == second.parts["train"].fingerprint()
    assert second.info == {"columns": ["a", "b"]}
    assert (site.requests, len(calls)) == (1, 1)
    replace(factory, version=2).load(storage)
    assert (site.requests, len(calls)) == (1, 2)
    assert all(key.startswith("datasets/toy/") for key in storage.list())


@pytest.mark.parametrize(("faults", "checksum"), [(["cut", "wrong"], SHA), (["cut", 503], None), ([404], SHA)])
def test_retries_and_moves_on_to_the_next_url(site, storage, faults, checksum):
    site.faults += faults
    assert first_row(Resource("toy.csv", (site.url, site.url), checksum), storage) == [1, 2]
    assert site.requests == len(faults) + 1


def test_f28_a_failed_download_stores_nothing_and_says_what_to_put_where(site, storage, tmp_path):
    site.faults += ["wrong"] * 3
    resource = Resource("toy.csv", (site.url.replace("//", "//me:hunter2@") + "?token=hunter2",), SHA)
    with pytest.raises(DatastackError, match=f"toy.csv.*checksum.*from {site.url}.* in {tmp_path}/first/toy") as caught:
        first_row(resource, storage)
    assert "hunter2" not in str(caught.value)
    assert storage.list() == []
    assert first_row(resource, storage) == [1, 2]


def test_f28_two_processes_fetch_at_once_and_one_response_is_cut(site, storage):
    site.faults, site.barrier = ["cut"], threading.Barrier(2)
    script = f"""
import numpy as np, datastack as ds
def prepare(files):
    table = np.loadtxt(files["toy.csv"], delimiter=",")
    return ds.Prepared({{"train": ds.ArrayDataset(table[:, :-1], table[:, -1])}})
factory = ds.DatasetFactory("toy", [ds.Resource("toy.csv", ({site.url!r},), {SHA!r})], prepare, 1)
print(factory.load(ds.open_storage({storage.url!r})).parts["train"].x.sum())"""
    processes = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    assert [process.communicate()[0].strip() for process in processes] == [b"5000.0"] * 2
    assert site.requests == 3
    assert sum(path.is_file() for path in storage.root.rglob("*")) == 2
    assert first_row(Resource("toy.csv", (), SHA), storage, preprocess=None) == [1, 2]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:2000] + b"\xff" + b[2001:], lambda b: b"junk"]
)
def test_f28_damaged_raw_and_prepared_files_heal(site, storage, damage):
    factory = DatasetFactory("toy", [Resource("toy.csv", (site.url,), SHA)], prepare, 1)
    expected = factory.load(storage).parts["train"].fingerprint()
    for key in storage.list():
        storage.put(key, damage((storage.root / key).read_bytes()))
    for _ in range(2):
        assert factory.load(storage).parts["train"].fingerprint() == expected
    assert site.requests == 2


@pytest.mark.parametrize("from_path", [False, True])
def test_f27_one_changed_cell_is_noticed(mirror, storage, from_path):
    (path := mirror / "toy.csv").write_bytes(CSV)
    resource = Resource.from_path(path) if from_path else Resource("toy.csv")
    assert first_row(resource, storage) == [1, 2]
    before = path.stat()
    path.write_bytes(b"7" + CSV[1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert first_row(resource, storage) == [7, 2]


def test_f27_a_users_transforms_are_never_cached(mirror, storage):
    (mirror / "toy.csv").write_bytes(CSV)

    def scaled(files):
        return Prepared({"train": ds.in_memory(ds.map_samples(prepare(files).parts["train"], lambda x: x * factor))})

    for factor in (2, 3):
        assert first_row(Resource("toy.csv", (), SHA), storage, None, scaled) == [factor, 2 * factor]
    assert storage.list() == []


def test_a_mirror_comes_first_and_is_checked(site, mirror, storage):
    resource = Resource("toy.csv", (site.url,), SHA)
    (mirror / "toy.csv").write_bytes(CSV[:-6])
    with pytest.raises(DatastackError, match=f"{mirror}/toy.csv is damaged"):
        first_row(resource, storage)
    (mirror / "toy.csv").write_bytes(CSV)
    assert first_row(resource, storage) == [1, 2]
    assert site.requests == 0


def test_a_repacked_file_is_accepted_by_its_content(mirror, storage):
    official = gzip.compress(CSV, 9, mtime=0)
    content = ds.content_checksum(io.BytesIO(official), "toy.gz")
    resource = Resource("toy.gz", (), "md5:" + hashlib.md5(official).hexdigest(), content)
    for wrong in (gzip.compress(b"7" + CSV[1:]), official[:-9]):
        (mirror / "toy.gz").write_bytes(wrong)
        with pytest.raises(DatastackError, match="damaged"):
            first_row(resource, storage)
    (mirror / "toy.gz").write_bytes(gzip.compress(CSV, 1))
    assert first_row(resource, storage) == [1, 2]


def test_the_content_of_an_archive_is_its_names_and_files():
    def content(archive):
        return ds.content_checksum(archive, "a.tar.gz")

    expected = content(tar({"a": b"1\n", "b": b"2"}))
    assert content(tar({"./b": b"2", "./a": b"1\r\n"}, "w")) == content(zipped({"b": b"2", "a": b"1\n"})) == expected
    assert expected not in (content(tar({"a": b"2", "b": b"1\n"})), content(tar({"a": b"1\n"})))


def test_a_file_is_taken_from_its_archive_unless_the_mirror_has_it(site, mirror, storage):
    site.body = zipped({"folder/other": b"", "folder/toy.csv": CSV}).getvalue()
    archive = Resource("all.zip", (site.url,), "md5:" + hashlib.md5(site.body).hexdigest())
    assert first_row(Resource("toy.csv", archive=archive), storage) == [1, 2]
    with pytest.raises(DatastackError, match="does not hold the official absent"):
        first_row(Resource("absent", archive=archive), storage)
    (mirror / "toy.csv").write_bytes(b"7" + CSV[1:])
    assert first_row(Resource("toy.csv", archive=archive), storage) == [7, 2]
    assert site.requests == 1


def test_offline_nothing_is_requested(site, storage, monkeypatch):
    monkeypatch.setenv("DATASTACK_OFFLINE", "1")
    monkeypatch.delenv("DATASTACK_MIRROR")
    with pytest.raises(DatastackError, match=r"toy\.csv.*OFFLINE.*DIR/toy, and set DATASTACK_MIRROR=DIR"):
        first_row(Resource("toy.csv", (site.url,), SHA), storage)
    assert site.requests == 0


@pytest.mark.parametrize("pack", [tar, zipped])
def test_archives_unpack_safely(pack):
    for name in ("../out", "/absolute", "a/../../out", "..\\out"):
        with pytest.raises(DatastackError, match="outside"):
            list(ds.unpack(pack({name: b""})))
    for limit in ({"max_bytes": 1500}, {"max_members": 1}):
        with pytest.raises(DatastackError, match="more than"):
            list(ds.unpack(pack({"a": bytes(1000), "b": bytes(1000)}), **limit))
    with pytest.raises(DatastackError, match="not a complete"):
        list(ds.unpack(io.BytesIO(pack({"a": CSV}).getvalue()[:60])))


def test_links_in_archives_are_left_out():
    assert [(name, file.read()) for name, file in ds.unpack(tar({"link": "a", "a": b"x"}))] == [("a", b"x")]


def test_format_1_stays_readable(storage):
    """Laid out by hand, as the first release stores it."""
    entries = {"format": 1, "array/x": [1.5], "text/t": np.frombuffer("äbc".encode(), np.uint8), "ends/t": [1, 1, 3]}
    np.savez(stored := io.BytesIO(), names=["x", "t"], **entries)
    storage.put("old.v1.npz", stored.getvalue())
    assert {name: array.tolist() for name, array in ds.cached(storage, "old", None).items()} == {
        "x": [1.5],
        "t": ["ä", "", "bc"],
    }


def test_f28_no_damaged_byte_of_prepared_data_gives_other_values():
    storage, arrays = ds.MemoryStorage(), {"x": np.arange(5.0), "t": np.array(["a", "bc"], dtype=object)}
    ds.cached(storage, "key", lambda: arrays)
    (key,) = storage.list()
    stored = storage.get(key).read()
    for position, byte in enumerate(stored):
        storage.put(key, stored[:position] + bytes([byte ^ 0x81]) + stored[position + 1 :])
        assert ds.fingerprint(ds.cached(storage, "key", lambda: arrays)) == ds.fingerprint(arrays)


def test_texts_are_stored_exactly_and_objects_never(storage):
    texts = ["", "naïve 🙂", "a\0", "\r\n", "\ud800"]
    ds.cached(storage, "texts", lambda: {"x": np.array(texts, dtype=object)})
    assert ds.cached(storage, "texts", None)["x"].tolist() == texts
    with pytest.raises(DatastackError, match="Only numbers and text"):
        ds.cached(storage, "objects", lambda: {"x": np.array([{}])})


def test_repository(mirror, storage):
    (mirror / "toy.csv").write_bytes(CSV)
    factory = DatasetFactory("toy", [Resource("toy.csv")], prepare)
    repository = ds.Repository(storage, [factory])
    assert len(repository.get("toy", "train")) == 1000
    with pytest.raises(DatastackError, match="Choose from: toy"):
        repository.get("tyo", "train")
    with pytest.raises(DatastackError, match="Choose from: train"):
        repository.get("toy", "test")
    with pytest.raises(DatastackError, match="already"):
        repository.register(replace(factory, version=1))
