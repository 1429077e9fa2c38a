"""Reads PDFs in a child process, so that one which crashes the parser or never ends costs only its own result."""

import faulthandler
import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import mlgym
from mlgym_extraction.settings import Settings

ATTEMPTS = 3  # the child may have been killed from outside, through no fault of the document
MAX_MEMORY = 4 << 30


class Closed(Exception):
    """The reader was closed, which says nothing about the document."""


class Reader:
    """One child, for one thread at a time. The child ends when its input closes, so it never outlives this process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._child: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def fields(self) -> list[str]:
        """The names of all fields. It raises `InputError` if the settings cannot be used."""
        for _ in range(ATTEMPTS):
            if answer := self._ask({}):
                return answer["fields"]
        raise mlgym.InputError("The process that reads PDFs does not start.")

    def read(self, path: str, fields: Collection[str] | None = None, blocks: bool = False) -> dict[str, Any]:
        """The result, or `{"error": …}`."""
        limit = self.settings.max_seconds
        for _ in range(ATTEMPTS):
            if self._child is None:
                self.fields()  # so that its start does not count as the document's time
            start = time.monotonic()
            if answer := self._ask({"path": path, "fields": fields, "blocks": blocks}):
                return answer
            if time.monotonic() - start >= limit:
                return {"error": f"Reading the PDF took longer than the limit of {limit:g} seconds (--max-seconds)."}
        return {"error": f"The PDF is damaged or needs over {MAX_MEMORY >> 30} GiB of memory: it crashed the parser."}

    def close(self) -> None:
        """Also from another thread, whose `read` then raises `Closed`."""
        self._is_closed = True
        if child := self._child:
            child.kill()
            child.wait()

    def _discard_child(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()

    def _ask(self, request: dict[str, Any]) -> dict[str, Any] | None:
        if self._is_closed:
            raise Closed
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        try:
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
            answer = json.loads(child.stdout.readline())
        except (OSError, ValueError):
            self._discard_child()
            if self._is_closed:
                raise Closed from None
            return None
        if "refused" in answer:
            self._discard_child()
            raise mlgym.InputError(answer["refused"])
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        # -P keeps a user's `csv.py` in the current folder from being imported. Its own session keeps Ctrl-C from it.
        command = [sys.executable, "-P", "-m", __name__, json.dumps(asdict(self.settings))]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)


def _answer_requests(settings: Settings) -> None:
    from mlgym_extraction.pipeline import Pipeline

    answers, nowhere = os.fdopen(os.dup(1), "w"), os.open(os.devnull, os.O_WRONLY)
    os.dup2(2, 1)  # what a user's extractor prints is no answer
    try:
        pipeline = Pipeline(settings)
    except mlgym.InputError as error:
        sys.stdin.readline()
        print(json.dumps({"refused": str(error)}), file=answers, flush=True)
        return
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    gc.freeze()
    gc.set_threshold(20_000)  # a page makes many objects and few cycles
    for line in sys.stdin:
        answer: dict[str, Any] = {"fields": pipeline.fields}
        if request := json.loads(line):
            # This watchdog needs no interpreter lock, so it also ends a loop inside pdfium.
            faulthandler.dump_traceback_later(settings.max_seconds, exit=True, file=nowhere)
            try:
                answer = pipeline.extract(**request)
            except mlgym.InputError as error:
                answer = {"error": str(error)}
            except Exception as error:
                answer = {"error": f"The PDF cannot be read: {type(error).__name__}: {error}"}
            faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _answer_requests(Settings(**json.loads(sys.argv[1])))
    os._exit(0)
