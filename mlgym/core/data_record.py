"""What the log stores of an experiment's data."""

from typing import Any, Literal, TypedDict

TaskName = Literal["classification", "multilabel", "regression"]
Label = str | int | float | bool


class ColumnRecord(TypedDict):
    name: str
    categories: list[str] | None
    has_missing: bool


class FieldRecord(TypedDict):
    """A column of the user's table, and how it was read."""

    name: str
    kind: Literal["number", "date", "category", "text"]
    exact: bool
    date_format: str | None


class Reader(TypedDict, total=False):
    """How to read new inputs in the same way as the training data."""

    kind: str  # table, windows, images, text or arrays
    embedding: dict[str, Any] | None
    target: list[str]
    group: list[str]  # one name or none, as is `time`
    time: list[str]
    time_step: float  # between the rows of windows, where that is regular
    time_gaps: int  # how often it is exceeded
    format: dict[str, Any]
    fields: list[FieldRecord]
    left_out: dict[str, str]  # the reason, by column
    dates: list[str]  # the columns that hold them, inputs or not
    spellings: dict[str, str]  # how the file writes the classes that were read as numbers or booleans
    background: int | None  # the grey level behind transparent pixels


class Guess(TypedDict):
    """How guessing the mean or the commonest class scores on a metric, and by how much chance may beat that."""

    score: float
    margin: float


class DataRecord(TypedDict, total=False):
    """An experiment's `data` in the log. It is empty where the data failed to load."""

    fingerprint: str
    rows: int
    task: TaskName
    classes: list[Label]
    positive: Label | None
    positive_index: int | None
    base_rate: float | None
    open_set: bool
    n_targets: int
    is_table: bool  # absent, like `has_rest`, from the first release's runs
    has_rest: bool | None
    is_unscaled: bool
    shape: list[int] | None  # None, like `dtype`, where samples are not arrays
    dtype: str | None
    columns: list[ColumnRecord]
    extra_columns: list[ColumnRecord]
    reader: Reader
    folds_fingerprint: str
    default_rule: str | None
    giveaways: list[str]  # columns that predict the target almost without error
    unordered_dates: list[str]  # columns of dates, where the folds train on rows later than those that they score
    guesses: dict[str, Guess]  # by metric, such as test/accuracy
