"""`mlboard-tensorboard`: a subscriber that writes a run's curves as TensorBoard event files, a folder for each job."""

import argparse
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import orjson

from mlgym.core.errors import InputError, MLgymError
from mlgym.core.events import (
    Event,
)
from mlgym.remote.links import Board, describe_outage, outages
from mlgym.runs.history import column_of
from mlgym.runs.state import RunState

FILE_NAME = "events.out.tfevents.0.mlboard"


def subscribe(board: Board, follow: bool) -> Iterator[list[Event]]:
    """A run's events in batches, each event once. While following, it outlasts the board's restarts."""
    from websockets.exceptions import ConnectionClosed

    position, reached = 0, False
    while True:
        try:
            with board.socket(f"{board.run_path}/events?from={position}&follow={follow}") as socket:
                reached = True
                for message in socket:
                    events = [orjson.loads(line) for line in str(message).split("\n") if line]
                    position += len(events)
                    yield events
            if not follow:
                return
        except outages() as error:
            if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code >= 4000:
                raise InputError(error.rcvd.reason) from None
            if not (follow and reached):
                raise MLgymError(f"Cannot read from {board.url}: {describe_outage(error)}.") from None
        time.sleep(1)


class Exporter:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.state = RunState()
        self._files: dict[str, Path] = {}

    def write(self, events: list[Event]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event as Record
        from tensorboard.compat.proto.event_pb2 import SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        records = defaultdict(list)
        for event in events:
            self.state.apply(event)
            if event["type"] != "start" and event["type"] != "epoch":
                continue
            for column, job in enumerate(event["jobs"]):
                if job not in self._files:
                    self._files[job] = self._new_file(job)
                    records[job].append(Record(wall_time=event["time"], file_version="brain.Event:2"))
                record = Record(wall_time=event["time"])
                if event["type"] == "start":  # TensorBoard then forgets the epochs that are trained again
                    record.step, record.session_log.status = event["epochs"][column] + 1, SessionLog.START
                else:
                    record.step = event["epoch"]
                    for name, value in column_of(event["metrics"], column).items():
                        record.summary.value.add(tag=name, simple_value=value)
                records[job].append(record)
        for job, batch in records.items():
            with self._files[job].open("ab") as file:
                writer = RecordWriter(file)
                for record in batch:
                    writer.write(record.SerializeToString())

    def _new_file(self, job_id: str) -> Path:
        job = self.state.all_jobs[job_id]
        params = "".join(f"{name}={value}," for name, value in self.state.params(job).items())
        name = f"{params[:150]}fold={job.fold},{job_id[:64]}"
        path = self.out / re.sub(r"[^\w.,=+-]+", "_", name, flags=re.ASCII) / FILE_NAME
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        return path


def main() -> None:
    parser = argparse.ArgumentParser("mlboard-tensorboard", description="Export a run's curves to TensorBoard.")
    parser.add_argument("link", help="the run's link, as the browser shows it")
    parser.add_argument("out", type=Path, help="the folder to give to `tensorboard --logdir`")
    parser.add_argument("--follow", action="store_true", help="go on with live events, until Ctrl-C")
    options = parser.parse_args()
    try:
        if not find_spec("tensorboard"):
            raise InputError("This needs the tensorboard package: install MLgym with its `tensorboard` extra.")
        exporter = Exporter(options.out)
        for events in subscribe(Board.parse(options.link), options.follow):
            exporter.write(events)
    except (MLgymError, OSError) as error:
        print(f"mlboard-tensorboard: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
