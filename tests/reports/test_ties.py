"""Equal scores tie, whatever the log's rounding makes of their means."""

import numpy as np
import pytest

from mlboard.overview import best_score
from mlboard.state import BoardState
from mlgym.reports.comparison import comparison
from mlgym.reports.formats import closing_report
from mlgym.reports.tables import by_config, summary
from mlgym.runs.log import number
from mlgym.runs.selection import rank
from support.events import Log, cv

EVEN, UNEVEN = (346, 346, 346), (345, 347, 346)  # of 360 rows: 1,038 of 1,080 each
SPLITS = [EVEN, UNEVEN, (344, 344, 350), (341, 348, 349), (343, 345, 350)]


def scored(counts, kind=float, name="lr", **options):
    log = Log([{name: str(index)} for index in range(len(counts))], select="val/accuracy", **options)

    def scores(job, epoch):
        return {"val/accuracy": float(kind(counts[int(job["config"][1:])][job["seed"] + job["fold"]] / 360))}

    log.train(log.trials, scores)
    log.end()
    return log


def test_these_splits_do_round_apart():
    assert len({sum(number(count / 360) for count in split) for split in SPLITS}) > 1


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize("first", range(len(SPLITS)))
def test_the_earlier_config_wins_everywhere(first, kind):
    log = scored([(300, 300, 300), *SPLITS[first:], *SPLITS[:first]], kind, seeds=(0, 1, 2))
    state, board = log.state(), BoardState()
    for event in log.events:
        board.apply(event)
    rows = by_config(state)
    assert [row["config"] for row in rows] == ["c1", "c2", "c3", "c4", "c5", "c0"]
    assert {row["metrics"]["val/accuracy"]["mean"] for row in rows[:5]} == {best_score(board)["best"]}
    assert (summary(state)[0]["config"], summary(state)[0]["tied"]) == ("c1", 4)
    assert "tied with 4 others" in closing_report(state)
    # Halving ranks by the curves.
    assert rank(state, state.jobs.values(), lambda job: job.history.curve("val/accuracy").max())[0][0] == "c1"


def test_a_small_real_lead_wins():
    state = scored([EVEN, (346, 346, 346.00001)], seeds=(0, 1, 2)).state()
    assert (summary(state)[0]["config"], summary(state)[0]["tied"]) == ("c1", 0)


@pytest.mark.parametrize("other", SPLITS[1:])
def test_tied_algorithms_differ_by_nothing(other):
    (pair,) = comparison(scored([EVEN, other], name="model", folds=cv(3)).state())
    assert (pair["difference"], pair["p"]) == (0, 1)
