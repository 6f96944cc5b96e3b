from pathlib import Path

import pytest

from sim import Attention, InputError, Matmul, load_chip, load_kernel, simulate
from sim.board.compare import compare
from sim.board.fit import fit
from sim.formats.measurements import parse_measurements
from sim.kernels.registry import STARTING_POINTS
from sim.program.instructions import LANE_NAMES

CHIP = load_chip("910B2")
REPORT = """case,HEAD,S0,S1,CUBE_S0,CUBE_S1,TILE_S1,duration_us,result
=first,128,128,1024,128,128,256,12.5,OK
failed,128,128,2048,128,128,256,20.25,NOK
untimed,128,256,1024,128,128,256,NA,OK
rejected,128,100,1024,128,128,256,9.5,OK
"""


def compared(text, chip=CHIP, **options):
    return compare(parse_measurements(text, Attention(), "file"), chip, **options)


def test_the_launch_is_predicted_only_where_it_was_measured():
    result = simulate(Attention())
    (with_launch,), (without,) = compared("s0,time_us\n128,20\n"), compared("s0,kernel_us\n128,20\n")
    assert (with_launch.predicted_us, without.predicted_us) == (result.time_us, result.kernel_us)
    assert with_launch.error == pytest.approx(result.time_us / 20 - 1)


@pytest.mark.parametrize(("blocks", "waves"), [(1, 1), (5, 1), (24, 1), (25, 2), (48, 2), (49, 3)])
def test_a_pipes_time_is_the_mean_over_blocks_times_the_waves(blocks, waves):
    (row,) = compared(f"s0,time_us,aic_mac_time(us),aiv_vec_time(us)\n{128 * blocks},50,4,9\n")
    one_block = simulate(Attention()).pipes
    assert row.pipes == {
        "cube.M": (4, pytest.approx(one_block["cube.M"].busy_us * waves)),
        "vec.V": (9, pytest.approx(one_block["vec0.V"].busy_us * waves)),
    }


def test_the_second_phase_of_a_split_matmul_adds_no_blocks():
    text = "time_us,aic_mac_time(us)\n50,4\n"
    (row,) = compare(parse_measurements(text, Matmul(m=256, n=256, k=2048, split_k=2), "file"), CHIP)
    trace = row.result.trace
    cube = trace.launch.busy[:, LANE_NAMES.index("cube.M")]
    assert trace.program.second_phase
    assert row.pipes["cube.M"][1] == pytest.approx(cube[cube > 0].mean())


def test_a_file_with_a_row_for_each_block_meets_the_prediction_for_a_block():
    rows = "".join(f"{block},cube0,20,4,NA\n{block},vector0,NA,NA,21\n" for block in range(25))
    text = f"block_id,sub_block_id,aic_time(us),aic_cube_time(us),aiv_time(us)\n{rows}"
    measurements = parse_measurements(text, Attention(s0=3200), "file")
    (row,) = compare(measurements, CHIP)
    blocks = row.result.trace.launch.blocks
    assert row.pipes == {"cube.M": (4, pytest.approx(simulate(Attention()).pipes["cube.M"].busy_us))}
    assert row.predicted_us == max(blocks.end - blocks.start) < 0.7 * row.result.kernel_us
    with pytest.raises(InputError, match="1 row timed by the block"):
        fit(measurements, CHIP)


