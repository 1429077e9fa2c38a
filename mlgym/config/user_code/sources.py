"""Tells the user's source files from installed ones, and finds all that a file imports."""

import ast
import csv
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_MLGYM_PACKAGES = ("datastack", "mlgym", "mlgym_datasets", "mlgym_openset")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_bytecode(source: Path) -> None:
    """Python matches cached bytecode by size and whole seconds, which would hide a quick edit."""
    with suppress(OSError):
        Path(importlib.util.cache_from_source(str(source))).unlink()


@cache
def is_users(file: str) -> bool:
    """Whether a file is the user's, rather than MLgym's, Python's or an installed package's."""
    path = Path(file).resolve()
    if file.startswith("<frozen") or "site-packages" in path.parts:
        return False
    if any(path.is_relative_to(folder) for folder in _library_folders()):
        return False
    return not any(path.relative_to(folder).as_posix() in _installed_in(folder) for folder in path.parents)


def is_users_module(namespace: Mapping[str, Any]) -> bool:
    """For a module's globals. A notebook's have neither a file nor a spec, and a built-in module's have a spec."""
    if file := namespace.get("__file__"):
        return is_users(file)
    spec = namespace.get("__spec__")
    if spec and spec.submodule_search_locations:  # a package without `__init__.py`
        return is_users(next(iter(spec.submodule_search_locations)))
    package, dot, _ = str(namespace.get("__name__")).partition(".")
    if dot and package in sys.modules:  # native code makes its submodules without a file
        return is_users_module(vars(sys.modules[package]))
    return spec is None and package not in sys.stdlib_module_names


@cache
def _library_folders() -> tuple[Path, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    specs = [importlib.util.find_spec(name) for name in _MLGYM_PACKAGES]
    folders += [folder for spec in specs if spec for folder in spec.submodule_search_locations or []]
    return tuple(Path(folder).resolve() for folder in folders)


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The files that an installer has put in a folder, such as that of `pip install --target`."""
    files: set[str] = set()
    for record in folder.glob("*.dist-info/RECORD"):
        files.update(row[0] for row in csv.reader(record.read_text("utf-8").splitlines()) if row)
    return frozenset(files)


def users_modules() -> dict[str, Path]:
    """The file of each module of the user's that is imported."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    absolute = {name: file for name, file in files.items() if isinstance(file, str) and os.path.isabs(file)}  # noqa: PTH117
    return {name: Path(file).resolve() for name, file in absolute.items() if is_users(file)}


def import_root(path: Path) -> Path:
    """The folder that holds a file's outermost package, or the file itself."""
    return next(folder for folder in path.parents if not (folder / "__init__.py").is_file())


def source_files(roots: Iterable[Path]) -> list[Path]:
    """These files, and those of the user's that they import, directly or not, also inside functions."""
    found = list(dict.fromkeys(roots))
    folders = [import_root(file) for file in found] + [Path(entry or ".") for entry in sys.path]
    folders = [folder for folder in dict.fromkeys(folders) if is_users(str(folder))]
    for file in found:  # grows on the way
        packages = [folder / "__init__.py" for folder in file.parents[: file.parents.index(import_root(file))]]
        for imported in [*packages, *_imports(file, folders)]:
            if imported not in found and is_users(str(imported)):
                found.append(imported)
    return found


def _imports(file: Path, folders: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it reports this
        return
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield from _module_files(alias.name, folders)
        elif isinstance(statement, ast.ImportFrom):
            level = statement.level  # the number of dots in a relative import
            starts = list(file.parents[level - 1 : level]) if level else folders
            for alias in statement.names:
                yield from _module_files(f"{statement.module or ''}.{alias.name}".lstrip("."), starts)


def _module_files(name: str, folders: list[Path]) -> Iterator[Path]:
    """Of a module and its packages, in the first folder that has them."""
    parts = name.split(".")
    for folder in folders:
        if (folder / f"{parts[0]}.py").is_file() or (folder / parts[0]).is_dir():
            for length in range(1, len(parts) + 1):
                module = folder.joinpath(*parts[:length])
                candidates = module.with_suffix(".py"), module / "__init__.py"
                yield from (file.resolve() for file in candidates if file.is_file())
            return
