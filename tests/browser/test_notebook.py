import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.browser import ROOT, free_port, serving
from sim import Attention, simulate

pytestmark = pytest.mark.browser


@pytest.fixture
def lab(browser, tmp_path):
    shutil.copy(ROOT / "docs" / "example.ipynb", tmp_path)
    port = free_port()
    settings = tmp_path / "settings" / "@jupyterlab" / "notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')  # draw every cell
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    command += ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
    command += [
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR")
    env = {name: str(tmp_path / name) for name in folders}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(tmp_path / "settings"), "PYTHONPATH": str(ROOT)}
    with serving(command, port, tmp_path, env) as url:
        yield f"{url}/lab/tree/example.ipynb?token=test"


def test_the_example_notebook_is_live(lab, tab):
    page = tab.page
    page.goto(lab)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(page.locator(".jp-OutputArea table").first).to_contain_text("deadlock")
    expect(page.locator(".fa-time")).to_have_text(f"{simulate(Attention(s0=1024, s1=4096)).time_us:.2f} µs")
    standing_alone = page.locator(".fa-table", has_text="bytes a slot")
    expect(standing_alone).to_contain_text("32,768")

    tab.enter("HEAD_SIZE", 48)
    expect(page.locator(".fa-time")).to_have_text(
        f"{simulate(Attention(s0=1024, s1=4096, head_size=48)).time_us:.2f} µs"
    )
    expect(standing_alone).to_contain_text("12,288")
    tab.enter("S1", 2048)
    page.wait_for_function(
        """Bokeh.documents.flatMap((each) => [...each.all_models])
            .some((model) => model.name === "work" && Math.max(...model.data.tile) === 7)"""
    )
    tab.show("Files")
    expect(page.get_by_label("As a template line")).to_have_value(re.compile("<1024, 48, 2048"))
    page.goto("about:blank")
