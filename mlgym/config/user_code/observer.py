"""Collects what user code reads while it runs. Audit events show most of it, and wrappers the rest."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from mlgym.config.user_code import reads
from mlgym.config.user_code.callers import Caller, find_caller
from mlgym.config.user_code.reads import MISSING, MODIFIED, PROCESS_VARIABLES, Reads
from mlgym.config.user_code.sources import is_users, remove_bytecode

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/lib/")
_UNTRACEABLE = {
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"], "the code starts a process"),
    "socket.connect": "the code uses the network",
}
_WRITES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2}  # with their numbers of paths


class _Stamp(NamedTuple):
    modified: int
    size: int


class Observer:
    def __init__(self) -> None:
        self.reads: Reads = {}
        self.by_file: dict[str, Reads] = {}  # by each source file that was running, whose module may keep the result
        self.imported: set[Path] = set()
        self.sources: set[Path] = set()  # these are part of the job's id, so they need not be reported
        self.after_training: list[Callable[[], None]] = []  # called once, before the first news
        self.on_exit = ExitStack()
        self.loading_data = False
        self._news: Reads = {}
        self._guessed: dict[str, _Stamp | None] = {}
        self._read: dict[Path, str] = {}  # the files that were read, with the name of that read
        self._written_after_reading: set[Path] = set()
        self._written: set[Path] = set()
        self._other_threads = set(threading.enumerate()) - {threading.current_thread()}
        self._busy = threading.local()

    def add(self, found: Reads) -> None:
        """The first digest of a read stays, since training may have used it."""
        new = {name: digest for name, digest in found.items() if name not in self.reads}
        self.reads |= new
        self._news |= new

    def add_files(self, files: Iterable[Path]) -> None:
        self.add({f"file:{file}": reads.current(f"file:{file}") for file in files})

    def report(self, name: str) -> None:
        """Adds to the news of this launch, and is not remembered beyond it."""
        self._news[name] = reads.UNKNOWN

    def forbid_reuse(self, reason: str) -> None:
        self.report(f"untraceable:{reason}")

    def guess(self, paths: Iterable[str]) -> Reads:
        """Native code reads and writes without an audit event, so a file that is only named may be either."""
        found = {}
        for path in paths:
            name = f"named:{path}"
            stamp = self._guessed.setdefault(path, _stamp(path))
            if stamp and stamp.size:
                found[name] = self.reads.get(name) or reads.current(name)
        self.add(found)
        return found

    def news(self) -> Reads:
        """What has been read or written since the last call."""
        while self.after_training:
            self.after_training.pop()()
        for path, stamp in list(self._guessed.items()):
            if _stamp(path) != stamp:
                del self._guessed[path]
                if stamp:
                    self.reads[f"named:{path}"] = self._news[f"named:{path}"] = MODIFIED
                elif Path(path) not in self._written:  # native code made it, and may do so again
                    self.add({f"rewritten:{path}": MODIFIED})
        while self._written_after_reading:  # settings that are saved as they were read are still an input
            file = self._written_after_reading.pop()
            if reads.current(f"file:{file}") != self.reads.get(self._read[file]):
                self.add({f"rewritten:{file}": MODIFIED})
        news, self._news = self._news, {}
        sources = {f"file:{file}" for file in self.sources}
        return {name: found for name, found in news.items() if name not in sources}

    def handle(self, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
        if getattr(self._busy, "now", False) or threading.current_thread() in self._other_threads:
            return
        self._busy.now = True  # hashing a file raises events too
        try:
            if event == "exec":
                self._note_import(getattr(arguments[0], "co_filename", ""), frame)
            elif caller := find_caller(frame):
                for name in self._names(event, arguments, caller):
                    self._note(name, caller.files)
        finally:
            self._busy.now = False

    def _note_import(self, file: str, frame: FrameType) -> None:
        if frame.f_code.co_filename.startswith("<frozen importlib") and _is_input(file):
            path = Path(file).resolve()
            remove_bytecode(path)
            self.imported.add(path)
            self._note(f"file:{path}", [file])

    def _note(self, name: str, files: list[str]) -> None:
        if name not in self.reads:
            self.add({name: reads.current(name)})
        for file in files:
            self.by_file.setdefault(file, {})[name] = self.reads[name]

    def _names(self, event: str, arguments: tuple[Any, ...], caller: Caller) -> list[str]:
        if event in _UNTRACEABLE:
            # Libraries do these for reasons of their own, and data has a fingerprint wherever it came from.
            return [f"untraceable:{_UNTRACEABLE[event]}"] if caller.direct and not self.loading_data else []
        if event == "variable":
            return [f"variable:{arguments[0]}"] if caller.asks and arguments[0] not in PROCESS_VARIABLES else []
        if event == "os.putenv":
            variable, value = map(os.fsdecode, arguments)
            reads.overwritten[variable] = value, reads.given_value(variable)
            return []
        if event == "pathlib.Path.glob":
            arguments = (arguments[0] / arguments[1],)
        elif event == "pathlib.Path.rglob":
            arguments = (arguments[0] / "**" / arguments[1],)
        given = ["." if path is None else path for path in arguments[: _WRITES.get(event, 1)]]
        paths = [os.fsdecode(path) for path in given if isinstance(path, str | bytes | os.PathLike)]
        paths = [path for path in paths if _is_input(path)]
        kind = _kind(event, arguments, caller)
        if kind == "named":
            return list(self.guess(paths))
        if kind == "written":
            return [self._note_write(path) for path in paths]
        if kind == "file":
            self._read |= {Path(path).absolute(): f"file:{path}" for path in paths if Path(path).is_file()}
            # A source file counts by its statements. To code that opens it, its comments matter too.
            return [f"{'text' if path.endswith('.py') else kind}:{path}" for path in paths]
        return [f"{kind}:{path}" for path in paths] if kind else []

    def _note_write(self, path: str) -> str:
        self._written.add(Path(path).absolute())
        if self.reads.get(f"file:{path}") == MISSING:  # so that a later read is noted
            del self.reads[f"file:{path}"]
        if Path(path).absolute() in self._read:
            self._written_after_reading.add(Path(path).absolute())
        return f"written:{path}"


def _kind(event: str, arguments: tuple[Any, ...], caller: Caller) -> str | None:
    if event == "open":
        flags = arguments[2]
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            return "written"
        return "named" if flags & os.O_RDWR else "file"
    if event == "getsize":
        return "file"
    if event in _WRITES and arguments[-1] not in (None, -1):  # the path starts from a descriptor of a folder
        return None
    if event == "os.mkdir":
        return None if os.path.isdir(arguments[0]) else "written"  # noqa: PTH112
    if event in _WRITES:
        return "written"
    if event == "exists":
        return "exists" if caller.asks and not caller.globbing else None
    if event in ("os.listdir", "os.scandir"):
        return None if caller.globbing else "listing"
    return "glob" if "glob" in event else "named"


def _is_input(path: str) -> bool:
    return not path.startswith(("<", *_SYSTEM_FOLDERS)) and "\0" not in path and is_users(path)


def _stamp(path: str) -> _Stamp | None:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return _Stamp(status.st_mtime_ns, status.st_size)
    return None


_EVENTS = frozenset(
    {"open", "exec", "os.listdir", "os.scandir", "os.putenv", "sqlite3.connect", "ctypes.dlopen"}
    | {"glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob", *_UNTRACEABLE, *_WRITES}
)
_active: Observer | None = None


@contextmanager
def observing() -> Iterator[Observer]:
    """Observes the whole process. Within another such block, it gives that block's observer."""
    global _active
    if _active:
        yield _active
        return
    observer = _active = Observer()
    try:
        with observer.on_exit:
            yield observer
    finally:
        _active = None


@contextmanager
def loading_data() -> Iterator[None]:
    with observing() as observer:
        before, observer.loading_data = observer.loading_data, True
        try:
            yield
        finally:
            observer.loading_data = before


@cache
def install_hooks() -> None:
    """Call it before user code runs. An audit hook cannot be removed, so a run without such code has none."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and _active and (frame := sys._getframe().f_back):
            _active.handle(event, arguments, frame)

    def wrap(owner: Any, name: str, event: str, subject: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            if _active and arguments:
                _active.handle(event, (subject(arguments),), sys._getframe(1))
            return original(*arguments, **keywords)

        setattr(owner, name, wrapper)

    sys.addaudithook(audit)
    wrap(type(os.environ), "__getitem__", "variable", lambda arguments: os.fsdecode(arguments[-1]))
    wrap(type(os.environ), "__iter__", "variable", lambda _: "*")
    wrap(os.path, "getsize", "getsize", lambda arguments: arguments[0])
    for owner, names in ((os.path, ("exists", "isfile", "isdir")), (Path, ("exists", "is_file", "is_dir"))):
        for name in names:
            wrap(owner, name, "exists", lambda arguments: arguments[0])
