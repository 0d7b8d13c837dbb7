"""One JupyterLab and one Chromium, shared by the tests of this folder."""

import os
import shutil

import pytest

from tests.browser.lab import Lab

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    missing = pytest.fail if os.environ.get("ZEUS_NB_REQUIRE_BROWSER") == "1" else pytest.skip
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        missing("Chromium is not on PATH. On Debian: apt-get install chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--no-first-run"])


@pytest.fixture(scope="package")
def lab(browser, tmp_path_factory):
    lab = Lab(browser, tmp_path_factory.mktemp("lab"))
    try:
        lab.wait_until_up()
        yield lab
    finally:
        lab.stop()
