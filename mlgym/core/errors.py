"""Errors that the command line prints as a plain message."""

import difflib
from collections.abc import Iterable

# What other tools call the same things.
_ELSEWHERE = {"learning_rate": "lr", "roc_auc": "auroc", "average_precision": "aupr", "kfold": "cv"}


class MLgymError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(MLgymError):
    """A config, file, folder or argument that cannot be used. The command line exits with 2."""


class Unstackable(Exception):
    """A stack would not do what its jobs do alone. The message follows the words "trains alone because"."""


class Misfit(InputError):
    """Components that would run together without an error, and give nonsense. Whoever wrote them, nothing trains."""


class MissingPrediction(InputError):
    """A post-processor reads what the model does not give."""


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    names = sorted({str(choice) for choice in choices})
    by_lower_case = {name.lower(): name for name in names}
    typed = str(word).lower()
    near = difflib.get_close_matches(_ELSEWHERE.get(typed, typed), by_lower_case, n=1)
    if near := near or [name for name in by_lower_case if len(typed) > 2 and name.startswith(typed)]:
        return f"Did you mean '{by_lower_case[near[0]]}'?"
    if not names:
        return "There is none to choose from."
    return f"Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."
