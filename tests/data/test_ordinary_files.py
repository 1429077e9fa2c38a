"""Files as people have them open, and give the values that they hold."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from datastack import ArrayDataset, DatastackError
from mlgym.data.images import images
from mlgym.data.prepare import as_data
from mlgym.data.table import table
from support.outside import shared_data


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", target="y", **options):
        (tmp_path / name).write_text(content)
        return as_data(table(tmp_path / name, target, **options))

    return read


def names(data):
    return [column.name for column in data.columns]


ROWS = [(1.5, "New York", "up"), (-20.25, "Rome", "down"), (3.0, "Rome", "up")]
LAYOUTS = {
    "aligned.data": "     x  city        y\n"
    + "".join(f'{x:6}  "{c}"{" " * (10 - len(c))}{y}  \n' for x, c, y in ROWS),
    "tabs and spaces.txt": "x city  y\n" + "".join(f'{x}  "{c}"\t{y}\n' for x, c, y in ROWS),
    "r.txt": '"x" "city" "y"\n' + "".join(f'"{i + 1}" {x} "{c}" "{y}"\n' for i, (x, c, y) in enumerate(ROWS)),
    "r.csv": '"x","city","y"\n' + "".join(f'"{i + 1}",{x},"{c}","{y}"\n' for i, (x, c, y) in enumerate(ROWS)),
    "named rows.tsv": "x\tcity\ty\n" + "".join(f"car {i}\t{x}\t{c}\t{y}\n" for i, (x, c, y) in enumerate(ROWS)),
    "t.jsonl": "".join(json.dumps({"x": x, "city": c, "y": y}) + "\n" for x, c, y in ROWS),
    "cr.jsonl": "".join(json.dumps({"x": x, "city": c, "y": y}) + "\r" for x, c, y in ROWS),
    "t.json": json.dumps([{"x": x, "city": c, "y": y} for x, c, y in ROWS], indent=2),
    "t.arff": "% note\n@RELATION r\n@ATTRIBUTE 'x' REAL\n@attribute city {'New York', Rome}\n@attribute y { up, down}\n"
    "\n@data\n% note\n1.5,'New York',up\n-20.25,Rome,down\n3, Rome, up\n",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(read, name):
    data = read(LAYOUTS[name], name)
    assert (names(data), data.columns[1].categories) == (["x", "city"], ("New York", "Rome"))
    assert data.rows.x.tolist() == [[1.5, 0], [-20.25, 1], [3, 1]]
    assert data.rows.labels.tolist() == ["up", "down", "up"]


@pytest.mark.parametrize("delimiter", [None, " "])
def test_aligned_columns_without_a_header(read, delimiter):
    data = read("    1.26   -0.66\n   -1.32   -0.5\n", target="column_2", header=False, delimiter=delimiter)
    assert (data.rows.x.ravel().tolist(), data.targets.tolist()) == (pytest.approx([1.26, -1.32]), [-0.66, -0.5])


def test_a_gap_between_spaces_shifts_no_value(read):
    np.testing.assert_array_equal(read("a b y\n1 2 u\n3  v\n").rows.x, [[1, 2], [3, np.nan]])
    with pytest.raises(DatastackError, match="has 2 cells, not 3"):
        read("a   b   y\n1   2   u\n3       v\n4   5   u\n")


@pytest.mark.parametrize("label", ["up", "y"])
def test_a_sparse_header(read, label):
    data = read(f"y,x,,\nn,0.5,,\n{label},1.5,more,text\nn,2.5,,\n", drop=["Unnamed: 2", "Unnamed: 3"])
    assert (data.rows.x.ravel().tolist(), data.rows.labels.tolist()) == ([0.5, 1.5, 2.5], ["n", label, "n"])


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "cells",
    [("37,987.55", "1,200"), ("37.987,55", "1.200"), ("37 987,55", "1 200"), ("37'987.55", "1'200")],
)
@pytest.mark.parametrize("above", [0, 300])
def test_separators_of_thousands_that_leave_no_doubt(read, delimiter, cells, above):
    rows = [f'"{cell}"{delimiter}{label}' for cell, label in [*[("7", "u")] * above, *zip(cells, "uv", strict=True)]]
    assert read("\n".join([f"x{delimiter}y", *rows])).rows.x[-2:, 0].tolist() == pytest.approx([37987.55, 1200])


def test_numbers_as_spreadsheets_and_accountants_write_them(read):
    data = read('x,y\n(1.5),u\n"2,000.5-",v\n#DIV/0!,u\n１２．５,v\n4,u\n')
    np.testing.assert_array_equal(data.rows.x.ravel(), [-1.5, -2000.5, np.nan, 12.5, 4])


def test_a_comma_before_three_digits_is_settled_by_other_numbers_or_refused(read):
    assert read('x,z,y\n"1,200",0.5,u\n3,1,v\n').rows.x[0, 0] == 1200
    assert read('x,y\n"1,200",u\n"1,234,567",v\n').rows.x[0, 0] == 1200
    with pytest.raises(DatastackError, match=r"'1,200' could be a fraction.*`thousands: ','`"):
        read('x,y\n"1,200",u\n3,v\n')


@pytest.mark.parametrize("levels", [("1. Yes", "2. No"), ("1 low", "2 high"), ("2 door", "4 door"), ("<5", ">5")])
def test_numbered_categories(read, levels):
    assert read("c,y\n" + f"{levels[0]},u\n{levels[1]},v\n" * 2).columns[0].categories == levels


def test_a_quoted_line_break_in_a_category(read):
    assert read('c,y\n"dark\nblue",u\nred,v\n').columns[0].categories == ("dark\nblue", "red")


def test_a_test_file_whose_labels_end_in_a_full_stop(read, tmp_path):
    (tmp_path / "test.csv").write_text("x,y\n5,down.\n6,up.\n")
    data = read("x,y\n1,up\n2,down\n", test=tmp_path / "test.csv")
    assert (data.classes, data["test"].rows.labels.tolist()) == (("down", "up"), ["down", "up"])


def test_a_nul_byte_is_not_blamed_on_the_encoding(read):
    with pytest.raises(DatastackError, match="line 3, holds a NUL byte"):
        read("x,city,y\n1.5,Rome,up\n2.5,Oslo\0,down\n")


def test_all_bad_columns_are_reported_at_once(read):
    with pytest.raises(DatastackError, match=r"(?s)4 columns.*'y'.*'a'.*'c'.*'b'"):
        read("a,b,c,fine,y\n1,2,red,1,u\n2,inf,Red,2,v\nmany,3,red,3,\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"x": 1, "y": 1}\n{"x": \n', "line 2, is not JSON"),
        ("t.json", "[1, 2]", "one JSON object for each row"),
        ("t.jsonl", '{"x": {"a": 1}, "y": 1}\n', "'x' holds struct"),
        ("t.arff", "x,y\n1,2\n", "cannot be read as ARFF"),
        ("t.arff", "@relation r\n@attribute x real\n@attribute y real\n@data\n1\n", "line 5: it has 1 values, not 2"),
    ],
)
def test_damaged_records(read, name, content, message):
    with pytest.raises(DatastackError, match=message):
        read(content, name)


COUNT = np.arange(200)
RNG = np.random.default_rng(0)
IDENTIFIERS = {
    "from 1": COUNT + 1,
    "falling": 5000 - COUNT,
    "in tens": 10 * COUNT,
    "with deleted rows": np.sort(RNG.choice(2000, 200, replace=False)),
    "shuffled": RNG.permutation(200),
    "of joined files": np.r_[COUNT[:120], COUNT[:80]],
    "with a gap": np.where(COUNT == 7, np.nan, COUNT),
    "text": [f"u{number}" for number in RNG.permutation(200)],
    "empty": np.full(200, np.nan),
}
MEASUREMENTS = {
    "age": RNG.integers(18, 90, 200),
    "hour": COUNT % 24,
    "price": RNG.choice(900_000, 200, replace=False),
    "sorted population": np.sort(RNG.lognormal(13, 1, 200).round()),
    "sorted year": np.sort(RNG.integers(1970, 2020, 200)),
    "dose": np.linspace(0, 1, 200),
}


@pytest.mark.parametrize("kind", [*IDENTIFIERS, *MEASUREMENTS])
def test_a_column_that_counts_or_names_the_rows_is_no_input(read, kind):
    values = (IDENTIFIERS | MEASUREMENTS)[kind]
    content = pd.DataFrame({"X": values, "noise": RNG.normal(size=200), "y": COUNT // 100}).to_csv(index=False)
    data = read(content)
    assert names(data) == ["X", "noise"][kind in IDENTIFIERS :]
    assert list(data.reader["left_out"]) == ["X"] * (kind in IDENTIFIERS)
    assert names(read(content, **{"categorical" if kind == "text" else "numeric": "X"})) == ["X", "noise"]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_image_shows(tmp_path, mode, ink):
    pixels = np.full((2, 2, 4), ink, np.uint8)
    pixels[..., 3] = [[255, 0], [0, 0]]
    (tmp_path / "a").mkdir()
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a" / "0.png")
    sample = images(tmp_path, channels=1).rows.samples([0])
    assert (255 * sample.ravel()).round().tolist() == [ink, 128, 128, 128]


def test_a_components_data_frame_is_read_as_a_table():
    frame = pd.DataFrame({"n": [1.5, None, 3, 4], "flag": [True, False] * 2, "c": list("abab")})
    data = as_data((frame, [0, 1, 0, 1]))
    np.testing.assert_array_equal(data.rows.x, np.float32([[1.5, 1, 0], [np.nan, 0, 1], [3, 1, 0], [4, 0, 1]]))
    assert (data.columns[2].categories, data.spec((3,)).is_table) == (("a", "b"), True)


@pytest.mark.parametrize("dtype", [np.longdouble, object])
def test_arrays_of_types_that_torch_lacks(dtype):
    x, y = np.array([[1.5], [2]], dtype), np.array([0.5, 1], dtype)
    for built in ((x, y), ArrayDataset(x, y)):
        np.testing.assert_array_equal(as_data(built).rows.x, np.float64([[1.5], [2]]), strict=True)


@pytest.mark.parametrize(
    ("name", "settings", "shape", "left_out"),
    [
        ("housing.data", {"target": "column_14", "header": False}, (506, 13), []),
        ("glass.data", {"target": "column_11", "header": False}, (214, 9), ["column_1"]),
        ("diabetes.arff", {"target": "class"}, (768, 8), []),
        ("Wage.csv", {"target": "wage"}, (3000, 11), ["Unnamed: 0"]),
        ("telco.csv", {"target": "Churn"}, (7043, 19), ["customerID"]),
        ("adult.data", {"target": "column_15", "header": False, "test": "adult.test"}, (48842, 14), []),
    ],
)
def test_real_tables(name, settings, shape, left_out):
    folder = shared_data("tables")
    data = table(folder / name, **settings | ({"test": folder / settings["test"]} if "test" in settings else {}))
    assert (data.rows.shape, list(data.reader["left_out"])) == (shape, left_out)
