"""Rows that a notebook passes as `(x, y)`."""

import pandas as pd
import pytest
from sklearn.datasets import load_wine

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
