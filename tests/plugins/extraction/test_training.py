from pathlib import Path

import numpy as np
import pytest
import torch

import mlgym
from mlgym_extraction import classifier, training
from mlgym_extraction.export import export
from support.pdfs import PROSE, pdf

CONFIGS = Path(training.__file__).with_name("configs")
# These labels are wrong on purpose, so that the shipped weights cannot give them.
TITLES = {
    "Prospectus": "adhoc,",
    "News release": "prospectus,",
    "Annual Report": "financial_report,q1",
    "Half-year report": "financial_report,year_end",
    "Sustainability Report": "non_financial_report,",
    "User guide": "other,",
}


@pytest.fixture
def config(tmp_path):
    mlgym.register("data", "labelled_pdfs")(training.labelled_pdfs)
    (tmp_path / "pdfs").mkdir()
    lines = ["id,issuer,document_type,report_type"]
    for index, (title, labels) in enumerate(list(TITLES.items()) * 5):
        (tmp_path / f"pdfs/{index}.pdf").write_bytes(pdf(f"{'The ' * index}{title}\n{PROSE}"))
        lines.append(f"{index},Issuer {index // 6},{labels}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))

    def config(field):
        (tmp_path / "config.yaml").write_text((CONFIGS / f"{field}.yaml").read_text())
        return tmp_path / "config.yaml"

    return config


@pytest.mark.parametrize(
    ("field", "answers"),
    [
        ("document_type", {"Prospectus": "adhoc", "News release": "prospectus", "User guide": "other"}),
        ("report_type", {"Annual Report": "q1", "Half-year report": "year_end"}),
    ],
)
def test_a_user_retrains_with_the_shipped_config(config, values, tmp_path, field, answers):
    quicker = {"epochs": 60, "optimizer.lr": 0.03}
    results = mlgym.run(config(field), tmp_path / "run", overrides=quicker, workers=0, quiet=True)
    written = classifier.load(export(tmp_path / "run", tmp_path / "weights"))
    found = {title: values(pdf(f"{title}\n{PROSE}"), weights=str(tmp_path / "weights"))[field] for title in answers}
    assert found == answers

    x = torch.rand(20, 2 * len(written.inputs), generator=torch.Generator().manual_seed(0)) * 2 - 1
    outputs = results.model()(x)
    expected = outputs["probabilities"] if field == "document_type" else outputs.softmax(1)
    np.testing.assert_allclose([written.probabilities(row) for row in x.numpy()], expected.detach(), atol=1e-4)


def test_bad_labels_are_named(config, tmp_path):
    for labels, message in {"0,A,letter": "'letter' is no document_type", "99,A,adhoc": "99.pdf.*No such"}.items():
        (tmp_path / "labels.csv").write_text(f"id,issuer,document_type\n{labels}")
        with pytest.raises(mlgym.InputError, match=message):
            training.labelled_pdfs(tmp_path / "pdfs", tmp_path / "labels.csv", "document_type")
