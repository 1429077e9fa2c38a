import os
import shutil
import uuid
from functools import cache, partial

import pytest

from mlboard.app import FRONTEND
from support.board import Server
from support.outside import require


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by the tests that neither stop it nor change its options."""
    with Server(tmp_path_factory.mktemp("board")) as running:
        yield running


@pytest.fixture
def name():
    """A name that no other run on the shared server has."""
    return f"r{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def trained(server, tmp_path_factory):
    """Gives the results of a real run of `support.board_runs`, which the shared server has under the same name."""
    from support.board_runs import train_named

    return cache(partial(train_named, server.root, tmp_path_factory.mktemp("project")))


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("MLGYM_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "chromium is not on PATH; or set MLGYM_TEST_CHROMIUM")
    require(FRONTEND.is_dir(), "the frontend is not built: run `npm ci && npm run build` in mlboard/frontend")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test if the page throws, breaks its content policy or asks another host for anything."""
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda note: "Content Security Policy" in note.text and problems.append(note.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield page
    assert problems == []
