"""Imports the user's plugin files, and imports them again when they or what they have read have changed."""

import importlib.util
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from mlgym.config.user_code.failures import describe_failure
from mlgym.config.user_code.observer import Observer, install_hooks, observing
from mlgym.config.user_code.reads import Reads, outdated
from mlgym.config.user_code.sources import (
    file_hash,
    import_root,
    remove_bytecode,
    source_files,
    users_modules,
)
from mlgym.config.user_code.values import forget_imported, note_imported
from mlgym.core.errors import InputError
from mlgym.core.problems import Location, refuse
from mlgym.core.registry import forget, registered_by

# What a module learns through these is not observed.
_READS_THE_SCRIPT = re.compile(rb"\bargv\b|\bparse_(known_)?args\b|(import|from) __main__")

loaded: dict[Path, str] = {}  # the plugins and the files that they import, with the hashes of what was run
# For those, and for the modules that components have imported since: what each has read, and may still hold.
module_reads: dict[Path, Reads] = {}


def load_plugins(base: Path, names: Iterable[str | Path], at: Location) -> None:
    paths = [(base / name).resolve() for name in names]
    if other := next((path for path in paths if path.suffix != ".py" or not path.is_file()), None):
        raise refuse(at, f"The plugin {other} is not a Python file. Name the file that registers the components.")
    if paths:
        install_hooks()
        # A plugin may import what is beside it, beside its package, or beside the config.
        for folder in [base.resolve(), *map(import_root, paths)]:
            sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    files = {file: file_hash(file) for file in source_files(paths)}
    # In a notebook, an edit to any of the files must reach the next run, and so must another project's files.
    if (files and files != loaded) or outdated(module_reads.values()):
        unload_plugins()
        loaded.update(files)
        for file in files:
            remove_bytecode(file)
    present = set(users_modules().values())
    with observing() as observer:
        observer.on_exit.callback(_keep_reads, observer)
        for path in paths:
            try:
                _import(path)
            except InputError as error:
                raise refuse(at, str(error)) from None
            except (Exception, SystemExit) as error:
                raise refuse(at, f"The plugin {path.name} does not load.\n{describe_failure(error)}") from None
    if present.issuperset(paths):
        return
    sources = source_files(paths)  # there may be more now, if a plugin has added to `sys.path`
    loaded.update({file: file_hash(file) for file in sources if file not in loaded})
    if present.isdisjoint(sources) and not any(_READS_THE_SCRIPT.search(file.read_bytes()) for file in sources):
        note_imported(registered_by(_modules_of(sources)), sources)


def unload_plugins() -> None:
    modules = _modules_of([*loaded, *module_reads])
    forget(modules)
    for name in modules - {"__main__"}:
        module = sys.modules.pop(name)
        package, _, attribute = name.rpartition(".")
        if getattr(sys.modules.get(package), attribute, None) is module:  # `from package import …` would find it
            delattr(sys.modules[package], attribute)
    loaded.clear()
    module_reads.clear()
    forget_imported()
    importlib.invalidate_caches()


def _modules_of(files: Iterable[Path]) -> set[str]:
    wanted = set(files)
    return {name for name, file in users_modules().items() if file in wanted}


def _keep_reads(observer: Observer) -> None:
    outputs = {name: found for name, found in observer.reads.items() if name.startswith("rewritten:")}
    for file, reads in observer.by_file.items():
        path = Path(file).resolve()
        if path in loaded or path in observer.imported or path in module_reads:
            module_reads[path] = reads | module_reads.get(path, {}) | outputs


def _import(path: Path) -> None:
    *packages, stem = path.relative_to(import_root(path)).with_suffix("").parts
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
