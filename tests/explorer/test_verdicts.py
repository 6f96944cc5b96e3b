"""What the page and the report say of a verdict: when they know it, what stands beside it, and where its faults lie."""

import asyncio
import json
import re
import threading

import pytest

from explorer.dashboard import TITLES
from explorer.markup.inspector import inspection
from sim import Attention
from tests.explorer.page import Page, words
from tests.explorer.test_own_kernel import BARE, MINIMAL, TWICE, serve

CAVEAT = "only ordering was checked"
LOADED, COMPUTED = '        c.sync("MTE2", "V")\n', '        c.sync("V", "MTE3")\n'
# Right but for inputs far above the usual, which only the pattern large-logits has.
CLIPPING = """
from sim.lang import Constants, Kernel, fp32

class Clip(Constants):
    spare: int = 1

class Clipping(Kernel[Clip]):
    def declare(self):
        self.q, self.o = self.input("q", 32, 64, fp32), self.output("o", 32, 64, fp32)
        self.tile = self.buffer("UB", "tile", 16, 64)
        self.search_space = {"spare": (1, 2)}

    def vector(self, c):
        c.load(self.tile, self.q.part(16, 64, 16 * c.half))
        c.sync("MTE2", "V")
        c.max(self.tile, self.tile, -6)
        c.sync("V", "MTE3")
        c.store(self.o.part(16, 64, 16 * c.half), self.tile)

    def reference(self, rows, inputs):
        return inputs["q"][rows]
"""


def edited(folder, old, new, **constants):
    assert old in MINIMAL
    return serve(folder, MINIMAL.replace(old, new), **constants)


def verdict_in(report):
    return re.search('class="fa-verdict[^>]*>(.*?)<', report)[1]


def labels(page):
    return [text for text in page.show("timeline").data("marks")["text"] if text]


def inspected(result, op):
    trace = result.trace
    row = next(row for row in trace.work.row.tolist() if trace.instruction(row).op == op)
    return words(inspection(trace, row, result.findings))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_without_a_reference_ok_says_that_only_ordering_was_checked(tmp_path, command):
    served = serve(tmp_path, BARE)
    page = served.page
    assert (page.verdict, page.styled("fa-caveat")) == ("ok", [CAVEAT])
    assert page.show("chips").table("core groups")[0]["verdict"] == f"ok ({CAVEAT})"
    assert command("report -o report.html --kernel", served.path).out == f"ok ({CAVEAT}): wrote report.html\n"
    assert f'ok</span></span><span class="fa-caveat">{CAVEAT}<' in (tmp_path / "report.html").read_text("utf-8")
    assert CAVEAT not in serve(tmp_path).page.text + Page(Attention()).text


def test_the_verdict_goes_with_a_change_and_the_fix_follows_the_next(monkeypatch):
    page, may_fix = Page(Attention(s1=6144)), threading.Event()
    monkeypatch.setattr("sim.answers.results.best_fix", lambda *_: may_fix.wait(60) and {"qk_preload": 7})

    async def steps():
        page.enter("QK_PRELOAD", 13)
        assert page.verdict is None
        await until(lambda: page.verdict)
        assert (page.verdict, "Looking for a fix…" in page.text) == ("deadlock", True)
        may_fix.set()
        await until(lambda: "Fix: QK_PRELOAD = 7" in page.text)
        page.click("Fix: QK_PRELOAD = 7")
        await until(lambda: page.verdict == "ok")

    asyncio.run(steps())


def test_no_verdict_stands_while_a_save_is_replayed_and_its_progress_shows(tmp_path):
    served = serve(tmp_path)
    page, seen = served.page, []
    page.store.jobs.param.watch(lambda event: seen.append((page.verdict, dict(event.new))), "running")
    served.save(
        "        cfg = self.cfg\n", "        cfg = self.cfg\n        __import__('time').sleep(0.3 * (cfg == Exp()))\n"
    )
    verdicts = [verdict for verdict, running in seen if running.get("Reloading Mine.py") is not None]
    assert verdicts
    assert (set(verdicts), page.verdict) == ({None}, "ok")


def test_a_save_that_a_newer_one_overtakes_gets_no_verdict(tmp_path):
    served = serve(tmp_path)
    wrong = MINIMAL.replace(TWICE, TWICE * 2)
    served.save("import numpy", f"open({str(served.path)!r}, 'w').write({wrong!r})\nimport numpy")
    assert served.page.verdict is None
    served.file.reload()
    assert served.page.verdict == "wrong"


def test_a_replay_that_fails_overrules_ok_wherever_that_run_is_shown(tmp_path):
    page = serve(tmp_path, CLIPPING).page
    page.click("Pin as baseline")
    assert page.show("chips").table("core groups")[1]["verdict"] == page.show("numerics").verdict == "ok"
    page.enter("Inputs", "large-logits")
    assert page.verdict == "wrong"
    assert "pattern large-logits, seed 0" in page.styled("fa-error")[0]
    assert "There is no fix" in page.text
    page.enter("Inputs", "normal")
    assert page.verdict == page.store.baseline.verdict == verdict_in(page.show("files").save("Save report")) == "wrong"
    assert page.show("chips").table("core groups")[1]["verdict"] == "wrong"
    for spare, verdict in ((2, "ok"), (1, "wrong")):
        page.enter("SPARE", spare)
        assert page.verdict == verdict


