"""Rows that a notebook passes as `(x, y)`."""

import pandas as pd
import pytest
from sklearn.datasets import load_wine
from torch import nn

import mlgym
from mlgym.data.prepare import as_data
from support.runs import train

FRAME, CLASSES = load_wine(as_frame=True, return_X_y=True)
REVERSED = FRAME[FRAME.columns[::-1]]


@pytest.mark.parametrize("data", [(FRAME, CLASSES), {"use": "arrays", "x": FRAME, "y": CLASSES}])
def test_the_columns_of_a_frame_of_numbers_are_matched_by_name(tmp_path, data):
    results = train({"epochs": 1, "data": data, "model": "mlp"}, tmp_path)
    expected = results.predict(FRAME.to_numpy())
    pd.testing.assert_frame_equal(results.predict(REVERSED.assign(id=1)), expected)
    with pytest.raises(mlgym.InputError, match="lacks the column 'proline'"):
        results.predict(FRAME.rename(columns={"proline": "other"}))


def test_splits_match_the_columns_of_their_frames_by_name():
    data = as_data({"train": (FRAME[::2], CLASSES[::2]), "test": (REVERSED[1::2], CLASSES[1::2])})
    assert data["test"].rows.samples(range(89)).tolist() == FRAME[1::2].to_numpy().tolist()


def test_an_mlp_gets_raw_measurements_standardized_and_other_arrays_as_they_are(tmp_path):
    def steps(x, **changes):
        results = train({"epochs": 10, "data": (x, CLASSES.to_numpy()), "model": "mlp"} | changes, tmp_path)
        return len(results.model().preprocess), results.jobs()["val/loss"].item()

    def own_model(data):
        return nn.Linear(data.n_features, data.n_classes)

    raw = FRAME.to_numpy()
    count, loss = steps(raw)
    assert count == 1 and loss == pytest.approx(steps(raw, preprocess="standardize")[1])
    assert steps(raw, preprocess=[], epochs=1)[0] == steps(raw, model=own_model, epochs=1)[0] == 0
    assert steps(raw / 100, epochs=1)[0] == 0
