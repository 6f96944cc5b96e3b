"""The Source view, with no browser."""

import re
import shutil
from pathlib import Path

import pytest
from bokeh.events import Tap

from explorer.markup.highlight import highlighted
from explorer.markup.source import WHOLE_FILE, source_pane
from explorer.sources import File, Sources
from explorer.study import begun
from explorer.views.source_pane import SourcePane
from sim import Attention, kernels, load_kernel, simulate
from sim.answers.line_costs import line_costs
from sim.formats.listings import parse_listing
from sim.frontends.recorded import Recorded
from tests.checker.programs import Editor
from tests.explorer.page import Page, words

KERNELS = Path(kernels.__file__).parent
MINIMAL = (KERNELS / "minimal/minimal.py").read_text(encoding="utf-8")
CPP = Path(__file__).parent / "cpp"


def pane(page):
    (found,) = page.parts(SourcePane)
    return found


def rows(markup):
    """By key: the margin's figures, the line's text, and all that follows up to the next line."""
    found = re.findall(
        r'data-line="([^"]*)" style[^>]*>(.*?)<u>\d+</u><code>(.*?)</code>(.*?)(?=<div class="fa-row|$)', markup, re.S
    )
    return {
        words(key): ([words(each) for each in margin.split("</span>")[:-1]], words(text), words(rest))
        for key, margin, text, rest in found
    }


def rows_of(page):
    return rows(pane(page).markup["html"])


def listing(text, name="mine.txt"):
    return Recorded(program=parse_listing(text, name))


@pytest.fixture(scope="module")
def ours():
    return Page(Attention(s1=512), "source")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("python", 'x = """<b>one\n\ntwo\f</b>""" # &amp; </script>\n\tdef f(): pass'),
        ("c++", "/* <i>\n*/ #define A \\\n  1\nint f() { return 'a' < 2; } \"open\n$ @"),
        ("listing", "cube\nset M V 1 in=<b>:1:2 # <img src=x>\n\n  12"),
    ],
)
def test_highlighting_keeps_every_character_as_text(language, text):
    lines = tuple(text.split("\n"))
    coloured = highlighted(File("a", language, lines), range(1, len(lines) + 1))
    assert tuple(map(words, coloured)) == lines
    assert set(re.findall(r"</?(\w+)", "".join(coloured))) == {"i"}
    assert "fa-comment" in "".join(coloured)


def test_the_margin_and_the_table_have_the_figures_of_explain(ours):
    result, shown = ours.store.result, rows_of(ours)
    costs = line_costs(result)
    assert [row["line"] for row in ours.table("text")] == [cost.site for cost in costs.lines[:8]]
    for cost in (costs.lines[0], costs.calls[0]):
        (count, busy, _, critical, gain), text, _ = shown[cost.site]
        assert text == Path(cost.path).read_text(encoding="utf-8").split("\n")[cost.line - 1]
        assert (int(count), float(busy)) == (cost.count, pytest.approx(cost.busy_us, abs=0.005))
        assert critical == f"{cost.critical_us / result.time_us:.1%}"
        assert gain == f"−{1 - cost.if_free_us / result.time_us:.1%}"
    assert "with perfect synchronisation" in ours.styled("fa-floor")[0]


def test_a_bar_goes_to_its_line_and_a_line_lights_its_bars(ours):
    trace, (gantt,) = ours.store.result.trace, ours.charts("Gantt")
    frame, start = trace.to_frame(), trace.window[0]
    first = frame[frame.op == "mmad"].iloc[0]
    gantt._trigger_event(Tap(gantt, x=(first.begin + first.end) / 2 - start, y=2))
    assert ours.store.line == pane(ours).chosen["key"] == first.site
    lit, own = ours.data("lit"), frame[frame.site == first.site]
    assert sorted(lit["begin"][lit["height"] > 0.5]) == pytest.approx(sorted(own.begin - start))
    caller = re.search(r"Called from (attention.py:\d+)", rows_of(ours)[first.site][2])[1]
    pane(ours).picked = {"key": caller}
    assert set(ours.data("lit")["lane"]) == {1, 2}  # the extracts too
    pane(ours).picked = {"key": ""}
    assert not len(ours.data("lit")["lane"])


