"""The manual names all of the language, and its kernel is right."""

import re
from pathlib import Path

import sim.lang
from sim import load_kernel, verify
from sim.lang import Core, Kernel

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "reference/language.md").read_text(encoding="utf-8")


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page, re.M | re.S)


def test_the_manual_has_every_public_name():
    in_code = set(
        re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL) + re.findall(r"^    .*", MANUAL, re.M)))
    )
    in_code |= set(re.findall(r"`(\w+)", (DOCS / "reference/operations.md").read_text(encoding="utf-8")))
    public = {name for name in [*vars(Core), *vars(Kernel), *Kernel.__annotations__] if not name.startswith("_")}
    assert {*sim.lang.__all__, *public} - in_code == set()


def test_the_manuals_kernel_is_right(tmp_path):
    (tmp_path / "mine.py").write_text(blocks_of(MANUAL)[0][1], encoding="utf-8")
    result = verify(load_kernel(tmp_path / "mine.py")())
    assert (list(result.findings), result.passed) == ([], True)
