"""Taking in pushed runs: events over a websocket, and their files over REST."""

import asyncio
import os
import secrets
import time
from contextlib import ExitStack, suppress
from typing import Any

import orjson
from fastapi import APIRouter, HTTPException, Request, WebSocket, WebSocketDisconnect
from starlette.concurrency import run_in_threadpool

from mlboard.api.common import Served
from mlboard.run import MALFORMED, Run
from mlgym.core.errors import InputError, MLgymError
from mlgym.remote.files import file_path, log_digest, replacing, stored_keys
from mlgym.runs.folder import checkpoint_keys
from mlgym.runs.log import EventLog

MAX_FILE = 64 << 30
GREETING_SECONDS = 60
PRUNE_SECONDS = 10

router = APIRouter()


@router.websocket("/push/{run_id}")
async def push(socket: WebSocket, library: Served, run_id: str, name: str = "run") -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect, TimeoutError):
        try:
            await _session(socket, await run_in_threadpool(library.destination, run_id, name), run_id)
        except InputError as error:
            await socket.send_json({"type": "refused", "reason": str(error)})
        except MALFORMED as error:
            await socket.send_json({"type": "refused", "reason": f"A message is malformed: {error!r:.200}."})
        except TimeoutError:
            pass
        except (MLgymError, OSError):
            await socket.close(1011, "The board cannot write to its folder.")
            return
        await socket.close()


async def _session(socket: WebSocket, run: Run, run_id: str) -> None:
    with ExitStack() as stack:
        log = await run_in_threadpool(_open_log, run, stack)
        count, size = await run_in_threadpool(lambda: run.extent)
        await socket.send_json({"type": "hello", "id": run.key, "next": count, "bytes": size})
        claim = orjson.loads(await asyncio.wait_for(_receive(socket), GREETING_SECONDS))
        await run_in_threadpool(_check_history, run, claim, size)
        if log is None:
            return await socket.send_json({"type": "busy"})
        sessions, session = socket.app.state.sessions, secrets.token_urlsafe(16)
        sessions[session] = run
        stack.callback(sessions.pop, session)
        await socket.send_json({"type": "ready", "session": session})
        pruned = time.monotonic()
        while True:
            lines = [line + b"\n" for line in (await _receive(socket)).removesuffix(b"\n").split(b"\n")]
            if count == 0 and orjson.loads(lines[0]).get("run") != run_id:
                raise InputError("The first event must be the launch of this run.")
            count, size = await run_in_threadpool(run.append, log, lines)
            if time.monotonic() > pruned + PRUNE_SECONDS or orjson.loads(lines[-1])["type"] == "end":
                await run_in_threadpool(_prune, run)
                pruned = time.monotonic()
            await socket.send_json({"type": "ack", "next": count, "bytes": size})


async def _receive(socket: WebSocket) -> bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes") or message["text"].encode()


def _open_log(run: Run, stack: ExitStack) -> EventLog | None:
    """None while another process writes the run. Holding the log also shows the run as live."""
    try:
        log = stack.enter_context(EventLog(run.folder))
    except InputError:
        with run.state() as state:
            if state.live:
                return None
        raise OSError("the log could not be opened") from None
    log.sync()  # what the greeting acknowledges may have been written just before a crash
    return log


def _check_history(run: Run, claim: dict[str, Any], size: int) -> None:
    if not 0 <= claim["bytes"] <= size or log_digest(run.folder, claim["bytes"]) != claim["sha256"]:
        raise InputError(
            f"The histories have diverged: {run.key} on the board has other events than this copy. It was resumed in "
            "two places, or a log was rewritten. Nothing was merged. Move the board's folder away to push this one."
        )


def _prune(run: Run) -> None:
    """Delete the checkpoints that training has let go, once those that replace them are here."""
    with run.state() as state:
        jobs = state.all_jobs.values()
        newest = {job.checkpoints[-1]["key"] for job in jobs if job.checkpoints and job.started and not job.error}
        spent = state.checkpoint_keys - checkpoint_keys(jobs).keys()
    stored = set(stored_keys(run.folder))
    if newest <= stored:
        for key in stored & spent:
            file_path(run.folder, key).unlink()


@router.put("/sessions/{session}/files/{key:path}", status_code=204)
async def upload_file(request: Request, session: str, key: str) -> None:
    """Store a file of the run that is being pushed in this session."""
    sessions = request.app.state.sessions
    too_large = HTTPException(413, f"A file may hold at most {MAX_FILE >> 30} GiB.")
    if session not in sessions:
        raise HTTPException(503, "This session has ended. Connect again.")
    if int(request.headers.get("content-length", 0)) > MAX_FILE:
        raise too_large
    with replacing(sessions[session].folder, key) as file:
        async for chunk in request.stream():
            await run_in_threadpool(file.write, chunk)
            if file.tell() > MAX_FILE:
                raise too_large
        file.flush()
        await run_in_threadpool(os.fsync, file.fileno())
        if session not in sessions:
            raise HTTPException(503, "This session has ended. Connect again.")