def test_the_replay_of_a_saved_report_overrules_the_page(tmp_path):
    page = serve(tmp_path, CLIPPING).page.show("files")
    page.store.inputs = page.store.inputs._replace(pattern="large-logits")
    assert page.verdict == "ok"
    assert (verdict_in(page.save("Save report")), page.verdict) == ("wrong", "wrong")


@pytest.mark.parametrize(("pattern", "verdict"), [("normal", "ok"), ("large-logits", "wrong")])
def test_the_report_command_gives_the_verdict_of_its_replay(pattern, verdict, command, tmp_path):
    (tmp_path / "clip.py").write_text(CLIPPING)
    printed = json.loads(command("report --json -o report.html --kernel clip.py --pattern", pattern).out)
    assert (printed["verdict"], verdict_in((tmp_path / "report.html").read_text("utf-8"))) == (verdict, verdict)


def test_that_there_is_no_fix_is_said(tmp_path):
    page = edited(tmp_path, LOADED, "").page.show("files")
    for shown in (page.text, page.save("Save report")):
        assert "There is no fix to offer, since no near change in its search space helps." in shown
    hanging = BARE.replace("fp32\n", "Event, fp32\n", 1) + '        c.wait(Event("V", "MTE2", 0))\n'
    assert "There is no fix to offer, since it has no constants." in serve(tmp_path, hanging).page.text


def test_each_of_several_races_in_one_memory_is_listed_and_marked(tmp_path):
    page = serve(tmp_path, MINIMAL.replace(LOADED, "").replace(COMPUTED, "")).page
    assert (len(page.styled("fa-error")), "2 errors" in page.text) == (2, True)
    assert labels(page) == [f"Exp 0: {op} races on tile" for op in ("load", "exp", "store")]
    assert page.show("buffers").data("clashes")["text"] == ["load and exp race on slot 0 of tile, and 1 more finding"]
    assert inspected(page.store.result, "exp").count("race, with the") == 2


def test_a_hazard_in_one_pipe_is_marked_and_its_callers_are_named(tmp_path):
    text = MINIMAL.replace(TWICE, "        self.negate(c, slot)\n" * 2 + TWICE)
    text += "\n    def negate(self, c, slot):\n        c.muls(self.tiles[slot], self.tiles[slot], -1)\n"
    served = serve(tmp_path, text, cols=8, tile_rows=8)
    page, call = served.page, served.line_of("self.negate")
    assert labels(page) == ["Exp 0: muls and muls may overlap on tile"]
    assert page.show("buffers").data("clashes")["text"][0].startswith("muls and muls may overlap on tile")
    site = f"Mine.py:{served.line_of('c.muls')} from Mine.py:{call + 1}"
    assert f"pipe-hazard, with the muls at {site}" in inspected(page.store.result, "muls")
    assert "pipe-hazard" not in inspected(page.store.result, "load")


def test_a_race_between_blocks_is_marked_only_in_those_blocks(tmp_path):
    page = edited(tmp_path, "range(cfg.rows // cfg.block_rows)", "[0, 1, 2, 3, 3]").page
    assert page.show("buffers").data("clashes")["text"] == ["blocks 3 and 4 race on o"]
    for block in range(5):
        page.show("timeline").enter("Block (0–4)", block)
        assert labels(page) == ["Exp 0: store races with another block on o"] * (block >= 3)


def test_output_that_no_block_writes_is_marked_on_the_buffer_map(tmp_path):
    page = edited(tmp_path, "range(cfg.rows // cfg.block_rows)", "range(3)").page
    assert (page.verdict, labels(page)) == ("wrong", [])
    assert page.show("buffers").data("clashes")["text"] == ["no block writes part of o"]


def test_a_failed_replay_marks_the_store_of_its_worst_element(tmp_path):
    page = edited(tmp_path, TWICE, f"        if c.block != 2:\n    {TWICE}").page
    (label,) = labels(page)
    assert (page.store.result.trace.block, label.endswith("store writes the worst error")) == (2, True)
    page.enter("Block (0–3)", 1)
    assert not labels(page)


def test_an_instruction_that_breaks_a_limit_is_shown_with_its_line_in_every_view(tmp_path):
    served = serve(tmp_path, CLIPPING.replace("64", "4"))
    page = served.page
    for view in TITLES.keys() - {"accuracy"}:
        assert (page.show(view).verdict, page.store.message) == ("rejected", "")
    for shown in (page.styled("fa-error")[0], page.show("files").save("Save report")):
        assert f"Mine.py:{served.line_of('c.load')})" in shown
