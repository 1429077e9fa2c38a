"""Writes a lone job's epochs without the names that its last whole `epoch` event already has.

A short line is `{"seq": …, "type": "next", "row": [stack, epoch, since, seconds, *values]}`. That stack's last whole
event is `since` seconds older. New names are written whole twice, so that no single damaged line takes them along.
"""

from typing import Any, cast

from mlgym.core.events import Event

WHOLE_EVERY = 100  # epochs


class Shortener:
    def __init__(self) -> None:
        self._whole: dict[int, dict[str, Any]] = {}  # by stack
        self._repeated: set[int] = set()

    def __call__(self, event: Event) -> dict[str, Any]:
        """The line for an event that has its `seq` and `time`."""
        line = cast(dict[str, Any], event)
        if not _is_lone_epoch(line):
            return line
        stack, whole = line["stack"], self._whole.get(line["stack"])
        if whole is None or line["jobs"] != whole["jobs"] or list(line["metrics"]) != list(whole["metrics"]):
            self._whole[stack] = line
            self._repeated.discard(stack)
            return line
        if stack not in self._repeated or line["epoch"] - whole["epoch"] >= WHOLE_EVERY:
            self._whole[stack] = line
            self._repeated.add(stack)
            return line
        place = [stack, line["epoch"], round(line["time"] - whole["time"], 2), line["seconds"]]
        return {"seq": line["seq"], "type": "next", "row": place + [value for [value] in line["metrics"].values()]}


class Expander:
    def __init__(self) -> None:
        self._whole: dict[int, dict[str, Any]] = {}  # by stack

    def __call__(self, line: Any) -> Event:
        """The event for each line, in the log's order. A line that makes no sense is left for the state to refuse."""
        try:
            if line["type"] == "next":
                return self._expanded(line["seq"], *line["row"])
            if _is_lone_epoch(line):
                self._whole[line["stack"]] = line
        except (LookupError, TypeError, ValueError):
            pass
        return line

    def _expanded(self, seq: int, stack: int, epoch: int, since: float, seconds: float, *values: Any) -> Event:
        whole = self._whole[stack]
        metrics = {name: [value] for name, value in zip(whole["metrics"], values, strict=True)}
        time = round(whole["time"] + since, 2)
        return cast(Event, whole | {"seq": seq, "time": time, "epoch": epoch, "seconds": seconds, "metrics": metrics})


def _is_lone_epoch(line: dict[str, Any]) -> bool:
    return line["type"] == "epoch" and len(line["jobs"]) == 1 and "files" not in line
