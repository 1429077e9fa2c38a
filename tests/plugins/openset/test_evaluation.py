"""The measures, tables and pictures, and the configs that the tables stand on."""

import math
import re
import sys

import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score
from torch.nn import functional

import mlgym
from mlgym.api import read_study
from mlgym_openset import best, figures, measures, pages, pictures, tables
from mlgym_openset.__main__ import main
from mlgym_openset.ata import OCA
from mlgym_openset.informer import Informer
from mlgym_openset.selected import selected
from support.outside import ROOT

CONFIGS = ROOT / "configs" / "thesis"
IMAGES = {"use": "digits", "images": True}


def run(config, out, **overrides):
    results = mlgym.run(config, out, overrides=overrides, workers=0, quiet=True)
    assert not results.failed
    return results


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo on images, in the place of one of Table 4.5's runs."""
    return run(
        ROOT / "configs" / "demo.yaml",
        tmp_path_factory.mktemp("runs") / "ch4-atis",
        **{"seed": 0, "optimizer.lr": 1e-2, "data.source": IMAGES, "metrics": ["auroc", "aupr", "inlier_f1", "brier"]},
    )


def test_the_demos_dae_rejects_unseen_digits_better_than_its_mlp(demo):
    scores = demo.summary().set_index("algorithm")["outliers/auroc"]
    assert scores["dae"] > scores["mlp"]


def test_delta_ce_compares_the_bins_that_both_splits_fill():
    known = measures.bin_errors(torch.tensor([0.1, 0.2, 0.5, 1.0]), torch.tensor([False, True, True, True]), 4)
    torch.testing.assert_close(known, torch.tensor([0.35, math.nan, 0.5, 0]).double(), equal_nan=True)
    other = measures.bin_errors(torch.tensor([0.1, 0.3, 0.9]), torch.tensor([False, False, False]), 4)
    assert measures.delta_ce(known, [other]) == pytest.approx((0.25 + 0.9) / 2)


def test_base_is_what_random_scores_get():
    positive, scores = torch.arange(50_000) % 5 == 0, torch.rand(50_000, generator=torch.Generator().manual_seed(0))
    expected = measures.random_scores(0.2)
    assert expected["aupr"] == pytest.approx(average_precision_score(positive, scores), abs=0.005)
    assert expected["f1"] == pytest.approx(f1_score(positive, scores > 0.5), abs=0.005)


def test_counts_on_the_published_figures_are_those_of_table_4_3():
    figures = tables.published()["4.3"].figures.values()
    shifted = [{method: row[2] for method, row in rows.items() if method != "BASE"} for rows in figures]
    expected = {"DAE": (1, 0), "ATA": (0, 0), "OCA": (3, 0), "MLP": (0, 3), "MIMO": (0, 3)}
    assert measures.best_and_weak(shifted, 5) == expected


def test_fgsm_takes_the_steps_of_equation_4_16(demo):
    model = selected(demo)[1].models[0]
    batch, mlp = model.splits["test"], model.module.model
    x = model.module.preprocess(batch.x)
    sure = mlp(x).softmax(1).gather(1, batch.y[:, None])[:, 0] > 0.95
    x, y = x[sure], batch.y[sure]
    start = mlp(x).softmax(1)[:, 1]
    for _ in range(5):
        other = mlp(x.requires_grad_()).log_softmax(1).gather(1, 1 - y[:, None])  # falls as the loss does, unrounded
        x = x.detach() + 0.05 * torch.autograd.grad(other.sum(), x)[0].sign()
    assert functional.cross_entropy(mlp(x), y) > 0.1
    curve = measures.fgsm_curve(model.module, batch, 0.05, 5)
    torch.testing.assert_close(curve[-1], mlp(x).softmax(1)[:, 1] - start, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [OCA, Informer])
@torch.no_grad()
def test_the_open_space_bound_holds_and_can_be_reached(kind):
    model = kind(mlgym.DataSpec((1,), classes=(0, 1), positive=1 if kind is OCA else None, open_set=True), [4]).eval()
    for parameter in model.autoencoder.parameters():
        parameter.fill_(3)  # saturated, so that the decoder gives its largest output
    bound = measures.open_space_bound(model)
    assert bound == pytest.approx(4 * 3 + 3 + math.sqrt(0.5 if kind is OCA else 1))
    assert model(torch.tensor([[bound - 0.01], [bound + 0.01]]))["reject"].tolist() == [False, True]


