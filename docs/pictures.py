"""Takes the guides' pictures from the served page: `python -m docs.pictures [NAME …]`."""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks.browser import PATIENCE_MS, Tab, find_chromium, free_port, serving
from explorer.cli import main

GUIDES = Path(__file__).parent / "guides"
MASKED = "--kernel mine.cpp --s0 4096 --s1 4096 --causal-mask"


def race(tab: Tab, folder: Path) -> None:
    kernel, store = folder / "mine.cpp", "TSTORE(to, weight);"
    kernel.write_text(kernel.read_text().replace(f"HAND_OVER(PIPE_V, PIPE_MTE3);\n            {store}", store))
    expect(tab.page.locator(".fa-verdict")).to_have_text("wrong", timeout=PATIENCE_MS)


def blocks(tab: Tab, folder: Path) -> None:
    tab.show("Blocks")


def tune(tab: Tab, folder: Path) -> None:
    tab.show("Search")
    tab.click("Tune this shape")


def lengths(tab: Tab, folder: Path) -> None:
    tab.show("Size a model")
    tab.enter("Lengths", "512, 1024, 2048, 4096, 8192")
    tab.click("Tune each length")


def board(tab: Tab, folder: Path) -> None:
    tab.show("Your board")
    tab.page.get_by_label("Measurements").set_input_files(folder / "times.csv")


def source(tab: Tab, folder: Path) -> None:
    tab.show("Source")


# What is served, what is done on the page, and the window's height.
SCENES: dict[str, tuple[str, Callable[[Tab, Path], None], int]] = {
    "race": (MASKED, race, 720),
    "blocks": (MASKED, blocks, 720),
    "tune": ("--s0 4096 --s1 4096", tune, 720),
    "lengths": ("--model config.json --s0 512 --s1 512", lengths, 1100),
    "board": ("", board, 800),
    "source": ("--kernel mine.py --set s0=4096 s1=4096 causal_mask=on", source, 720),
}


def take(name: str, browser: Browser, folder: Path) -> None:
    flags, act, height = SCENES[name]
    shutil.copytree(GUIDES / "examples", folder, dirs_exist_ok=True)
    main(["new", str(folder / "mine.cpp")])
    main(["new", str(folder / "mine.py"), "--from", "attention"])
    port, tab = free_port(), Tab(browser)
    command = [sys.executable, "-m", "explorer", "serve", *flags.split(), "--no-browser", f"--port={port}"]
    with serving(command, port, folder) as url:
        tab.page.set_viewport_size({"width": 1280, "height": height})
        tab.open(f"{url}/app")
        tab.settle()
        act(tab, folder)
        tab.settle()
        tab.page.mouse.move(0, 0)
        picture = Image.open(io.BytesIO(tab.page.screenshot()))
        tab.page.close()
    picture.quantize(method=Image.Quantize.FASTOCTREE).save(GUIDES / "pictures" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=find_chromium(playwright), args=["--disable-gpu"])
        for name in sys.argv[1:] or SCENES:
            with tempfile.TemporaryDirectory() as folder:
                take(name, chromium, Path(folder))
