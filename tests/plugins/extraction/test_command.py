import json

import pytest

from support.extraction import extract
from support.pdfs import LEI_LIST, annual_report, pdf


def test_each_file_gets_its_line_and_a_bad_one_stops_nothing(save, trouble, tmp_path):
    contents = [pdf("hang"), annual_report(2018), b"text", pdf("crash"), annual_report(2019)]
    files = [*(save(content, f"{index}.pdf") for index, content in enumerate(contents)), tmp_path / "missing.pdf"]
    lei = save(LEI_LIST.encode(), "lei.csv")
    done = extract(*files, "--lei", lei, "--plugin", trouble, "--max-seconds", 2, "--workers", 2)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, [line["file"] for line in lines]) == (1, list(map(str, files)))
    for index, words in {0: "limit of 2 seconds", 2: "not a PDF", 3: "crashed the parser", 5: "No such file"}.items():
        assert list(lines[index]) == ["file", "error"] and words in lines[index]["error"]
    assert list(lines[4]) == ["file", "pages", "fields"]
    assert lines[4]["fields"]["fiscal_year"] == {"value": 2019, "confidence": 0.95, "page": 1}
    assert lines[1]["fields"]["lei"]["value"] == "529900AAAAAAAAAAAA01"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.pdf", "--fields", "year"], "no field 'year'"),
        (["a.pdf", "--lei", "missing.csv"], "The LEI list missing.csv cannot be used"),
        (["worker"], "needs the server's --queue"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    done = extract(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr and "Traceback" not in done.stderr
