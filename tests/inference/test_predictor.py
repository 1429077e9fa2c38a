import gzip
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import mlgym
from datastack.tables import chunks
from mlgym.data import readers, single_rows
from support.runs import invoke, small, sweep, train

pytestmark = pytest.mark.filterwarnings("ignore:In .* rows")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(chunks, "HEAD_LINES", 20)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True), atol=1e-6)


def test_it_gives_what_was_scored_and_needs_no_folder_once_loaded(churn, customers, tmp_path):
    predictor = mlgym.load(shutil.copytree(churn.folder, tmp_path / "copy")).predictor()
    shutil.rmtree(tmp_path / "copy")
    stored = churn.predictions()
    assert_same(predictor.predict(customers.iloc[stored.row]), stored.drop(columns=["row", "target"]))
    assert ((stored["p(yes)"] > 0.3) == (stored.prediction == "yes")).all()


def test_one_row_in_any_form(churn, customers):
    predictor, row = churn.predictor(), customers.iloc[13]
    expected = predictor.predict(customers).iloc[[13]]
    for form in (row, row.to_dict(), [row.to_dict()], customers.iloc[[13]], {name: [row[name]] for name in row.index}):
        assert_same(predictor.predict(form), expected)
    with pytest.raises(mlgym.InputError, match="lacks the column 'age'"):
        predictor.predict(row.drop("age").to_dict())


ODD_CELLS = {
    "age": [None, True, "41", " 41 ", "1,5", "NA", "", np.float32(3.5), 1e39, "old", np.inf],
    "plan": ["basic", " Plus", "Gold", "", "NA", None, np.nan, 7],
    "zip": [1, 1.0, "1", "01", 303, "NA", 4.5, pd.NA],
    "since": ["01/02/2021", "2021-02-01", "02/13/2021", pd.Timestamp("2021-02-01"), "", None, "soon"],
}


def test_few_rows_are_read_as_many_are(churn, customers, monkeypatch):
    def outcome(frame):
        try:
            return next(churn.predictor().new_rows.chunks(frame)).samples.astype(str).tolist()
        except mlgym.InputError as error:
            return str(error)

    for name, cells in ODD_CELLS.items():
        for cell in cells:
            frame = customers.iloc[[1]].assign(**{name: [cell]})
            with monkeypatch.context() as patch:
                patch.setattr(single_rows, "FEW_ROWS", 0)
                expected = outcome(frame)
            assert outcome(frame) == outcome(frame.iloc[0].to_dict()) == expected, (name, cell)


@pytest.mark.parametrize("name", ["new.csv", "new.csv.gz", "new.parquet", "new.jsonl", "stray.csv"])
def test_a_file_in_chunks_gives_what_it_gives_whole(churn, customers, tmp_path, name, request):
    frame = customers.assign(note=['two\n"lines",\n3'] * 150 + ["plain"] * 150).astype({"id": str, "age": float})
    frame.loc[299, "id"] = "last"
    frame.iloc[200:280] = np.nan  # blank rows keep their places
    path, text = tmp_path / name, frame.to_csv(index=False)
    if name.endswith("parquet"):
        frame.to_parquet(path)
    elif name.endswith("jsonl"):
        frame.to_json(path, orient="records", lines=True)
    else:
        text = text.replace("Plus,01", 'Plus,0"1') if name == "stray.csv" else text
        path.write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    predictor = churn.predictor()
    whole = predictor.predict(path, keep="id")
    request.getfixturevalue("small_chunks")
    assert len(list(predictor.stream(path))) > 3 and len(whole) == 300
    pd.testing.assert_frame_equal(predictor.predict(path, keep="id"), whole, atol=1e-6)


def test_the_command_streams_to_every_format(churn, customers, tmp_path, small_chunks):
    customers.assign(id=[*range(299), "last"]).to_csv(tmp_path / "new.csv", index=False)
    expected = churn.predict(customers)
    readings = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    for suffix, read in (readings | {"json": lambda path: pd.DataFrame(json.loads(path.read_text()))}).items():
        output = tmp_path / f"out.{suffix}"
        done = invoke("predict", churn.folder, "--input", tmp_path / "new.csv", "--output", output, "--keep", "id")
        assert done.exit_code == 0, done.stderr
        written = read(output)
        assert written.pop("id").astype(str).tolist() == [*map(str, range(299)), "last"]
        pd.testing.assert_frame_equal(written, expected, check_dtype=False, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("age", "old", "column 'age', data row 291: 'old'"), ("since", "02/13/2021", "since")],
)
def test_a_late_fault_names_its_row_and_leaves_no_output(
    churn, customers, tmp_path, small_chunks, column, cell, message
):
    frame = customers.astype(object)
    frame.loc[290, column] = cell
    frame.to_csv(tmp_path / "new.csv", index=False)
    refused = invoke("predict", churn.folder, "--input", tmp_path / "new.csv", "--output", tmp_path / "out.csv")
    assert refused.exit_code == 2 and message in refused.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["new.csv"]