def command(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["mlgym_openset", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code, *capsys.readouterr()


def test_a_table_has_measured_beside_published_figures_and_marks_the_rest(demo, monkeypatch, capsys):
    code, out, err = command(monkeypatch, capsys, "table", "4.3", "--runs", demo.folder.parent)
    dae, ata, *_, base = ([cell.strip() for cell in line.split("|")[2:-1]] for line in out.splitlines()[4:10])
    assert code == 0
    assert dae[:2] == ["DAE", f"{100 * demo.summary()['test/auroc'][0]:.1f} (98.6)"]
    assert ata[:2] == ["ATA", "– (95.4)"]
    assert base[-2] == f"{100 * demo.batches()['test'].positive.double().mean():.1f} (81.9)"
    assert "ch4-newsgroups.yaml" in err and "ch4-atis.yaml" not in err


def test_recording_a_run_changes_its_cells_and_the_counts(demo, tmp_path, monkeypatch, capsys):
    blocks = "".join(f"<!-- generated: {name} -->stale<!-- end -->\n" for name in ("counts", "beat"))
    (tmp_path / "thesis.md").write_text(f"Before\n{blocks}After\n")
    code, *_ = command(monkeypatch, capsys, "record", demo.folder, "--docs", tmp_path, "--note", "on digits")
    recorded = figures.read(tmp_path / "thesis-figures")["ch4-atis"]
    assert code == 0 and recorded.how == "Holdout, one seed; on digits"
    assert recorded.algorithms["dae"]["test/brier"] == pytest.approx([100 * demo.summary()["test/brier"][0]], abs=1e-3)
    assert 0 < recorded.algorithms["dae"]["delta_ce"][0] < 100
    assert "- Holdout, one seed; on digits: `ch4-atis`." in (tmp_path / "thesis-tables.md").read_text()
    # The DAE's AUROC on two splits, its AUPR, F1, Brier score and ΔCE. BASE is left out.
    assert re.fullmatch(r"Before.*Of 6 published cells.*After\n", (tmp_path / "thesis.md").read_text(), re.DOTALL)


def test_counts_follow_the_printed_figures_and_each_metrics_direction():
    rows = {"DAE": [90.0, 5.0, 10.0], "ATA": [90.0, 5.0, None], "BASE": [50.0, 25.0, 25.0]}
    table = tables.Table("", ["test/auroc", "test/brier", "delta_ce"], {"run": rows})
    scores = {
        "dae": {"test/auroc": [88.96], "test/brier": [8.1, 0.5], "delta_ce": [2.0]},
        "ata": {"test/auroc": [87.0], "test/brier": [3.9], "delta_ce": [2.0]},
        "base": {"test/auroc": [10.0]},
    }
    cells = tables.fill(table, {"run": figures.Figures("", scores)})["run"]
    assert pages.tally([cell for row in cells.values() for cell in row]) == [5, 1, 2, 2, 1]
    assert list(map(str, cells["DAE"])) == ["89.0 (90.0)", "**8.1** ± 0.5 (5.0)", "2.0 (10.0)"]


def test_set_ups_may_share_a_run_and_read_other_scores_of_it():
    sources = {"new": {"config": "old", "score": "novelty/{metric}_{split}"}}
    table = tables.Table("", ["test/f1"], {"old": {"ATA": [1.0]}, "new": {"ATA": [2.0]}}, sources=sources)
    cells = tables.fill(table, {"old": figures.Figures("", {"ata": {"test/f1": [3.0], "novelty/f1_test": [4.0]}})})
    assert [rows["ATA"][0].measured for rows in cells.values()] == [3, 4]
    assert table.configs == ["old"]


def test_the_ensemble_meets_the_best_published_method_even_where_a_baseline_is_better():
    scores = {"ensemble": {"test/auroc": [99.3], "outliers/auroc": [90.0], "test/aupr": [99.0]}}
    measured = {
        "beat-ch4-atis": figures.Figures("", scores | {"mlp": {"test/aupr": [99.9]}}),
        "beat-ch4-mnist-7": figures.Figures(
            "", {"ensemble": {"test/auroc": [99.0]}, "lightgbm": {"test/auroc": [99.9]}}
        ),
    }
    found = best.contests(measured)
    assert [(one.method, one.cell.lead) for one in found] == [("MLP", 0), ("DAE", 0.7), ("MLP", -0.8), ("MLP", -0.8)]
    assert re.findall(r"\d / \d / \d", best.counts(found))[-2:] == ["1 / 1 / 1", "1 / 1 / 2"]


def test_the_manuals_tables_and_counts_are_those_of_the_recorded_figures():
    for path, text in pages.generate(ROOT / "docs").items():
        assert path.read_text("utf-8") == text, "run `make docs`"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table", "9"], "no table '9'"),
        (["record", "RUN", "--docs", "OUT"], "in a clone of the repository"),
        (["picture", "uncertainty", "RUN", "OUT"], "needs an informer"),
        (["picture", "errors", "RUN", "OUT", "--algorithm", "ata"], "no finished algorithm 'ata'"),
    ],
)
def test_the_command_names_a_mistake(demo, tmp_path, monkeypatch, capsys, arguments, message):
    paths = {"RUN": demo.folder, "OUT": tmp_path / "out.png"}
    code, _, err = command(monkeypatch, capsys, *(paths.get(word, word) for word in arguments))
    assert code == 2 and message in err


