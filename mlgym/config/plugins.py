"""Imports the user's plugin files, and finds all of the user's source files that a config depends on."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from mlgym.core.errors import InputError
from mlgym.core.problems import Location, refuse
from mlgym.core.registry import forget

_OWN_PACKAGES = ("datastack", "mlgym", "mlgym_datasets", "mlgym_openset")
_loaded: dict[Path, str] = {}  # the plugins and the files that they import, with the hashes of what was run


def load_plugins(base: Path, names: Iterable[str | Path], at: Location) -> None:
    paths = [(base / name).resolve() for name in names]
    if other := next((path for path in paths if path.suffix != ".py" or not path.is_file()), None):
        raise refuse(at, f"The plugin {other} is not a Python file. Name the file that registers the components.")
    # A plugin may import what is beside it, beside its package, or beside the config.
    for folder in [str(base.resolve()), *(str(_import_root(path)) for path in paths)] if paths else ():
        sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    files = {file: file_hash(file) for file in source_files(paths)}
    # In a notebook, an edit to any of the files must reach the next run, and so must another project's files.
    if files and files != _loaded:
        unload_plugins()
        _loaded.update(files)
        for file in files:  # cached bytecode is matched by size and whole seconds, and would hide a quick edit
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
    for path in paths:
        try:
            _import(path)
        except InputError as error:
            raise refuse(at, str(error)) from None
        except Exception as error:
            raise refuse(at, f"The plugin {path.name} does not load.\n{describe_failure(error)}") from None


def unload_plugins() -> None:
    files = set(map(str, _loaded))
    modules = {
        name for name, module in list(sys.modules.items()) if getattr(module, "__dict__", {}).get("__file__") in files
    }
    forget(modules)
    for name in modules - {"__main__"}:
        del sys.modules[name]
    _loaded.clear()
    importlib.invalidate_caches()


def _import_root(path: Path) -> Path:
    return next(folder for folder in path.parents if not (folder / "__init__.py").is_file())


def _import(path: Path) -> None:
    *packages, stem = path.relative_to(_import_root(path)).with_suffix("").parts
    name = ".".join(packages if stem == "__init__" else [*packages, stem])
    if packages:
        importlib.import_module(name)
    if present := sys.modules.get(name):
        if Path(getattr(present, "__file__", None) or "").resolve() == path:
            return
        raise InputError(f"The plugin {path.name} has the name of a module that is already imported. Rename the file.")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _library_folders() -> tuple[Path, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    specs = [importlib.util.find_spec(name) for name in _OWN_PACKAGES]
    folders += [folder for spec in specs if spec for folder in spec.submodule_search_locations or []]
    return tuple(Path(folder).resolve() for folder in folders)


@cache
def is_users(file: str) -> bool:
    """Whether a source file is the user's own, rather than MLgym's, Python's or an installed package's."""
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in _library_folders())
    return not installed and not file.startswith("<frozen")


def source_files(roots: Iterable[Path]) -> list[Path]:
    """These files, and the user's own that they import, directly or not, also inside functions."""
    found = list(dict.fromkeys(roots))
    folders = [_import_root(file) for file in found] + [Path(entry or ".") for entry in sys.path]
    folders = [folder for folder in dict.fromkeys(folders) if is_users(str(folder))]
    for file in found:  # grows on the way
        packages = [folder / "__init__.py" for folder in file.parents[: file.parents.index(_import_root(file))]]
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
            names, starts = [alias.name for alias in statement.names], folders
        elif isinstance(statement, ast.ImportFrom):
            names = [f"{statement.module or ''}.{alias.name}".lstrip(".") for alias in statement.names]
            starts = list(file.parents[statement.level - 1 : statement.level]) if statement.level else folders
        else:
            continue
        for parts in (name.split(".") for name in names):
            start = next((s for s in starts if (s / f"{parts[0]}.py").is_file() or (s / parts[0]).is_dir()), None)
            for length in range(1, len(parts) + 1) if start else ():
                module = start.joinpath(*parts[:length])  # type: ignore[union-attr]
                yield from (p.resolve() for p in (module.with_suffix(".py"), module / "__init__.py") if p.is_file())


def describe_failure(error: BaseException) -> str:
    """An error with the user's own frames only or, when it has none, the innermost ones."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_users(frame.filename)]
    shown = own or ([] if isinstance(error, InputError) else frames[-3:])
    return "".join([*traceback.format_list(shown), *traceback.format_exception_only(error)]).rstrip()
