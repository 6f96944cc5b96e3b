"""Loading and its refusals, which need no compiler."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from sim import Attention, InputError, load_kernel
from sim.kernels.loading import files_of, paths_to_watch, reloaded, with_texts

CALL = "twice<256>(x, out, 4)"


@pytest.fixture(autouse=True)
def _no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")


def test_a_kernel_is_the_same_until_one_of_its_files_changes(files, edit):
    first = load_kernel("twice.cpp", call=CALL)()
    assert [Path(path).name for path in files_of(first)] == ["twice.cpp", "order.h"]
    assert reloaded(first) is type(first)
    edit("parts/order.h", "PIPE_ALL", "PIPE_V")
    second = reloaded(first)()
    assert second != first
    assert CALL in second.describe()
    assert [b"PIPE_V" in files_of(each)[str(files / "parts/order.h")] for each in (first, second)] == [False, True]


def test_headers_are_found_through_folders_macros_and_circles(files):
    (files / "far").mkdir()
    (files / "far/a.h").write_text('#include "../twice.cpp"\n#define NEXT "b.h"\n#include NEXT\n#include "later.h"\n')
    (files / "far/b.h").write_text("")
    (files / "c.h").write_text("")
    (files / "top.cpp").write_bytes(b"\xef\xbb\xbf  #  include <a.h>\r\n#include CHOSEN\r\n")
    config = load_kernel("top.cpp", call="f()", include_dirs=["far"], defines=['CHOSEN="c.h"'])()
    assert {Path(path).name for path in files_of(config)} == {"top.cpp", "a.h", "b.h", "c.h", "twice.cpp", "order.h"}
    assert str(files / "far/later.h") in paths_to_watch(config)


@pytest.mark.parametrize(("name", "options"), [("twice.cpp", {"call": CALL}), ("launch.py", {})])
def test_a_configuration_travels_with_its_texts(files, name, options):
    config = load_kernel(name, **options)(revision="2026-03")
    sent = pickle.dumps(config)
    shutil.rmtree(files)
    assert pickle.loads(sent) == config
    assert all(text in sent for text in files_of(config).values())


def test_other_texts_give_a_kernel_with_the_same_constants_and_write_nothing(command, files):
    command("new mine.py")
    for config, name, old, new in (
        (load_kernel("mine.py")(slots=3), "mine.py", "exp(x)", "e to the x"),
        (load_kernel("launch.py")(blocks=8), "scale.cpp", "2.0f", "3.0f"),
        (load_kernel("launch.py")(blocks=8), "launch.py", "Rows of x.", "Its rows."),
    ):
        text = Path(name).read_text()
        patched = with_texts(config, {name: text.replace(old, new)})
        assert patched.as_dict() == config.as_dict()
        assert sum(new.encode() in each for each in files_of(patched).values()) == 1
        assert Path(name).read_text() == text


def test_a_file_that_defines_launch_tfa_has_attentions_constants_at_the_newest_revision(command):
    assert command("new mine.cpp").status == 0
    assert command("new launch.py --from mine.cpp").status == 0
    for name in ("mine.cpp", "launch.py"):
        assert load_kernel(name)().as_dict() == Attention(revision="2026-08").as_dict()
    Path("other.cpp").write_text("// void LaunchTFA() {}\nvoid LaunchTFA(int);\nvoid f() { LaunchTFA(1); }\n")
    with pytest.raises(InputError, match=r"does not define LaunchTFA.*--call"):
        load_kernel("other.cpp")


def test_the_defaults_are_those_that_the_file_states(files):
    Path("fa.h").write_text(
        "constexpr int kFaCvFifoSize = 6; // kFaCvFifoSize = 8;\r\n#ifndef FIFO_MODE\r\n#define FIFO_MODE 2 // UB\r\n"
        "#endif\r\nconstexpr int kFaCvFifoConsSyncPeriod = kFaCvFifoSize / 2;\r\n"
        "#if A\nconstexpr int kFaTileS1 = 128;\n#else\nconstexpr int kFaTileS1 = 512;\n#endif\n"
    )
    Path("fa.cpp").write_text('#include "fa.h"\nvoid LaunchTFA() {}\n')
    stated = {"cv_fifo_size": 6, "cons_sync_period": 3, "fifo_mode": 2, "revision": "2026-08"}
    assert load_kernel("fa.cpp")().changes_from(Attention()) == stated
    assert load_kernel("fa.cpp", defines=["FIFO_MODE=0"])().fifo_mode == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --kernel absent.cpp", "cannot read absent.cpp"),
        ("run --kernel twice.cpp --call twice", "a call names a function and its arguments"),
        ("run --kernel twice.cpp --call f() --blocks 0", "blocks must be between 1 and"),
        ("run --kernel twice.cpp --blocks 2", "go with --call"),
        ("run --kernel twice.cpp --call f() -D 1X", "NAME or NAME=VALUE"),
        ("run --kernel twice.cpp --call f() -I nowhere", "nowhere: it is not a folder"),
        ("run --kernel twice.cpp --call f() --s0 256", "twice.cpp has no constant 's0'"),
        ("run --kernel launch.py --call f()", "is a launch file"),
        ("run --kernel attention -D A", "go with --kernel FILE.cpp"),
        ("run --call f()", "go with --kernel FILE.cpp"),
        ("report --kernel twice.cpp --call f() -o parts/order.h", "an input of this command"),
        ("new twice.cpp", "exists"),
        ("new other.cpp --from layer", "only kernel in C++"),
        ("new other.py --from absent.cpp", "cannot read absent.cpp"),
        ("new other.py --call f()", "--from KERNEL.cpp"),
    ],
)
def test_bad_input_is_named(files, refusal, line, words):
    assert words in refusal(line)
    assert not list(files.glob("other.*"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"scale.cpp"', '"absent.cpp"', "line 13: cannot read absent.cpp"),
        ('source = "scale.cpp"', "pass", "line 13: Launch must name its C++ file"),
        ("self.launch(f", "dict(call=f", "line 13: declare must say what to run"),
        ("self.table(", "self.blocks = (", "line 22: a launch file does not set self.blocks"),
        ("[self.share - 1]", "[0.5]", "line 22: the table lengths holds 0.5, which is no int32"),
        ("[self.share - 1]", "[2**31]", "line 22: the table lengths holds 2147483648, which is no int32"),
        ("blocks=cfg.blocks", "blocks=cfg.blocks / 2", "line 23: blocks must be a whole number"),
        ("def reference(self, rows, inputs)", "def vector(self, c)", "line 13: a launch file has no vector"),
    ],
)
def test_a_slip_in_a_launch_file_has_its_line(edit, refusal, old, new, words):
    edit("launch.py", old, new)
    assert f"launch.py, {words}" in refusal("check --kernel launch.py")


def test_a_failed_requirement_is_rejected_without_a_build(files, command):
    (record,) = command("check --kernel launch.py --set rows=63 --json").records
    assert (record["verdict"], record["findings"][0]["message"]) == ("rejected", "BLOCKS must divide ROWS.")


def test_a_saved_file_never_runs_the_source_that_it_names(files, refusal):
    saved = {"format": "fa-explorer-config", "format_version": 2, "kernel": "twice.cpp", "config": {}, "chip": "910B2"}
    Path("saved.json").write_text(json.dumps(saved))
    assert "runs only if --kernel names it" in refusal("run --cases saved.json")
