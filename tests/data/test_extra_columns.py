"""Columns that reach a loss by name."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional

import mlgym
from mlgym.data.arrays import arrays
from mlgym.data.prepare import as_data, fingerprint
from mlgym.data.table import table
from mlgym.data.views import shuffle
from support.runs import assert_same_run, stack_sizes, sweep, train


class TwoHeads(nn.Module):
    def __init__(self, data: mlgym.DataSpec):
        super().__init__()
        self.label = nn.Linear(data.n_features, data.n_outputs)
        self.kind = nn.Linear(data.n_features, len(data.extra["kind"].categories))

    def forward(self, x):
        return {"logits": self.label(x), "kind": self.kind(x)}


def weighted_with_kind(predictions, batch):
    label = functional.cross_entropy(predictions["logits"], batch.y, reduction="none")
    kind = functional.cross_entropy(predictions["kind"], batch.extra["kind"], reduction="none")
    return batch.extra["w"] * label + kind


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=100), "b": rng.normal(size=100), "w": rng.random(100)})
    return frame.assign(y=(frame.a > 0).astype(int), kind=np.array(["p", "q", "r"])[np.digitize(frame.b, [-0.5, 0.5])])


def test_a_second_target_and_row_weights_reach_the_loss_in_a_stack(frame, tmp_path):
    mlgym.register("model", "two_heads_by_kind")(TwoHeads)
    mlgym.register("loss", "weighted_with_kind")(weighted_with_kind)
    frame.to_csv(tmp_path / "t.csv", index=False)
    config = {
        "epochs": 4,
        "batch_size": 8,
        "precision": "float64",
        "seed": sweep(0, 1, 2),
        "data": {"use": "table", "path": str(tmp_path / "t.csv"), "target": "y", "extra": ["w", "kind"]},
        "model": "two_heads_by_kind",
        "loss": "weighted_with_kind",
    }
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == [3]
    assert all(job.result.fast_paths["replay"] == "yes" for job in results.state.jobs.values())
    assert_same_run(results, train(config, tmp_path / "plain", plain=True), 1e-8)

    job = next(iter(results.state.jobs.values()))
    rows = frame.iloc[results.predictions(job.id, split="test").row]
    outputs = results.model(job.id)(torch.tensor(rows[["a", "b"]].to_numpy("float32")).double())
    label, kind = (outputs[name].log_softmax(1).detach().numpy() for name in ("logits", "kind"))
    each = np.arange(len(rows))
    expected = -(rows.w * label[each, rows.y] + kind[each, rows.kind.map("pqr".index)]).mean()
    assert job.result.metrics["test/loss"] == pytest.approx(expected)
    assert results.batches(job.id)["test"].extra["w"].tolist() == pytest.approx(rows.w.tolist())
    assert len(results.predict(frame[["a", "b"]])) == 100


def test_extra_columns_follow_their_rows_and_count_as_data(frame, tmp_path):
    frame[:50].to_csv(tmp_path / "t.csv", index=False)
    frame[50:].assign(kind=["q", ""] * 25).to_csv(tmp_path / "test.csv", index=False)
    data = as_data(table(tmp_path / "t.csv", "y", test=tmp_path / "test.csv", extra=["W", "kind"], categorical="kind"))
    assert [column.name for column in data.columns] == ["a", "b"]
    assert list(data.encoded_extra.values())[1][50:52].tolist() == [1, mlgym.UNKNOWN]
    shuffled = shuffle(data)
    assert shuffled.extra["W"][shuffled.rows.samples(range(100))[:, 0].argsort()] == pytest.approx(
        frame.sort_values("a").w
    )

    def with_teacher(teacher):
        np.savez(tmp_path / "rows.npz", x=frame[["a"]], y=frame.y, teacher=teacher)
        return as_data(arrays(tmp_path / "rows.npz", extra=["teacher"]))

    assert fingerprint(with_teacher(np.zeros((100, 2)))) != fingerprint(with_teacher(np.ones((100, 2))))
    with pytest.raises(mlgym.InputError, match="100 rows, but the extra column 'teacher'"):
        with_teacher(np.ones(99))
