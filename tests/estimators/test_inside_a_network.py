"""A torch model may keep a fitted estimator, whose compiled parts are stored with skops."""

import numpy as np
import pytest
import torch
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import mlgym
from support.runs import assert_same_run, crash, small, train

HEADS = {
    "forest": lambda: RandomForestClassifier(3, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=3),
    "neighbours": KNeighborsClassifier,
    "lightgbm": lambda: LGBMClassifier(n_estimators=3, verbosity=-1, n_jobs=1),
}


@mlgym.register("model", "test_with_head")
class WithHead(torch.nn.Module):
    def __init__(self, data: mlgym.DataSpec, head: str, early: bool):
        super().__init__()
        self.layer, self.kind, self.fitted = torch.nn.Linear(data.n_features, 2), head, False
        self.head = HEADS[head]() if early else None

    def prepare(self, train):
        if self.head is not None:
            self.fit_head(train)

    def finalize(self, train, val):
        if self.head is None:
            self.head = HEADS[self.kind]()
            self.fit_head(train)

    def fit_head(self, train):
        self.head.fit(torch.cat([batch.x for batch in train]).numpy(), train.targets.numpy())
        self.fitted = True

    def forward(self, x):
        extra = torch.from_numpy(self.head.predict_proba(x.numpy())).float() if self.fitted else 0
        return self.layer(x) + 3 * extra


@pytest.mark.parametrize(("head", "early"), [("forest", True), *((head, False) for head in HEADS), ("lightgbm", True)])
def test_the_stored_model_gives_the_scored_predictions(tmp_path, monkeypatch, head, early):
    config = small(tmp_path, model={"use": "test_with_head", "head": head, "early": early}, epochs=2)
    results = train(config, tmp_path / "run")
    scored = results.predictions()
    with np.load(config["data"]["path"]) as stored:
        np.testing.assert_allclose(results.predict(stored["x"][scored.row]).score, scored.score, atol=1e-5)
    if early:
        config |= {"checkpoint_seconds": 0}
        crash(config, tmp_path / "killed", lambda event: event.get("epoch") == 2, monkeypatch)
        assert_same_run(mlgym.resume(tmp_path / "killed", quiet=True), results)
