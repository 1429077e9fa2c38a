"""Mistakes in a config, each with its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mlgym.core.errors import InputError

MAX_SHOWN = 30


@dataclass(frozen=True)
class Location:
    source: Path | str  # a file, or words such as "--set epochs=3"
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else str(self.source)


NOWHERE = Location("config")


@dataclass(frozen=True)
class Problem:
    at: Location
    message: str

    def __str__(self) -> str:
        return f"{self.at}: {self.message}"


class ConfigError(InputError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (str(p.at.source), p.at.line or 0))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            lines.append(f"… and {len(self.problems) - MAX_SHOWN} more.")
        return "\n".join(lines)


def refuse(at: Location, message: str) -> ConfigError:
    return ConfigError([Problem(at, message)])
