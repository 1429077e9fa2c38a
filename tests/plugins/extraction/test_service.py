import hashlib
import hmac
import json

import pytest

import mlgym
from mlgym_extraction.service.callbacks import CallbackRules
from support.extraction import Process, receiver, result_of
from support.pdfs import annual_report, pdf
from support.waiting import wait_until


@pytest.fixture(scope="module")
def allowed():
    with receiver() as server:
        yield server


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="module")
def http(storage, allowed, trouble):
    options = ["--storage", storage, "--callback-host", allowed.host, "--plugin", trouble, "--max-megabytes", 1]
    secrets = {"MLGYM_EXTRACT_TOKEN": "token", "MLGYM_EXTRACT_SECRET": "secret"}
    with (
        Process("serve", "--port", 0, "--workers", 1, "--max-seconds", 2, *options, **secrets) as server,
        server.client(headers={"Authorization": "Bearer token"}) as client,
    ):
        yield client


def submit(http, content, **options):
    response = http.post("/documents", content=content, params=options)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def test_submit_fetch_and_delete(http, storage):
    form = {"files": {"file": ("report.pdf", annual_report())}, "data": {"fields": "fiscal_year", "blocks": "true"}}
    job_id = http.post("/documents", **form).json()["id"]
    result = result_of(http, job_id)
    assert (result["file"], result["blocks"][0]["page"]) == ("report.pdf", 1)
    assert result["fields"] == {"fiscal_year": {"value": 2021, "confidence": 0.95, "page": 1}}
    assert http.delete(f"/documents/{job_id}").status_code == 204
    assert [http.get(f"/documents/{job_id}{end}").status_code for end in ("", "/result")] == [404, 404]
    assert not list(storage.rglob(job_id))


def test_bad_documents_fail_and_stop_no_worker(http, storage):
    contents = {
        "limit of 2 seconds": pdf("hang"),
        "password": pdf("a", encrypt="b"),
        "damaged": b"%PDF-1.4 and no more",
    }
    failing = {words: submit(http, content) for words, content in contents.items()}
    withdrawn, last = submit(http, annual_report()), submit(http, annual_report())
    assert http.get(f"/documents/{last}/result").status_code == 409
    http.delete(f"/documents/{withdrawn}")
    assert result_of(http, last)["pages"] == 1
    for words, job_id in failing.items():
        status = http.get(f"/documents/{job_id}").json()
        assert status["status"] == "failed" and words in status["error"]
    assert not list(storage.rglob(withdrawn))


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"content": b"text"}, 422, "not a PDF"),
        ({"content": b"%PDF-" + bytes(1 << 20)}, 413, "limit of 1 MiB"),
        ({"params": {"fields": "year"}}, 422, "no field 'year'"),
        ({"params": {"calback": "x"}}, 422, "calback"),
        ({"headers": {"Authorization": "Bearer wrong"}}, 401, "needs its token"),
        ({"headers": {"Host": "elsewhere.invalid"}}, 403, "--allow-host"),
        ({"headers": {"Origin": "http://elsewhere.invalid"}}, 403, "not permitted"),
    ],
    ids=["text", "size", "field", "option", "token", "host", "origin"],
)
def test_refusals(http, request_, status, words):
    response = http.post("/documents", **{"content": annual_report()} | request_)
    assert response.status_code == status and words in response.text


def test_a_callback_is_signed_and_retried_and_reaches_only_the_allowed_host(http, allowed):
    with receiver() as other:
        response = http.post("/documents", content=annual_report(), params={"callback": f"http://{other.host}/"})
        assert response.status_code == 422 and "not permitted" in response.text

        allowed.answers += [(307, f"http://{other.host}/"), (503, "")]
        job_id = submit(http, annual_report(), callback=f"http://{allowed.host}/done")
        wait_until(lambda: http.get(f"/documents/{job_id}").json()["callback"]["status"] == "delivered")
        assert (len(allowed.requests), other.requests) == (3, [])
    for headers, body in allowed.requests:
        signature = hmac.new(b"secret", headers["X-MLgym-Timestamp"].encode() + b"." + body, hashlib.sha256)
        assert headers["X-MLgym-Signature"] == f"sha256={signature.hexdigest()}"
        assert json.loads(body) == result_of(http, job_id)


@pytest.mark.parametrize(
    "url",
    ["", "ftp://a.invalid", "http://a.invalid@b.invalid", "http://a.invalid.b.invalid", "http://c.invalid", "http://["],
)
def test_urls_that_only_resemble_an_allowed_host(url):
    rules = CallbackRules(frozenset(["a.invalid", "c.invalid:443"]))
    assert rules.checked("http://A.invalid:81/x").port == 81 and rules.checked("https://c.invalid").host == "c.invalid"
    with pytest.raises(mlgym.InputError):
        rules.checked(url)
