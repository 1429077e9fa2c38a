import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datastack import DatastackError
from datastack.tables import delimited, read_table
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.data.description import describe
from mlgym.data.prepare import as_data, fingerprint
from mlgym.data.table import table

CLEAN = """age,colour,weight,seen,label
31,red,70.5,2024-01-13,ill
45,blue,,2024-02-01,well
28,,1200.25,2023-12-31,well
52,red,-0.5,2024-03-04,ill
"""
HEAD, *ROWS = CLEAN.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", target="label", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return as_data(table(tmp_path / name, target, **options))

    return read


@pytest.fixture
def frame(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return pd.read_csv(tmp_path / "clean.csv", parse_dates=["seen"])


def test_numbers_categories_dates_and_gaps(read, frame):
    data = read(CLEAN)
    days = (frame.seen - pd.Timestamp(0)).dt.days
    np.testing.assert_array_equal(data.rows.x, np.float32([frame.age, [1, 0, np.nan, 1], frame.weight, days]).T)
    assert data.rows.x.dtype == np.float32
    gaps = (Column("colour", ("blue", "red"), True), Column("weight", None, True))
    assert data.columns == (Column("age"), *gaps, Column("seen"))
    assert (data.task, data.classes, data.targets.tolist()) == ("classification", ("ill", "well"), [0, 1, 1, 0])


SPELLINGS = {
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "padding": (CLEAN.replace(",", " , "), {}),
    "quotes after a space": ("\n".join(' "' + row.replace(",", '", "') + '"' for row in [HEAD, *ROWS]), {}),
    "blank rows": ("\n".join(["", HEAD, "", *ROWS[:2], ",,,,", "  ", *ROWS[2:], ",,", ""]), {}),
    "title": ('"Patients,\nall of them"\nExported:,today,,,\n\n' + CLEAN, {}),
    "trailing delimiter": (CLEAN.replace("\n", ",\n"), {}),
    "trailing delimiter below the header": (HEAD + "\n" + "".join(row + ",\n" for row in ROWS), {}),
    "saved index": ("\n".join(f"{i or ''},{row}" for i, row in enumerate([HEAD, *ROWS])), {}),
    "target in another case": (CLEAN.replace("label", "Label"), {}),
    "usual missing marks": (CLEAN.replace("blue,,", "blue,-,").replace("28,,", "28,NA,"), {}),
    "own missing mark": (CLEAN.replace("blue,,", "blue,-999.0,"), {"missing": -999}),
    "missing mark of one column": (CLEAN.replace("blue,,", "blue,31,"), {"missing": {"Weight": 31}}),
    "missing word of one column": (CLEAN.replace("blue,,", "blue,red,"), {"missing": {"weight": ["red"]}}),
    "thousands": (CLEAN.replace("1200.25", '"1,200.25"'), {"thousands": ","}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), {"name": "t.csv.gz"}),
    "skipped rows": ("a,b,c,d,label\n" + CLEAN, {"skip_rows": 1}),
    "unlabelled row": (CLEAN + "1,green,2,2024-01-01,\n", {"unlabelled": "drop"}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_equals_the_clean_one(read, spelling):
    content, options = SPELLINGS[spelling]
    assert fingerprint(read(content, **options)) == fingerprint(read(CLEAN))


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"])
def test_date_spellings(read, frame, spelling):
    assert fingerprint(read(frame.to_csv(index=False, date_format=spelling))) == fingerprint(read(CLEAN))


def test_parquet_and_excel_equal_the_csv(read, frame, tmp_path):
    frame.set_axis([7, 3, 5, 1]).astype({"colour": "category"}).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["this"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="rows", startrow=2, startcol=1, index=False)
        book.sheets["rows"]["A1"] = "Patients"
    for name in ("t.parquet", "t.xlsx"):
        assert fingerprint(table(tmp_path / name, "label")) == fingerprint(read(CLEAN))
    with pytest.raises(DatastackError, match="no sheet 'row'"):
        table(tmp_path / "t.xlsx", "label", sheet="row")


def numbered(header, row, count=30):
    return "\n".join([header, *(row.format(i=i, y=i % 2) for i in range(count))])


REFUSALS = {
    "'weight', data row 1: '70.5 kg' is not a plain number": CLEAN.replace("70.5", "70.5 kg"),
    "'unknown' is not a plain number.*`missing`": CLEAN.replace("45", "unknown"),
    "'\\$0' is not a plain number": numbered("price,label", "${i},{y}"),
    "'1,200' could be a fraction.*`decimal: ','`": "a;label\n1,200;x\n3;y\n",
    "'1.200' could be a fraction": "a;label\n1.200;x\n3;y\n",
    "day or month may come first.*`date_format`": "a,label\n01/02/2024,x\n03/04/2024,y\n",
    "'2024-02-30' cannot be read as a date": CLEAN.replace("02-01", "02-30"),
    "data row 4: 'inf' is infinite": CLEAN.replace("-0.5", "inf"),
    "has 6 cells, not 5": CLEAN.replace("70.5", "70,5"),
    "runs over several lines": CLEAN.replace("blue", '"blue').replace("52,red", '52,red"'),
    "line 3: a stray quote joins the lines up to 5": CLEAN.replace("02-01,well", '02-01,"well'),
    "data row 31: 'c1x' is the only row of its class": numbered("a,label", "{i},c{y}") + "\n1,c1x",
    "not utf-8 text.*`encoding`": CLEAN.replace("red", "grün").encode("cp1252"),
    "not utf-8 text": (numbered("a,label", "{i},{y}", 5000) + "\n1,ü").encode("cp1252"),
    "several columns named 'age'": CLEAN.replace("colour", "age"),
    "no column 'label'. Did you mean 'labels'": CLEAN.replace("label", "labels"),
    "set `header: false`": "1,2,3\n4,5,6\n",
    "set `delimiter`": "a:label\n1:2\n",
    "is empty": "\n",
    "no rows": HEAD,
    "no column left": "label\nx\ny\n",
    "data row 5.*`unlabelled: drop`": CLEAN + "156,,,,\n",
    "both 'Ill' and 'ill'": CLEAN.replace("ill", "Ill", 1),
    "300 different values in 900 rows": numbered("city,label", "town {i},{y}", 300)
    + 2 * numbered("", "town {i},{y}", 300),
    "no column left.*'patient_id' counts the rows": numbered("patient_id,label", "{i},{y}"),
    "30 different whole numbers.*`task: regression`": numbered("a,label", "{y},{i}"),
    "'Unnamed: 0' has values but no name": ",a,label\n0.5,2,x\n3,4,y\n",
    "no column 'label'. Choose from": ",a,b\n0,2,label\n1,4,other\n",
    "both 'ill' and 'ill.'": CLEAN.replace("ill", "ill.", 1),
    "values but no name": "a,,label\n1,2,x\n3,4,y\n",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_doubtful_file_is_refused_with_its_cause(read, message):
    with pytest.raises((InputError, DatastackError), match=message):
        describe(read(REFUSALS[message]))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(DatastackError, match=f"{name} cannot be read"):
        read(CLEAN, name)


@pytest.mark.parametrize(
    ("labels", "options", "task", "classes"),
    [
        ("1 0 1 0", {}, "classification", (0, 1)),
        ("1.0 2.0 1.0 2.0", {}, "classification", (1, 2)),
        ("TRUE FALSE TRUE TRUE", {}, "classification", (False, True)),
        ("None mild None mild", {}, "classification", ("None", "mild")),
        ("NA EU 1 01", {"categorical": "label"}, "classification", ("01", "1", "EU", "NA")),
        ("1 2.5 3 4", {}, "regression", ()),
        ("10 25 30 45", {"task": "regression"}, "regression", ()),
    ],
)
def test_task_and_classes(read, labels, options, task, classes):
    data = read("a,label\n" + "".join(f"1,{label}\n" for label in labels.split()), **options)
    assert (data.task, repr(data.classes)) == (task, repr(classes))


def test_roles_keep_columns_out_of_the_inputs(read):
    content = "who,when,zip,note,a,u,v\n007,2024-01-02,01,x,1,0.5,2\n7,2024-01-01,1,y,2,1.5,3\n"
    data = read(content, target=["u", "v"], group="who", time="when", drop="note", categorical=["zip"])
    assert data.columns == (Column("zip", ("01", "1")), Column("a"))
    assert (data.groups.tolist(), data.times.tolist()) == (["007", "7"], [19724, 19723])
    assert (data.targets.tolist(), data.spec((2,)).n_outputs) == ([[0.5, 2], [1.5, 3]], 2)
    with pytest.raises(InputError, match="both drop and target"):
        read(CLEAN, drop="label")


def test_a_test_file_is_matched_by_name(read, tmp_path):
    test = tmp_path / "test.csv"
    test.write_text("Label;seen;weight;Colour;age;extra\nill;1970-01-02;1,5;green;;x\nill;1970-01-03;2;RED;3;x\n")
    data = read(CLEAN, test=test)
    assert {name: rows.tolist() for name, rows in data.splits.items()} == {"train": [0, 1, 2, 3], "test": [4, 5]}
    assert data.columns[:2] == (Column("age", None, True), Column("colour", ("blue", "green", "red"), True))
    np.testing.assert_array_equal(data.rows.x[:, 1], [2, 0, np.nan, 2, 1, 2])
    np.testing.assert_array_equal(data.rows.x[4], [np.nan, 1, 1.5, 1])
    for content, message in {
        CLEAN: "4 rows are in both 'train' and 'test'",
        CLEAN.replace("ill", "illish"): "class 'illish'",
        CLEAN.replace("age", "years"): "lacks the column 'age'",
    }.items():
        test.write_text(content)
        with pytest.raises(InputError, match=message):
            read(CLEAN, test=test)


def test_a_listed_class_of_the_test_file_is_not_dropped_as_unlabelled(read, tmp_path):
    (tmp_path / "test.csv").write_text("a,label\n3,NA\n4,EU\n5,\n")
    data = read("a,label\n1,NA\n2,EU\n", test=tmp_path / "test.csv", categorical="label", unlabelled="drop")
    assert data["test"].rows.labels.tolist() == ["NA", "EU"]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_stray_quote_swallows_no_rows(read, name):
    def with_notes(first, second):
        content = f"Title\na\tlabel\tnote\n1\tx\t{first}\n2\ty\tfine\n3\tx\t{second}\n4\ty\tfine\n".encode()
        return read(gzip.compress(content) if name.endswith(".gz") else content, name, drop="note")

    assert len(with_notes('"two\n""lines"""', '"so" he said').rows) == 4
    for second, end in (("fine", 6), ('"so" he said', 5)):
        with pytest.raises(DatastackError, match=f"line 3: a stray quote joins the lines up to {end}"):
            with_notes('"5 inch', second)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_no_row_is_lost_wherever_a_long_file_is_cut(tmp_path, monkeypatch, end):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)  # which leaves blocks of 1,000 of the longest first lines
    path, count = tmp_path / "t.csv", 3500

    def read_with(row, cell):
        lines = [f"{index:05},{cell if index == row else 'abc'}" for index in range(count)]
        path.write_text(end.join(["n,note", *lines, ""]), newline="")
        return read_table(path).arrow.to_pydict()

    for row in (None, *range(996, 1004), count - 1):
        notes = [f"first line{end}7,second" if index == row else "abc" for index in range(count)]
        assert read_with(row, f'"first line{end}7,second"') == {"note": notes, "n": list(range(count))}
        if row and row < count - 1:
            with pytest.raises(DatastackError, match="quote"):
                read_with(row, '"open')


def test_missing_by_column_spares_the_target(read):
    content = "a,b,label\n0,0,1\n1,1,0\n"
    with pytest.raises(DatastackError, match="`missing` by column"):
        read(content, missing=0)
    np.testing.assert_array_equal(read(content, missing={"b": 0}).rows.x, [[0, np.nan], [1, 1]])
    with pytest.raises(InputError, match=r"`missing`: t\.csv has no column 'c'"):
        read(content, missing={"c": 0})


def test_a_thousands_point_implies_a_decimal_comma_in_any_file(tmp_path):
    pd.DataFrame({"a": ["1.250,5", "2"], "b": ["1.5", "2"], "label": ["x", "y"]}).to_parquet(tmp_path / "t.parquet")
    assert table(tmp_path / "t.parquet", "label", thousands=".", drop="b").rows.x.tolist() == [[1250.5], [2]]
    with pytest.raises(DatastackError, match=r"'1\.5' is not a plain number"):
        table(tmp_path / "t.parquet", "label", thousands=".", drop="a")


def test_f27_one_changed_cell_changes_the_fingerprint(read):
    changes = [("45", "46"), ("blue", "azure"), ("03-04,ill", "03-04,well"), ("age", "years"), ("", "")]
    assert len({fingerprint(read(CLEAN.replace(*change))) for change in changes}) == len(changes)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(2, 300), st.integers(1, 70)),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), (",", ",")]),
)
def test_equals_the_frame_that_pandas_saved(tmp_path_factory, seed, shape, style):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape[1])
    x[rng.random(shape) < 0.1] = np.nan
    frame = pd.DataFrame(x).assign(kind=rng.choice(['a "b"', "c,d", "e;f"], len(x)), y=rng.normal(size=len(x)))
    path = tmp_path_factory.mktemp("table") / "t.csv"
    frame.to_csv(path, sep=style[0], decimal=style[1])
    data = table(path, "y", auto_drop=False)  # a column may be empty
    np.testing.assert_array_equal(data.rows.x, np.c_[x, frame.kind.astype("category").cat.codes].astype(np.float32))
    np.testing.assert_array_equal(data.targets, frame.y)


def test_a_plain_csv_loads_without_the_slow_imports(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    code = (
        "import sys, pathlib, mlgym.data.components as c; assert 'pyarrow' not in sys.modules; c.arrays.digits();"
        "c.table.table(pathlib.Path('t.csv'), 'label'); assert not {'pandas', 'sklearn', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
