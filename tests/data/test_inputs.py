import json

import numpy as np
import pandas as pd
import pytest

from datastack import ArrayDataset
from mlgym.core.errors import InputError
from mlgym.data.description import describe
from mlgym.data.prepare import as_data
from mlgym.data.source import Data
from mlgym.data.table import table
from support.new_rows import read_inputs

TRAIN = """age,zip,weight,seen,note,label
31,01,70.5,13/01/1970,short,ill
45,22,,01/02/1970,a longer note,well
"""
NEW = "Note;extra;SEEN;weight;zip;age\nhi there;x;03/01/1970;1,5;22;20\n;y;04/01/1970;;99;21\n"
EXPECTED = np.float32([[20, 1, 1.5, 2, 8, 2], [21, np.nan, np.nan, 3, 0, 0]])


class Lengths:
    def __init__(self, node):
        assert node == {"use": "embedding/lengths"}
        self.node = node

    def __call__(self, texts):
        return np.float32([[len(text), len(text.split())] for text in texts])


def stored(data):
    return json.loads(json.dumps(describe(as_data(data))[1]))


@pytest.fixture
def trained(tmp_path):
    (tmp_path / "train.csv").write_text(TRAIN)
    embedding = Lengths({"use": "embedding/lengths"})
    return table(tmp_path / "train.csv", "label", categorical="zip", text="note", embedding=embedding)


@pytest.fixture
def read(tmp_path):
    def read(content, data, name="new.csv"):
        (tmp_path / name).write_text(content)
        return read_inputs(tmp_path / name, stored(data), Lengths)

    return read


def test_the_training_file_reads_as_it_was_trained_on(read, trained):
    np.testing.assert_array_equal(trained.rows.x, [[31, 0, 70.5, 12, 5, 1], [45, 1, np.nan, 31, 13, 3]])
    np.testing.assert_array_equal(read(TRAIN, trained), trained.rows.x, strict=True)


def test_columns_are_matched_by_name_and_dates_keep_the_training_order(read, trained):
    np.testing.assert_array_equal(read(NEW, trained), EXPECTED)


def test_a_data_frame_whose_categories_became_numbers(trained, tmp_path):
    frame = pd.read_csv(tmp_path / "train.csv", parse_dates=["seen"], dayfirst=True)
    assert frame.zip.tolist() == [1, 22]
    np.testing.assert_array_equal(read_inputs(frame.iloc[::-1, ::-1], stored(trained), Lengths), trained.rows.x[::-1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NEW.replace("weight", "wieght"), "lacks the column 'weight'. Its unused columns are 'extra', 'wieght'"),
        (NEW.replace(";21", ";"), "row 2 has a missing or infinite value in the column 'age'"),
        (NEW.replace(";21", ";old"), "column 'age', data row 2: 'old'"),
        (NEW.replace("1,5", "1,500"), "could be a fraction"),
        (NEW.replace("04/01/1970", "soon"), "cannot be read as a date"),
        (NEW.replace("extra", "age"), "several columns named"),
        (NEW + NEW.splitlines()[1] + "\nThe end\n", "has 1 cells"),
        (NEW.replace("x;", "\0;"), "line 2, holds a NUL byte"),
    ],
)
def test_bad_tables_are_refused_without_advice_on_settings(read, trained, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, trained)
    assert "`" not in str(refusal.value)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "excel"])
def test_a_row_without_any_value_keeps_its_place(tmp_path, suffix):
    (tmp_path / "train.csv").write_text("a,b,label\n1,,x\n,2,y\n")
    frame = pd.DataFrame({"a": [1, None, 3], "b": [4, None, 6]})
    path = tmp_path / f"new.{suffix.replace('excel', 'xlsx')}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    if suffix == "csv":
        path.write_text(path.read_text() + ",\n,\n")  # as a spreadsheet leaves below its rows
    np.testing.assert_array_equal(read_inputs(path, stored(table(tmp_path / "train.csv", "label")), None), frame)


def test_a_table_without_a_header_reads_with_or_without_its_target(read, tmp_path):
    (tmp_path / "train.csv").write_text("a,1,2\nb,3,4\n")
    data = table(tmp_path / "train.csv", "column_1", header=False)
    assert read("a,5,6\n", data).tolist() == read("5,6\n", data).tolist() == [[5, 6]]


@pytest.mark.parametrize("header", ["", "a,b,c,d\n", "0,1,2,3\n"])
def test_a_plain_csv_for_data_without_columns(read, header, recwarn):
    data = (np.zeros((2, 1, 2, 2), np.float32), [0, 1])
    expected = np.float32([1, 2, 3, 4, 5, 6, 7, 8.5]).reshape(2, 1, 2, 2)
    np.testing.assert_array_equal(read(header + "1,2,3,4\n5,6,7,8.5\n", data), expected, strict=True)
    assert any("taken as its header" in str(warning.message) for warning in recwarn) == header.startswith("0")


def test_arrays_are_checked_against_the_training_shape_and_type(tmp_path):
    tokens = np.arange(12).reshape(2, 2, 3)
    description = stored((tokens, [0, 1]))
    np.savez(tmp_path / "new.npz", x=tokens, y=[0, 1])
    np.save(tmp_path / "new.npy", tokens * 1.0)
    for source in (tmp_path / "new.npz", str(tmp_path / "new.npy"), tokens.tolist()):
        np.testing.assert_array_equal(read_inputs(source, description, None), tokens, strict=True)
    for dtype, value, message in ((np.int8, 300, "do not fit"), (np.float32, 1e40, "infinite")):
        with pytest.raises(InputError, match=message):
            read_inputs([[value, 0]], stored((np.eye(2, dtype=dtype), [0, 1])))
    bad = {"shape": tokens.reshape(2, 3, 2), "fractions": tokens / 5, "no rows": [], "no file": tmp_path / "none.csv"}
    for message, source in bad.items():
        with pytest.raises(InputError, match=message):
            read_inputs(source, description, None)


def test_documents_are_embedded_line_by_line(read):
    reader = {"kind": "text", "embedding": {"use": "embedding/lengths"}}
    data = Data(ArrayDataset(np.zeros((2, 2), np.float32), [0, 1]), reader=reader)
    assert read("one, two\r\n\r\nthree\r\n", data, "new.txt").tolist() == [[8, 2], [0, 0], [5, 1]]
    assert read_inputs(["a b"], stored(data), Lengths).tolist() == [[3, 2]]
