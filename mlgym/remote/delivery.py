"""One connection's work of delivering a run folder to a board. `docs/board-api.md` describes the protocol."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import quote, urlencode

import orjson

from datastack.errors import MissingKey
from mlgym.core.events import Event
from mlgym.remote.files import CHUNK, log_digest, read_lines, stored_keys
from mlgym.remote.links import TIMEOUT, Board, Refused
from mlgym.remote.tokens import kept_token
from mlgym.runs.discovery import given_name
from mlgym.runs.folder import file_keys, run_storage
from mlgym.runs.log import LOG_NAME, MALFORMED, damaged_log
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    import httpx
    from websockets.sync.client import ClientConnection

POLL_SECONDS = 0.2


class Busy(ConnectionError):
    """Another process writes the board's copy. That passes, or the board serves this very folder."""


class Delivery:
    def __init__(self, folder: Path, board: Board) -> None:
        self.folder, self.board = folder, board
        self.acknowledged = 0  # bytes of the log that the board holds
        self.link: str | None = None
        self.run_id = ""  # known once the log has a launch
        self._launches = RunState()

    @property
    def complete(self) -> bool:
        return not self._batch()[0]

    @property
    def is_over(self) -> bool:
        """Whether the run has ended, with nothing left to resume."""
        ended = self._read_launches().ended
        return ended is not None and ended["status"] != "interrupted"

    def deliver(self, finished: threading.Event) -> None:
        """Connect, and send what the board lacks, until `finished` is set and nothing is left."""
        self._launches = self._read_launches()
        if not self._launches.launches:
            return
        self.run_id = self._launches.launches[0]["run"]
        with self._connect() as socket, self.board.http() as http:
            session = self._greet(socket)
            while True:
                last_round = finished.is_set()
                lines, events = self._batch()
                if lines:
                    self._upload(http, session, events)  # first, so that the board never names a file it lacks
                    socket.send(b"".join(lines))
                    self.acknowledged = self._answer(socket)["bytes"]
                elif last_round:
                    return
                elif not finished.wait(POLL_SECONDS):
                    socket.ping()  # raises once the board is gone, also while the log is quiet

    def _connect(self) -> "ClientConnection":
        """A board that refuses is tried again with the token that an earlier launch of the run had in its link."""
        name = urlencode({"name": given_name(self.folder)}, errors="replace")
        path = f"/api/push/{quote(self.run_id, safe='')}?{name}"
        try:
            return self.board.socket(path)
        except Refused:
            if not (token := kept_token(self.board.url, self.run_id)):
                raise
        self.board = replace(self.board, token=token)
        return self.board.socket(path)

    def _greet(self, socket: "ClientConnection") -> str:
        hello = self._answer(socket)
        shared = min(hello["bytes"], (self.folder / LOG_NAME).stat().st_size)
        socket.send(orjson.dumps({"bytes": shared, "sha256": log_digest(self.folder, shared)}))
        answer = self._answer(socket)
        self.acknowledged, self.link = shared, self.board.link(hello["id"])
        if answer["type"] == "busy":
            raise Busy("another process is writing this run there")
        return answer["session"]

    def _answer(self, socket: "ClientConnection") -> dict[str, Any]:
        answer = orjson.loads(socket.recv(TIMEOUT))
        if answer["type"] == "refused":
            raise Refused(f"{self.board.url} refused the run: {answer['reason']}")
        return answer

    def _read_launches(self) -> RunState:
        """A state of only the launches and their ends, which is quick to read."""
        with (self.folder / LOG_NAME).open("rb") as log:
            lines = [line for line in log if (b'"launch"' in line or b'"end"' in line) and line.endswith(b"\n")]
        try:
            return RunState(event for event in map(orjson.loads, lines) if event["type"] in ("launch", "end"))
        except MALFORMED:
            raise damaged_log(self.folder, "where a launch starts or ends") from None

    def _batch(self) -> tuple[list[bytes], list[Event]]:
        lines, events = read_lines(self.folder, self.acknowledged), []
        for line in lines:
            try:
                events.append(orjson.loads(line))
            except orjson.JSONDecodeError:
                end = self.acknowledged + sum(map(len, lines[: len(events) + 1]))
                if read_lines(self.folder, end):
                    raise damaged_log(self.folder, "before its last line") from None
        return lines[: len(events)], events

    def _upload(self, http: "httpx.Client", session: str, events: list[Event]) -> None:
        for key, file in self._named_files(events):
            with file:
                http.put(f"/api/sessions/{session}/files/{quote(key)}", content=iter(partial(file.read, CHUNK), b""))

    def _named_files(self, events: list[Event]) -> Iterator[tuple[str, BinaryIO]]:
        for event in events:
            if event["type"] == "launch":
                self._launches.apply(event)
                for key in stored_keys(self.folder):
                    if key.startswith(f"code/{event['code']['digest']}/"):
                        yield key, (self.folder / key).open("rb")
        keys = [key for event in events for key in file_keys(event)]
        if keys:
            storage = run_storage(self.folder, self._launches)
            for key in dict.fromkeys(reversed(keys)):  # newest first: training deletes the older checkpoints
                try:
                    yield key, storage.get(key)
                except MissingKey:
                    continue
