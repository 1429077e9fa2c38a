"""The shapes of the API's requests and answers. The frontend's types are generated from them."""

from mlboard.schema.analysis import Analysis, AnalysisQuery, SideBySide
from mlboard.schema.charts import CurveQuery, Curves, Legend, LegendQuery, LineChoice, LineOptions, OverlayQuery
from mlboard.schema.runs import (
    AlgorithmPair,
    ConfigDetail,
    ConfigDifferences,
    ConfigRow,
    JobDetail,
    JobRow,
    Overview,
    RunDetail,
    StoredFile,
    Summary,
)
from mlboard.schema.stored import CellRows, Logged, LoggedQuery, SplitReport

__all__ = [
    "AlgorithmPair",
    "Analysis",
    "AnalysisQuery",
    "CellRows",
    "ConfigDetail",
    "ConfigDifferences",
    "ConfigRow",
    "CurveQuery",
    "Curves",
    "JobDetail",
    "JobRow",
    "Legend",
    "LegendQuery",
    "LineChoice",
    "LineOptions",
    "Logged",
    "LoggedQuery",
    "OverlayQuery",
    "Overview",
    "RunDetail",
    "SideBySide",
    "SplitReport",
    "StoredFile",
    "Summary",
]
