import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.browser import ROOT, free_port, serving
from sim import Attention, simulate
from sim.kernels.registry import CONFIGS
from sim.lang.config import sizes_of
from sim.offers.facts import Facts
from tests.layer.test_models import PLAIN

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("lab")
    shutil.copy(ROOT / "docs" / "example.ipynb", tmp_path)
    notebook = json.loads((tmp_path / "example.ipynb").read_text("utf-8"))
    cell = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    notebook["cells"] = [cell | {"source": "from explorer import Explorer\nExplorer()"}]
    (tmp_path / "bare.ipynb").write_text(json.dumps(notebook))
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
        yield url


def run_all_cells(page, lab, name):
    page.goto(f"{lab}/lab/workspaces/{name}/tree/{name}.ipynb?token=test")
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")


def test_every_view_of_every_kernel_leaves_the_dashboard_live(lab, tab, views_of):
    page = tab.page
    page.set_viewport_size({"width": 1600, "height": 1200})
    page.on("console", lambda line: "Python failed" in line.text and tab.problems.append(line.text))  # only a warning
    run_all_cells(page, lab, "bare")

    def expect_time(config):
        expect(page.locator(".fa-time")).to_have_text(f"{simulate(config).time_us:.2f} µs")

    def show(title):
        tab.show(title)
        expect(page.locator(".fa-tab[aria-selected=true]")).to_have_text(title)
        expect(page.locator(".fa-stage")).to_be_visible()

    for kernel, kind in CONFIGS.items():
        page.get_by_label("Kernel", exact=True).select_option(label=Facts.kind_for(kind).title)
        expect_time(kind())
        for title in views_of(kernel).values():
            show(title)
            if title == "Chips" and kind is Attention:
                tab.click("All other figures")  # it stays open
                expect(page.get_by_label("has_fma")).to_be_attached()
        name = sizes_of(kind)[0]
        tab.enter(kind.constants()[name].label, doubled := 2 * getattr(kind(), name))
        expect_time(kind().replace({name: doubled}))

    show("Size a model")
    expect(page.get_by_text("One attention layer")).to_be_visible()  # Files has such a picker too
    model = json.dumps(PLAIN).encode()
    page.get_by_label("A model's config.json").set_input_files({"name": "config.json", "mimeType": "", "buffer": model})
    expect(page.get_by_label("KV_HEADS", exact=True)).to_have_value("8")
    tab.enter("HEADS", 16)
    expect(page.get_by_text("One attention layer")).to_contain_text("HEADS = 16")
    page.goto("about:blank")


@pytest.mark.thorough
def test_the_example_notebook_is_live(lab, tab):
    page = tab.page
    run_all_cells(page, lab, "example")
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
