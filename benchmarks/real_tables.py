"""The real tables that baselines and searches are scored on."""

from pathlib import Path
from typing import Any

TABLES: dict[str, dict[str, Any]] = {
    "glass": {"path": "glass.data", "target": "column_11", "header": False, "task": "classification"},
    "hitters": {"path": "Hitters.csv", "target": "Salary", "unlabelled": "drop"},
    "auto": {"path": "Auto.csv", "target": "mpg", "drop": ["name"], "missing": "?"},
    "housing": {"path": "housing.data", "target": "column_14", "header": False},
    "diabetes": {"path": "diabetes.arff", "target": "class"},
    "insurance": {"path": "insurance.csv", "target": "charges"},
    "wage": {"path": "Wage.csv", "target": "wage", "drop": ["logwage"]},
    "wine": {"path": "winequality-white.csv", "target": "quality", "task": "regression"},
    "telco": {"path": "telco.csv", "target": "Churn"},
}
SMALL = list(TABLES)[:6]


def data_node(name: str, folder: Path) -> dict[str, Any]:
    return {"use": "table", **TABLES[name], "path": str(folder.resolve() / TABLES[name]["path"])}