def test_pictures_have_a_panel_for_each_model_that_they_suit(demo):
    (errors,) = pictures.picture(demo, "errors").axes
    assert errors.get_legend_handles_labels()[1] == ["inliers", "rest", "outliers"]
    assert errors.lines[0].get_xdata()[0] == selected(demo)[0].models[0].module.model.boundary.item()
    assert pictures.picture(demo, "reconstructions").axes[0].images[0].get_size() == (3 * 8, 6 * 8)
    (attacked,) = pictures.picture(demo, "fgsm", ["mlp"]).axes
    assert all(line.get_ydata()[0] == 0 > line.get_ydata()[-1] for line in attacked.lines)


def test_nested_cross_validation_stands_on_its_outer_folds(tmp_path):
    config = {
        "epochs": 2,
        "data": {"use": "open_set", "source": {"use": "half_moons", "rows": 200, "outliers": 30}},
        "model": {"use": "informer", "hidden": [4]},
        "metrics": ["accuracy"],
        "validation": {"use": "nested_cv", "outer_folds": 2},
    }
    config["data"] |= {"inliers": [0, 1], "outliers": [2], "multi_class": True}
    results = run(config, tmp_path / "informer")
    (entry,), jobs = selected(results), results.jobs()
    assert [model.job for model in entry.models] == jobs.job[jobs.role == "outer"].tolist()
    scores = 100 * jobs["test/accuracy"][jobs.role == "outer"]
    measured = figures.measure(results)
    assert measured.how == "Nested cross-validation, 2 outer folds, one seed"
    assert measured.algorithms["informer"]["test/accuracy"] == pytest.approx([scores.mean(), scores.std()], abs=1e-3)
    inliers, outliers = pictures.picture(results, "uncertainty").axes[0].collections
    assert (len(inliers.get_offsets()), len(outliers.get_offsets())) == (100, 15)

    config["data"] |= {"inliers": [1], "rest": [0], "multi_class": False}
    results = run(config, tmp_path / "dae", **{"model.use": "dae", "validation": "holdout"})
    assert pictures.picture(results, "contours").axes[0].collections[0].levels.tolist()[::10] == [0, 1]


@pytest.mark.parametrize("name", tables.published())
def test_each_published_method_is_an_algorithm_of_its_config(name):
    table = tables.published()[name]
    for setup, rows in table.figures.items():
        algorithms = {point.algorithm for point in read_study(CONFIGS / f"{table.config(setup)}.yaml").configs}
        wanted = {table.methods.get(method, {}).get("algorithm", method.lower()) for method in rows}
        assert wanted - {"base"} <= algorithms
        assert {len(row) for row in rows.values()} == {len(table.columns)}
