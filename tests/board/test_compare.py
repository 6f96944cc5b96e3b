from pathlib import Path

import pytest

from sim import Attention, load_chip, simulate
from sim.board.compare import compare
from sim.formats.measurements import parse_measurements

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


def test_pipes_are_averaged_over_cores():
    (row,) = compared("s0,time_us,aic_mac_time(us),aiv_vec_time(us)\n3200,50,4,9\n")
    one_block, blocks_a_group = simulate(Attention()).pipes, 25 / 24
    assert row.pipes == {
        "cube.M": (4, pytest.approx(one_block["cube.M"].busy_us * blocks_a_group)),
        "vec.V": (9, pytest.approx(one_block["vec0.V"].busy_us * blocks_a_group)),
    }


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
    message = refusal("compare", shared / "samples" / "kernel_details_flash_attention.csv")
    assert "no row of this kernel" in message
    assert "FlashAttention" in message
