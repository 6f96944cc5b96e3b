"""A user's kernel on the page, and its file saved again."""

import json

import pytest

from explorer.cli import main
from explorer.dashboard import TITLES
from explorer.links import Link, parameters, read_parameters
from explorer.markup.inspector import inspection
from sim import Attention, load_kernel, verify
from sim.formats.saved import dump_config
from sim.kernels.registry import STARTING_POINTS
from sim.offers.patterns import PATTERNS
from tests.explorer.served import Served

MINIMAL = STARTING_POINTS["minimal"].read_text()
TWICE = "        c.exp(self.tiles[slot], self.tiles[slot])\n"
CASES = "A saved configuration, CSV, or generated_cases"
BARE = """
from sim.lang import Constants, Kernel, fp32

class Nothing(Constants):
    pass

class Copy(Kernel[Nothing]):
    def declare(self):
        self.x, self.tile = self.input("x", 16, 64, fp32), self.buffer("UB", "tile", 16, 64)

    def vector(self, c):
        c.load(self.tile, self.x)
"""


def serve(folder, text=MINIMAL, **given):
    (folder / "Mine.py").write_text(text)
    return Served(folder / "Mine.py", given)


@pytest.fixture
def served(tmp_path):
    return serve(tmp_path, rows=512)


@pytest.mark.thorough(one_in=2)
@pytest.mark.parametrize("start", ["lite", "bare"])
def test_every_view_and_the_report_take_a_users_kernel(start, tmp_path):
    served = serve(tmp_path, BARE if start == "bare" else STARTING_POINTS[start].read_text())
    store = served.store
    served.save("\nclass ", "\n# saved again\nclass ")
    for view in TITLES.keys() - {"accuracy"}:
        assert (served.page.show(view).verdict, store.message, store.broken_save) == ("ok", "", "")
    assert "Mine.py, version 1" in served.page.show("files").save("Save report")
    assert "Mine.py:" in inspection(store.result.trace, int(store.result.trace.work.row[0]))


def test_views_say_what_a_kernel_lacks(tmp_path):
    served = serve(tmp_path, BARE)
    assert "no output or no method `reference`" in served.page.show("numerics").text
    assert "has no constants" in served.page.show("search").text
    served.save("    pass", "    spare: int = 1")
    assert "A map needs two constants" in served.page.text
    assert "no search space" in served.page.text


def test_a_users_kernel_is_replayed_mapped_and_tuned(served):
    page = served.page.show("numerics")
    assert "replaypassed" in page.text
    assert "only its output and error" in page.text
    page.show("search").click("Map")
    (chart,) = page.charts("SweepMap")
    assert [axis.axis_label for axis in chart.axis] == ["SLOTS", "BLOCK_ROWS"]
    page.click("Tune this shape")
    page.click("Load the winner")
    (row,) = (row for row in page.table("against the defaults") if "winner" in row[""])
    assert page.styled("fa-time") == [row["time"]]
    served.save("range(cfg.rows // cfg.block_rows)", "range(cfg.rows // cfg.block_rows)[::-1]")
    assert not page.table("against the defaults")


def test_input_patterns_serve_a_users_attention(tmp_path):
    page = serve(tmp_path, STARTING_POINTS["attention"].read_text(), s1=512).page.show("numerics")
    assert tuple(page.widget("Inputs").options) == PATTERNS
    page.enter("Inputs", "rising-max")
    replayed = verify(page.store.setup.config, inputs="rising-max")
    assert f"passed: largest error {replayed.max_abs_error:.3g} " in page.text


def test_a_save_keeps_the_constants_and_pins_the_version_before(served):
    store, other = served.store, served.new_tab().store
    store.change({"tile_rows": 8})
    before = store.result
    served.save(TWICE, TWICE * 2)
    assert store.baseline is before
    assert (store.setup.config.rows, store.setup.config.tile_rows, other.setup.config.tile_rows) == (512, 8, 16)
    assert store.result.instructions > before.instructions
    assert other.result.verdict == served.new_tab().verdict == "wrong"
    assert f"against version 1: {before.time_us:.2f} µs" in served.page.text
    old, new = (chart.title.text for chart in served.page.show("compare").charts("Gantt"))
    assert old.startswith("Baseline: Mine.py, version 1")
    assert new.startswith("Current: Mine.py, version 2")
    assert parameters(Link(store.setup, store.pinned), store.start) == {"tile_rows": "8"}


