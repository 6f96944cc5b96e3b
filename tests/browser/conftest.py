import os

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import PATIENCE_MS, Tab, find_chromium, panel_serve
from explorer.views.navigation import TITLES
from sim.kernels.registry import CONFIGS

WITHOUT_A_RUN = {"accuracy", "lengths", "chips", "board", "files"}

expect.set_options(timeout=PATIENCE_MS / 2)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = find_chromium(playwright)
        if chromium is None:
            (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)(
                "no Chromium on the PATH or in $CHROMIUM"
            )
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def served():
    with panel_serve() as url:
        yield f"{url}/app"


@pytest.fixture
def app(browser, request):
    """One server for all tests, started only if there is a browser."""
    return request.getfixturevalue("served")


@pytest.fixture
def views_of(pytestconfig):
    """A kernel's views. Those that show no run are opened for the first kernel only, unless the tests are thorough."""

    def views(kernel):
        wants_all = pytestconfig.option.thorough or kernel == next(iter(CONFIGS))
        return {name: title for name, title in TITLES.items() if wants_all or name not in WITHOUT_A_RUN}

    return views


@pytest.fixture
def new_tab(browser):
    """A console error, or a request to another host, fails the test."""
    tabs = []
    yield lambda: tabs.append(Tab(browser)) or tabs[-1]
    problems = [problem for tab in tabs for problem in tab.problems]
    for tab in tabs:
        tab.page.close()
    assert not problems, "\n".join(problems)


@pytest.fixture
def tab(new_tab):
    return new_tab()
