"""Websockets that tell clients what happens. Each reads the disk at its own pace, so a slow one holds up no other."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import anyio
import orjson
from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect
from starlette.concurrency import run_in_threadpool

from mlboard.api.common import Served
from mlboard.library import Library
from mlboard.run import Cursor, Run
from mlgym.core.errors import InputError
from mlgym.remote.files import read_lines
from mlgym.runs.short_epochs import Expander

POLL_SECONDS = 0.25
REFUSED = 4400

router = APIRouter()


@router.websocket("/runs/{run}/events")
async def events(
    socket: WebSocket,
    library: Served,
    run: str,
    start: Annotated[int, Query(alias="from", ge=0)] = 0,
    follow: bool = True,
) -> None:
    await _stream(socket, _events(library, run, start, follow))


@router.websocket("/watch")
async def watch(socket: WebSocket, library: Served, run: str | None = None) -> None:
    socket.app.state.watchers += 1
    try:
        await _stream(socket, _versions(library, run))
    finally:
        socket.app.state.watchers -= 1


@router.get("/watchers")
def count_watchers(request: Request) -> int:
    """How many pages are open."""
    return request.app.state.watchers


async def _stream(socket: WebSocket, messages: AsyncIterator[str]) -> None:
    async def send() -> None:
        with suppress(WebSocketDisconnect):
            try:
                async for message in messages:
                    await socket.send_text(message)
                await socket.close()
            except (InputError, FileNotFoundError) as error:
                reason = str(error) if isinstance(error, InputError) else "The run was deleted."
                await socket.close(REFUSED, reason.encode()[:120].decode(errors="ignore"))

    await socket.accept()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send)
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        tasks.cancel_scope.cancel()


async def _events(library: Library, key: str, start: int, follow: bool) -> AsyncIterator[str]:
    run = await run_in_threadpool(library.get, key)
    count, _ = await run_in_threadpool(lambda: run.extent)
    if start > count:
        raise InputError(f"The run has only {count} events.")
    cursor, expand, passed = Cursor(run.folder), Expander(), 0
    while True:
        lines = await run_in_threadpool(_read_on, run, cursor, expand)
        if wanted := lines[max(0, start - passed) :]:
            yield b"".join(wanted).decode()
        passed += len(lines)
        if not lines:
            if not follow:
                return
            await asyncio.sleep(POLL_SECONDS)


def _read_on(run: Run, cursor: Cursor, expand: Expander) -> list[bytes]:
    run.opened = time.monotonic()
    _, size = run.extent
    if cursor.rewritten:
        raise InputError("The run's log was replaced. Subscribe again from 0.")
    lines, end = [], cursor.offset
    for line in read_lines(run.folder, cursor.offset):
        if end + len(line) > size:  # not yet known to be a whole, valid event
            break
        lines.append(orjson.dumps(expand(orjson.loads(line))) + b"\n")
        end += len(line)
    cursor.move(end)
    return lines


async def _versions(library: Library, key: str | None) -> AsyncIterator[str]:
    last = None
    while True:
        version = await run_in_threadpool(_version, library, key)
        if version != last:
            yield (last := version)
        await asyncio.sleep(POLL_SECONDS if key else 4 * POLL_SECONDS)


def _version(library: Library, key: str | None) -> str:
    digest = hashlib.sha256()
    for run in library.runs().values():
        if key in (None, run.key):
            with suppress(OSError):
                digest.update(f"{run.key!r}{run.version}".encode())
    return digest.hexdigest()[:16]