def test_constants_come_and_go_and_a_new_default_shows(served):
    store, page = served.store, served.page
    served.save("    slots: int", "    spare: int = 3\n    slots: int")
    page.enter("SPARE", 5)
    page.enter("SLOTS", 3)
    served.save("    spare: int = 3\n", "")
    assert "spare = 5 is not kept" in store.message
    assert page.widget("SPARE") is None
    assert {"": "SPARE", "baseline": "5", "current": "–"} in page.show("compare").table("baseline")
    served.save('constant(256, "COLS"', 'constant(128, "COLS"')
    assert (store.result.config.cols, store.result.config.slots) == (128, 3)


def test_a_tab_on_another_kernel_gets_the_newest_version_when_it_returns(served):
    store = served.store
    store.change({"slots": 1})
    mine = store.setup.config
    store.load(Attention())
    served.save(TWICE, TWICE * 2)
    assert (store.setup.config, store.pinned) == (Attention(), None)
    store.load(mine)
    assert (store.result.verdict, store.result.config.slots) == ("wrong", 1)


@pytest.mark.parametrize(
    ("old", "slip"),
    [
        ("cfg = self.cfg\n", "cfg = = slip\n"),
        ("cfg = self.cfg\n", "cfg = slip\n"),
        ("c.set(*self.free)\n", "c.set(slip)\n"),
        ('np.exp(inputs["x"][rows])', "slip"),
        ("\n\nclass Exponential", "\n    def __post_init__(self): slip\nclass Exponential"),
    ],
)
def test_a_broken_save_shows_its_line_and_keeps_the_result(served, old, slip, caplog):
    store, before = served.store, served.store.result
    served.save(old, slip)
    assert f"Mine.py, line {served.line_of('slip')}: " in store.broken_save
    assert (store.result, store.stale, store.pinned) == (before, False, None)
    assert served.new_tab().store.result.config == before.config
    served.save(slip, old)
    assert (store.broken_save, store.pinned, caplog.text) == ("", None, "")


def test_a_slip_that_only_some_constants_meet_keeps_the_last_result(served):
    served.save("cfg = self.cfg\n", "cfg = self.cfg\n        1 / (cfg.slots - 3)\n")
    store, before = served.store, served.store.result
    store.change({"slots": 3})
    assert f"Mine.py, line {served.line_of('1 / (')}: ZeroDivisionError" in store.message
    assert (store.setup.config, store.result, store.stale) == (before.config, before, False)


def test_no_link_upload_or_saved_configuration_runs_a_file(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran, other = tmp_path / "ran", tmp_path / "other.py"
    other.write_text(f"open({str(ran)!r}, 'w').close()\n{MINIMAL}")
    store, page = served.store, served.page.show("files")
    for name in ("other.py", str(other)):
        for key in ("kernel", "baseline.kernel"):
            link, (message,) = read_parameters({key: name}, store.start, ["timeline"])
            assert "is not served" in message
            assert (link.baseline or link.setup) == store.start
        store.load(Attention())
        saved = json.loads(dump_config(*store.start)) | {"kernel": name}
        page.upload(CASES, {"saved.json": json.dumps(saved)})
        assert "runs only if the server was started on it" in page.text
    for label in (CASES, "Load a full listing"):
        page.upload(label, {"other.py": other.read_bytes()})
    assert ["other.py" in error for error in page.styled("fa-error")] == [True, True]
    assert not ran.exists()

    page.upload(CASES, {"saved.json": dump_config(*store.start)})
    assert store.result.config == store.start.config
    assert read_parameters({"kernel": "Mine.py"}, store.start, ["timeline"]) == (Link(store.start), [])
    load_kernel(other)
    assert ran.exists()


@pytest.mark.parametrize(
    "flags", ["--kernel absent.py", "--kernel matmul --set s0=1", "--chip none", "--s1 x", "--blocks 2"]
)
def test_serve_refuses_bad_flags_before_it_listens(flags, capsys):
    assert main(["serve", "--no-browser", "--port", "0", *flags.split()]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