def test_arrays_stream_from_a_mapped_file(tmp_path, monkeypatch):
    results, x = train(small(tmp_path, epochs=1), tmp_path / "run"), np.load(tmp_path / "blobs.npz")["x"]
    np.save(tmp_path / "x.npy", x)
    monkeypatch.setattr(readers, "CHUNK_VALUES", 6 * 40)
    parts = list(results.predictor().stream(tmp_path / "x.npy"))
    assert list(map(len, parts)) == [40, 40, 40, 30]
    pd.testing.assert_frame_equal(pd.concat(parts), results.predict(x), atol=1e-6)
    with pytest.raises(mlgym.InputError, match="cuda:99"):
        results.predictor(device="cuda:99")


def test_a_registered_reader(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)

    @mlgym.register("data", "recordings")
    def recordings():
        from datastack import ArrayDataset

        return mlgym.Data(ArrayDataset(x, x[:, 0] > 0), reader={"kind": "raw_floats", "width": 3})

    @mlgym.register("reader", "raw_floats")
    def raw_floats(source, settings):
        return np.fromfile(source, np.float32).reshape(-1, settings["width"])

    results = train(small(tmp_path, data={"use": "recordings"}, epochs=1), tmp_path / "run")
    stored = results.predictions()
    x[stored.row].tofile(tmp_path / "new.bin")
    assert results.predict(tmp_path / "new.bin").score.tolist() == pytest.approx(stored.score.tolist(), abs=1e-6)


def test_texts_go_through_the_collator(tmp_path):
    texts = [f"{'a' * (index % 7)}, {'b' * (index % 5)}c" for index in range(60)]
    mlgym.register("data", "words")(lambda: (texts, [text.count("a") > 3 for text in texts]))
    mlgym.register("model", "linear")(lambda: torch.nn.Linear(2, 2))

    @mlgym.register("collator", "letters")
    def letters(rows):
        return torch.tensor([[text.count("a"), text.count("b")] for text, _ in rows]).float(), [y for _, y in rows]

    results = train({"epochs": 1, "data": "words", "model": "linear", "collator": "letters"}, tmp_path / "run")
    stored = results.predictions()
    new = pd.Series([texts[row] for row in stored.row], name="text")
    (tmp_path / "new.txt").write_text("\n".join(new) + "\n")
    new.to_csv(tmp_path / "new.csv", index=False)
    for form in (new, new.tolist(), new.to_numpy(), new.to_frame(), tmp_path / "new.txt", tmp_path / "new.csv"):
        assert results.predict(form).score.tolist() == pytest.approx(stored.score.tolist(), abs=1e-6)


def test_a_loaded_predictor_refuses_code_that_has_changed_since(tmp_path):
    settings = {"scale": 1.0}

    @mlgym.register("model", "scaled")
    class Scaled(torch.nn.Linear):
        def __init__(self):
            super().__init__(6, 2)

        def forward(self, x):
            return super().forward(x) * settings["scale"]

    predictor = train(small(tmp_path, model="scaled", epochs=1), tmp_path / "run").predictor()
    assert len(predictor.predict(np.zeros((2, 6)))) == 2
    settings["scale"] = 2.0
    with pytest.raises(mlgym.InputError, match="scale"):
        predictor.predict(np.zeros((2, 6)))


def test_two_predictors_keep_their_own_values_of_a_shared_variable(tmp_path):
    learned = {"scale": 1.0}

    @mlgym.register("model", "calibrated")
    class Calibrated(torch.nn.Linear):
        def __init__(self):
            super().__init__(6, 2)

        def finalize(self, train, val):
            learned["scale"] = 100 * self.weight.sum().item()

        def forward(self, x):
            return super().forward(x) * learned["scale"]

    results = train(small(tmp_path, model="calibrated", epochs=1, seed=sweep(0, 1)), tmp_path / "run")
    x, predictors = np.load(tmp_path / "blobs.npz")["x"], {job: results.predictor(job) for job in results.state.jobs}
    for job, predictor in predictors.items():
        stored = results.predictions(job)
        assert predictor.predict(x[stored.row]).score.tolist() == pytest.approx(stored.score.tolist(), rel=1e-4)
