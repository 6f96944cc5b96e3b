import pytest

from sim.formats.cases import parse_cases
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.upstream import launch_line, run_sh

ODD = Attention(s0=512, head_size=64, s1=2048, cube_s0=32, tile_s1=1024, qk_preload=3, causal_mask=True)


def test_launch_line():
    assert launch_line(ODD) == "LaunchTFA<512, 64, 2048, 32, 128, 1024, 3, 8, false, true, 4>"


def test_launch_line_reads_back():
    assert parse_cases(launch_line(ODD), Attention(cv_fifo_size=2), "f")[0].config == ODD


def test_run_sh():
    assert run_sh(ODD.replace({"intermediate_check": True}), "910B2", is_a5=False) == (
        "bash run.sh -r npu -v Ascend910B2 --cases 64,512,2048,32,1024 --qk-preload 3 --mask --intermediate",
        [],
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"cube_s1": 64}, ["CUBE_S1 = 64 needs a source edit"]),
        ({"cons_sync_period": 2}, ["kFaCvFifoConsSyncPeriod"]),
        ({"cv_fifo_size": 16, "cons_sync_period": 8}, ["kFaCvFifoSize"]),
        ({"cv_fifo_size": 16}, ["kFaCvFifoSize", "CV_FIFO_CONS_SYNC_PERIOD = 4"]),
        ({"s0": 192}, ["silently rewrite it to 192"]),
        ({"fused_update": True}, ["Fma"]),
    ],
)
def test_notes(changes, expected):
    _, notes = run_sh(Attention(**changes), "Ascend910B4-1", is_a5=False)
    assert all(part in note for part, note in zip(expected, notes, strict=True))


def test_a5():
    command, notes = run_sh(Attention(fifo_mode=2), "950PR_9589", is_a5=True)
    assert "-v Ascend910_9599" in command
    assert "FIFO_MODE = 2" in notes[-1]


def test_a_chip_that_run_sh_does_not_know():
    command, notes = run_sh(Attention(), "910B2; my board", is_a5=False)
    assert "-v Ascend910B1 " in command
    assert "stands in for 910B2; my board" in notes[0]
