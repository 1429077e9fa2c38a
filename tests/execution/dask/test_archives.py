import io
import tarfile

import pytest

from mlgym.execution.dask.archives import extract


def archive(name, kind=tarfile.REGTYPE):
    member, file = tarfile.TarInfo(name), io.BytesIO()
    member.type, member.size, member.linkname = kind, 2 * (kind == tarfile.REGTYPE), "elsewhere"
    with tarfile.open(fileobj=file, mode="w") as packed:
        packed.addfile(member, io.BytesIO(b"hi"))
    return io.BytesIO(file.getvalue())


def test_it_needs_no_extraction_filter(tmp_path, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    extract(archive("a/b.py"), tmp_path)
    assert (tmp_path / "a/b.py").read_bytes() == b"hi"


def test_nothing_leaves_the_folder(tmp_path):
    for file in (archive("../out"), archive(str(tmp_path / "out")), archive("link", tarfile.SYMTYPE)):
        with pytest.raises(tarfile.TarError, match="not a plain file"):
            extract(file, tmp_path / "in")
    assert not list(tmp_path.iterdir())