@pytest.mark.thorough(one_in=4)
@pytest.mark.parametrize(
    ("blocks", "core", "block_dim", "cycles", "notes"),
    [
        (100, "MIX_AIC", 100, "1,1", []),
        (8, "MIX_AIC", 8, "1,1", []),
        (100, "AI_VECTOR_CORE", 48, "0,1", []),
        (100, "AI_VECTOR_CORE", 200, "0,1", []),
        (100, "MIX_AIV", 48, "1,1", []),
        (100, "AI_CORE", 48, "0,1", []),
        (100, "AI_VECTOR_CORE", 40, "0,1", ["The file's run used 40 vector cores, and 910B2 has 48."]),
        (100, "MIX_AIC", 20, "1,1", ["The file's run used 20 core groups, and 910B2 has 24."]),
        (100, "MIX_AIC", 64, "1,1", ["The file's run had 64 blocks on its core groups, and the prediction has 100."]),
    ],
)
def test_block_dim_counts_blocks_or_vector_cores(blocks, core, block_dim, cycles, notes):
    kind = load_kernel(STARTING_POINTS["minimal"])
    header = "Op Name,Task Type,Task Duration(us),Block Dim,aic_total_cycles,aiv_total_cycles"
    text = f"{header}\nminimal,{core},9,{block_dim},{cycles}\n"
    measurements = parse_measurements(text, kind(rows=blocks * kind().block_rows), "file")
    assert list(compare(measurements, CHIP)[0].notes) == notes
    assert [note for note in fit(measurements, CHIP).notes if "file's run" in note] == notes


def test_attentions_blocks_and_clock_are_read_from_a_count_of_vector_cores():
    header = (
        "Op Name,Task Type,Task Duration(us),Block Dim,aicore_time(us),aic_total_cycles,aiv_time(us),aiv_total_cycles"
    )
    text = f"{header}\nrunTFA,MIX_AIV,12,2,10,18000,10,36000\n"
    measurements = parse_measurements(text, Attention(), "file")
    assert compare(measurements, CHIP)[0].notes == ()
    assert not any("blocks" in note for note in measurements.notes)


def test_which_chip_stands_for_a_row():
    own = CHIP.edited({"mhz": 1500}, name="mine")
    one, several = "chip,s0,time_us\n910B4,128,20\n", "chip,s0,time_us\n910B4,128,20\nrack 3,128,20\n,128,20\n"
    assert [row.result.chip.name for row in compared(one)] == ["910B4"]
    assert [row.result.chip.name for row in compared(several, own)] == ["910B4", "mine", "mine"]
    assert compared(several, chips={"rack 3": own})[1].result.chip == own
    assert compared(one, own)[0].notes == ("Measured on 910B4, predicted for mine.",)


def test_json_has_a_line_for_every_row(command):
    Path("report.csv").write_text(REPORT)
    outcome = command("compare report.csv --json")
    shown = [(r["name"], r["measured_us"], r["predicted_us"] is None, r["failed"]) for r in outcome.records]
    assert outcome.status == 0
    assert shown == [
        ("=first", 12.5, False, False),
        ("failed", 20.25, False, True),
        ("untimed", None, False, False),
        ("rejected", 9.5, True, False),
    ]


def test_people_see_notes_verdicts_and_evidence(command):
    Path("report.csv").write_text(REPORT)
    out = command("compare report.csv --qk-preload 3").out
    for part in ("assumed: QK_PRELOAD = 3", "no pipe metrics", "is NOK", "verdict   rejected", "Over 1 of 4 rows"):
        assert part in out
    assert out.count("evidence  extrapolated") == 4


@pytest.mark.parametrize(
    "saved",
    [
        REPORT.replace("\n", "\r\n").encode("utf-8-sig"),
        REPORT.replace(",", "\t").encode("utf-16"),
        f"昇腾测试结果\n\n{REPORT}\n\n".encode("gbk"),
        REPORT.replace(",", ";").replace(".", ",").encode(),
        REPORT.replace("duration_us", "Duration_US").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(command, saved):
    Path("clean.csv").write_text(REPORT)
    Path("saved.csv").write_bytes(saved)
    assert command("compare saved.csv --json").records == command("compare clean.csv --json").records


def test_a_broken_row_is_named(refusal):
    Path("report.csv").write_text(REPORT.replace("20.25", "fast"))
    assert "report.csv, line 3: duration_us must be a number" in refusal("compare report.csv")


def test_a_profile_of_other_kernels_lists_them(refusal, shared):
    message = refusal("compare", shared / "samples" / "kernel_details_flash_attention.csv", "--kernel=attention")
    assert "no row of this kernel" in message
    assert "FlashAttention" in message
