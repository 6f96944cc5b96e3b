"""The three ways in, through each command."""

import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from sim import check, load_kernel, simulate
from sim.kernels.loading import paths_to_watch, reloaded, with_texts

pytestmark = pytest.mark.usefixtures("compiler", "files")
CALL = "twice<256>(x,out,4)"
TWICE = f"--kernel twice.cpp --call {CALL} --blocks 3"
HASTY = "#define ORDER()\n"


def test_a_call_needs_no_other_file(command):
    ran = command(f"run {TWICE} --json")
    (record,) = ran.records
    assert (ran.status, record["verdict"], record["kernel"]) == (0, "ok", "twice.cpp")
    assert record["config"] == {"revision": "2026-08", "chip": "910B2"}
    assert record["gm_bytes"] == {"read": 3 * 4 * 1024, "written": 3 * 4 * 1024}
    assert record["ub_bytes"] == 1024
    assert record["time_us"] == simulate(load_kernel("twice.cpp", call=CALL, blocks=3)()).time_us
    assert "only ordering was checked" in command(f"check {TWICE}").out


def test_macros_and_the_kind_of_launch_reach_the_build(command):
    raced = command(f"check {TWICE} -D HASTY")
    assert raced.status == 1
    assert "twice.cpp:15" in raced.out
    assert "twice.cpp:17" in raced.out
    assert command(f"check {TWICE} --launch mixed --json").records[0]["verdict"] == "wrong"


def test_a_failed_static_assert_is_rejected_and_a_compiler_error_is_bad_input(command, refusal, edit):
    (record,) = command("run --kernel twice.cpp --call twice<2048>(x,out,4) --json").records
    assert record["verdict"] == "rejected"
    assert "a row must be short" in record["findings"][0]["message"]
    assert "twice.cpp:8" in record["findings"][0]["message"]
    edit("twice.cpp", "TASSIGN(tile", "TASSIGN(tyle")
    assert "twice.cpp:11" in refusal(f"run {TWICE}")


def test_a_fault_in_the_call_says_where_the_call_came_from(refusal, edit):
    assert "--call for twice.cpp: " in refusal("run --kernel twice.cpp --call twice<256>(x)")
    edit("launch.py", "(x, out, ", "(out, ")
    assert "launch.py, line 23: in the call: " in refusal("run --kernel launch.py")
    Path("other.cpp").write_text("void LaunchTFA(int) {}\n")
    assert "other parameters than pto-isa's, give --call" in refusal("run --kernel other.cpp")


def test_each_version_is_judged_by_its_own_texts(files):
    before = load_kernel("twice.cpp", call=CALL)()
    patched = with_texts(before, {"parts/order.h": HASTY})
    assert check(patched).verdict == "wrong"
    Path("parts/order.h").write_text(HASTY)
    after = load_kernel("twice.cpp", call=CALL)()
    assert [check(each).verdict for each in (before, after)] == ["ok", "wrong"]


def test_an_edit_to_a_header_that_a_macro_names_is_noticed(files, edit):
    edit("twice.cpp", '#include "parts/order.h"', "#define QUOTED(x) #x\n#include QUOTED(parts/order.h)")
    before = load_kernel("twice.cpp", call=CALL)()
    assert check(before).verdict == "ok"
    assert str(files / "parts/order.h") in paths_to_watch(before)
    Path("parts/order.h").write_text(HASTY)
    assert check(reloaded(before)()).verdict == "wrong"


@pytest.mark.parametrize(
    ("rows", "is_sampled"), [("4 + get_block_idx() / 8", True), ("get_block_idx() % 7 * 9", False)]
)
def test_a_long_launch_is_sampled_only_if_its_blocks_follow_a_line(monkeypatch, edit, rows, is_sampled):
    monkeypatch.setattr("sim.steady.plan.LEAST_INSTRUCTIONS", 1000)
    monkeypatch.setattr("sim.steady.plan.SAMPLE_INSTRUCTIONS", 40_000)
    edit("twice.cpp", "row < rows", f"row < {rows}")
    config = load_kernel("twice.cpp", call="twice<256>(x, out, 128)", blocks=960)()
    result = simulate(config)
    assert (result.verdict, bool(result.shortcut)) == ("ok", is_sampled)
    assert result.time_us == pytest.approx(simulate(config, exact=True).time_us, rel=0.03)


def test_explain_compares_two_files_under_one_call(command, edit):
    shutil.copy("twice.cpp", "old.cpp")
    edit("twice.cpp", "row < rows", "row < rows / 2")
    (record,) = command(f"explain {TWICE} --json --baseline kernel=old.cpp").records
    assert record["baseline"]["kernel"] == "old.cpp"
    assert record["time_us"] < record["baseline"]["time_us"]
    assert min(each["time_us"] for each in record["what_if"]) < record["time_us"]