def test_a_needless_barrier_is_marked_and_patched_in_the_text_that_ran(tmp_path):
    text, count = re.subn(r"(?m)^( +)c\.store\(.*\n", r'\g<0>\1c.barrier("ALL")  # <b>spare</b>\n', MINIMAL)
    assert count
    (path := tmp_path / "mine.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_kernel(path)()
    path.write_text("# saved again\n")
    page = Page(config, "source")
    spare = [row for row in rows_of(page).values() if row[1].endswith("# <b>spare</b>")]
    assert [row[2].split()[0] for row in spare] == ["removable"] * count
    assert re.search(r"(?m)^-.*<b>spare</b>", page.save("Save patch"))
    assert "<b>spare" not in page.markup + pane(page).markup["html"]


def test_a_race_stands_at_both_lines_of_a_listing_and_its_name_is_never_opened(tmp_path):
    (secret := tmp_path / "<i>.py").write_text("the secret\n")
    text = Editor(Attention(s1=256)).without("cube", "set MTE1 M 0").without("cube", "wait MTE1 M 0").text
    page = Page(listing(text, str(secret)), "source")
    page.store.line = f"{secret}:1"
    shown, (race, *_) = rows_of(page), page.store.result.findings
    assert [row[1] for row in shown.values()] == text.splitlines()
    assert all(race.message in shown[line.site][2] for line in race.instructions)
    assert "secret" not in pane(page).markup["html"] + page.markup
    assert "<i>.py" not in pane(page).markup["html"] + page.markup


def test_a_long_file_is_shown_around_the_chosen_line():
    text = Editor(Attention(s1=8192)).text
    study, last = begun(simulate(listing(text))), len(text.splitlines())
    assert last > WHOLE_FILE
    assert f"mine.txt:{last}" not in rows(source_pane(study))
    shown = rows(markup := source_pane(study, f"mine.txt:{last}"))
    assert shown[f"mine.txt:{last}"][1] == text.splitlines()[-1]
    assert f"⋯ {last - len(shown):,} lines" in markup


def test_a_deadlock_has_its_text_and_no_figures():
    page = Page(listing(Editor(Attention(s1=256)).without("cube", "set MTE1 M 0").text), "source")
    assert "Only a run that finishes" in page.text
    assert any(page.store.result.findings[0].message in row[2] for row in rows_of(page).values())
    assert page.widget("Save patch") is None


@pytest.mark.usefixtures("compiler")
def test_a_kernel_that_does_not_compile_has_the_error_at_its_line(tmp_path):
    shutil.copytree(CPP, tmp_path, dirs_exist_ok=True)
    (header := tmp_path / "settings.h").write_text(re.sub(r"(WIDTH\D+)\d+", r"\g<1>16384", header.read_text()))
    page = Page(load_kernel(tmp_path / "scale.cpp", call="scale(x, out, 49152)")(), "source")
    assert page.verdict == "rejected"
    assert [row[1].split("(")[0].strip() for row in rows_of(page).values() if "too wide" in row[2]] == ["static_assert"]


def test_a_users_file_is_told_from_our_namesake(tmp_path):
    (path := tmp_path / "softmax.py").write_bytes((KERNELS / "attention/attention.py").read_bytes())
    assert {f"{tmp_path.name}/softmax.py", "lang/softmax.py"} <= Sources(simulate(load_kernel(path)())).files.keys()


def test_a_rule_that_names_only_stages_stands_at_their_accesses():
    result = simulate(Attention(s1=4096, qk_preload=8))
    sources, (finding,) = Sources(result), result.findings
    assert not finding.instructions
    write, read = map(sources.text, sources.named_by(finding))
    assert write.startswith("c.exp(")
    assert read.startswith("c.rowmul(")
