import io
import math
import sys

import numpy as np
import pytest
from matplotlib import pyplot

from mlgym.core.errors import InputError, MLgymError
from mlgym.reports.plots import plot_confusion, plot_curves, plot_precision_recall, plot_roc
from support.events import Log

DATA = {"classes": ["$x^$", "_rare"], "positive_index": 1}
ROWS = {"target": np.array([0, 0, 1, 1]), "label": np.array([0, 1, 0, 1]), "score": np.array([-2, 1, -1, 3.0])}


@pytest.fixture(autouse=True)
def headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_curves_show_every_epoch_and_mark_the_selected_one():
    log = Log([{"lr": 0.1}, {"lr": "$^$"}])
    log.train(log.trials, lambda job, epoch: {"val/auroc": epoch / 10, "val/loss": math.inf})
    figure = plot_curves(log.state())
    figure.savefig(io.BytesIO(), dpi=30)
    assert [panel.get_title() for panel in figure.axes] == ["val/auroc", "val/loss"]
    lines = [(line.get_xydata().tolist(), line.get_markevery()) for line in figure.axes[0].lines]
    assert lines == [([[1, 0.1], [2, 0.2], [3, 0.3]], [2])] * 2
    with pytest.raises(InputError, match="Did you mean 'val/auroc'"):
        plot_curves(log.state(), metrics=["val/auc"])


def test_class_names_stay_text():
    for plot, legend in [(plot_roc, "_rare (AUROC 0.750)"), (plot_precision_recall, "_rare (AUPR 0.833)")]:
        assert [text.get_text() for text in plot(ROWS, DATA).axes[0].get_legend().get_texts()] == [legend]
    figure = plot_confusion(ROWS, DATA)
    figure.savefig(io.BytesIO(), dpi=30)
    assert [text.get_text() for text in figure.axes[0].texts] == ["1"] * 4


def test_errors_name_the_cause(monkeypatch):
    with pytest.raises(InputError, match="no curve to draw"):
        plot_roc(ROWS | {"score": np.full(4, np.nan)}, DATA)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MLgymError, match=r"pip install matplotlib"):
        plot_roc(ROWS, DATA)