def test_a_listing_names_its_flags_and_reads_back(command):
    listed = command(f"program {TWICE} --block 1 --full").out
    assert command("program --full", *shlex.split(listed.splitlines()[0][2:])).out == listed
    Path("block.txt").write_text(listed)
    assert command("check --listing block.txt").status == 0


def test_a_report_shows_the_source_lines(command):
    assert command(f"report {TWICE} -D HASTY -o report.html").status == 0
    assert "twice.cpp:15" in Path("report.html").read_text(encoding="utf-8")


def test_compare_finds_the_called_function_in_a_profile(command):
    rows = "Op Name,OP Type,Task Duration(us)\n_Z5twiceILi256EEvPfS0_i,twice,9.5\nother,Other,70\n"
    Path("op_summary.csv").write_text(rows)
    (record,) = command(f"compare op_summary.csv {TWICE} --json").records
    assert record["measured_us"] == 9.5
    assert record["predicted_us"] > 0


def test_the_manuals_launch_file_verifies_and_notices_a_wrong_number(command, edit, capsys):
    (record,) = command("verify --kernel launch.py --json").records
    assert (record["verdict"], record["passed"], record["replayed_share"]) == ("ok", True, 1)
    runpy.run_path("use.py")
    assert float(capsys.readouterr().out) > 0
    edit("launch.py", "[self.share - 1]", "[self.share]")
    assert command("check --kernel launch.py --json").records[0]["verdict"] == "wrong"


def test_tune_and_the_fix_use_a_launch_files_constants(command):
    assert "BLOCKS = 8" in next(
        line for line in command("tune --kernel launch.py").out.splitlines() if "Fastest" in line
    )
    assert command("check --kernel launch.py --set blocks=7 --json").records[0]["fix"] == {"blocks": 2}


def test_a_launch_file_names_buffers_and_stages_and_defines_macros(command):
    assert command(f"new twice.py --from twice.cpp --call {CALL} --blocks 3 -D HASTY").status == 0
    text, launch = Path("twice.py").read_text(), "        self.launch("
    Path("twice.py").write_text(text.replace(launch, f'        self.name_buffer("UB", 0, "the row")\n{launch}'))
    (record,) = command("check --kernel twice.py --json").records
    assert record["verdict"] == "wrong"
    assert "the row" in record["findings"][0]["message"]


def test_a_new_launch_file_guesses_the_call(command):
    Path("sub").mkdir()
    command("new sub/twice.py --from twice.cpp")
    (record,) = command("run --kernel sub/twice.py --set cols=256 rows=4 blocks=3 --json").records
    assert record["time_us"] == command(f"run {TWICE} --json").records[0]["time_us"]


def test_a_sweep_resumes_only_with_the_same_headers_and_flags(command, refusal):
    line = f"sweep {TWICE} --vary chip=910B2,910B1 -o rows.csv"
    assert "on 910B2)" in refusal("sweep --kernel twice.cpp --call twice<256>(x) --vary chip=910B2")
    assert "2 rows (2 ok)" in command(line).out
    assert "resuming" in command(line).err
    assert "another version of twice.cpp" in refusal(f"{line} -D HASTY")
    Path("parts/order.h").write_text(HASTY)
    assert "another version of twice.cpp" in refusal(line)


def test_dask_workers_need_none_of_the_files(command, files):
    distributed = pytest.importorskip("distributed")
    from sim.search.sweep import sweep

    points = [load_kernel("launch.py")(), load_kernel("twice.cpp", call=CALL, blocks=3)()]
    here = [row["time_us"] for row in sweep(points)]
    for name in ("launch.py", "scale.cpp", "twice.cpp", "parts/order.h"):
        Path(name).unlink()
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as cluster, distributed.Client(cluster) as client:
        assert [row["time_us"] for row in sweep(points, client.get_executor(pure=False))] == here


def test_launch_tfa_needs_nothing_more(command):
    command("new mine.cpp")
    (record,) = command("verify --kernel mine.cpp --case 128,256,512,128 --causal-mask --json").records
    assert (record["verdict"], record["passed"], record["config"]["s0"]) == ("ok", True, 256)
    (record,) = command("check --kernel mine.cpp --s0 256 --s1 500 --causal-mask --json").records
    assert (record["verdict"], record["fix"]) == ("rejected", {"s1": 512})
    for flag in ("--fused-update", "--fifo-mode 1"):
        assert command(f"check --kernel mine.cpp {flag} --json").records[0]["verdict"] == "rejected"
