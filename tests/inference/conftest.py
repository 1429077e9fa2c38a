import numpy as np
import pandas as pd
import pytest

from support.runs import train


@pytest.fixture(scope="package")
def customers():
    """Numbers, categories and dates, with gaps."""
    rng = np.random.default_rng(0)
    rows = 300
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": rng.integers(18, 80, rows),
            "monthly fee": rng.normal(50, 20, rows).round(2),
            "plan": rng.choice(["Basic", "Plus", "Pro, annual"], rows),
            "zip": rng.choice(["01", "22", "303"], rows),
            "since": (pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(0, 900, rows), "D")).strftime(
                "%d/%m/%Y"
            ),
        }
    )
    risk = (frame.age - 50) / 15 + (frame.plan == "Basic") * 2 + (frame.zip == "01") + rng.normal(size=rows)
    frame["churn"] = np.where(risk > 1.3, "yes", "no")
    frame.loc[::11, "monthly fee"] = frame.loc[::13, "plan"] = np.nan
    return frame


@pytest.fixture(scope="package")
def churn(customers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    customers.to_csv(folder / "customers.csv", index=False)
    data = {"use": "table", "path": str(folder / "customers.csv"), "target": "churn", "categorical": "zip"}
    config = {
        "epochs": 3,
        "data": data | {"drop": "id"},
        "model": {"use": "mlp", "hidden": [8], "batch_norm": True, "dropout": 0.1},
        "optimizer": {"use": "adam", "lr": 0.03},
        "post_processors": [{"use": "threshold", "threshold": 0.3}],
    }
    return train(config, folder / "run")
