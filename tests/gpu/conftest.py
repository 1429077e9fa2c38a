import sys
from dataclasses import dataclass, field

import pytest

from mlgym.backends.torch.replay.graphs import CudaGraph
from support.gpu import StandIn


@pytest.fixture
def stand_in(monkeypatch):
    return StandIn().install(monkeypatch)


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The test runs against the stand-in and, where there is one, on a GPU."""
    if request.param == "cuda":
        return "cuda:0"
    request.getfixturevalue("stand_in")
    return "cpu"


@dataclass
class Graphs:
    captured: list = field(default_factory=list)
    replayed: list = field(default_factory=list)  # one entry for each replay

    def in_use(self):
        """Those that were replayed more often than their trial and the audits explain."""
        return [graph for graph in self.captured if self.replayed.count(graph) > 5]


@pytest.fixture
def graphs(monkeypatch):
    monkeypatch.setattr(sys, "gettrace", lambda: None)  # a coverage tool would turn replays off
    seen, capture, replay = Graphs(), CudaGraph.__init__, CudaGraph.replay
    monkeypatch.setattr(CudaGraph, "__init__", lambda graph, f: capture(graph, f) or seen.captured.append(graph))
    monkeypatch.setattr(CudaGraph, "replay", lambda graph: seen.replayed.append(graph) or replay(graph))
    return seen
