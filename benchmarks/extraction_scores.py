"""Scores the extractors on a folder with `pdfs/`, `labels.csv` and `lei.csv.gz`, from the file to the field.

python benchmarks/extraction_scores.py FOLDER                 five folds by issuer, without the issuers set aside
python benchmarks/extraction_scores.py FOLDER --set-aside     trained on those, and scored on the issuers set aside
python benchmarks/extraction_scores.py FOLDER --ship          writes the shipped weights, trained on all
"""

import argparse
import csv
import tempfile
from pathlib import Path

from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

import mlgym
from mlgym_extraction import Pipeline, Settings, classifier, training
from mlgym_extraction.export import export
from mlgym_extraction.issuers import is_set_aside, issuer_group
from mlgym_extraction.names import parse

LEARNED = ["document_type", "report_type"]
CLASSIFIED = ["language", "document_type", "prospectus_type", "report_type", "rule_144a"]
FIELDS = [*CLASSIFIED, "lei", "filing_date", "fiscal_year", "issuer"]


def train(folder, rows, weights):
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        (work / "pdfs").symlink_to((folder / "pdfs").resolve())
        with (work / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        for field in LEARNED:
            config = work / f"{field}.yaml"
            config.write_text((Path(training.__file__).with_name("configs") / config.name).read_text())
            mlgym.run(config, work / field, workers=0, quiet=True)
            export(work / field, weights)


def predict(folder, known, unseen):
    with tempfile.TemporaryDirectory() as weights:
        train(folder, known, Path(weights))
        pipeline = Pipeline(Settings(lei=str(folder / "lei.csv.gz"), weights=weights))
        return [(row, pipeline.extract(folder / "pdfs" / f"{row['id']}.pdf")["fields"]) for row in unseen]


def spelled(field, value):
    """An issuer is right if its name is, whatever its case, punctuation and legal form."""
    text = "" if value is None else str(value)
    return parse(text).core if field == "issuer" else text.lower()


def report(results):
    """A field that is missing or abstains is wrong wherever it has a label."""
    for field in FIELDS:
        labelled = [(row, found.get(field, {}).get("value")) for row, found in results if row[field]]
        truth = [spelled(field, row[field]) for row, _ in labelled]
        given = [spelled(field, value) for _, value in labelled]
        wrong = [pair for pair, a, b in zip(labelled, truth, given, strict=True) if a != b]
        line = f"{field}: {len(truth) - len(wrong)} of {len(truth)}, accuracy {1 - len(wrong) / len(truth):.3f}"
        if field in CLASSIFIED:
            line += f", macro F1 {f1_score(truth, given, labels=sorted(set(truth)), average='macro'):.3f}"
        print(line)
        for row, value in wrong:
            print(f"    {row['id']}: {value!r}, not {row[field]!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set-aside", action="store_true")
    parser.add_argument("--ship", action="store_true")
    options = parser.parse_args()
    rows = training.read_labels(options.folder / "labels.csv", *FIELDS)
    group = {row["id"]: issuer_group(row["issuer"], row["id"]) for row in rows}
    kept = [row for row in rows if not is_set_aside(group[row["id"]])]
    if options.ship:
        train(options.folder, rows, classifier.SHIPPED)
    elif options.set_aside:
        report(predict(options.folder, kept, [row for row in rows if row not in kept]))
    else:
        folds = GroupKFold(5, shuffle=True, random_state=0).split(kept, groups=[group[row["id"]] for row in kept])
        parts = [([kept[index] for index in known], [kept[index] for index in unseen]) for known, unseen in folds]
        report([result for known, unseen in parts for result in predict(options.folder, known, unseen)])


if __name__ == "__main__":
    main()
