import pytest

from sim import load_chip
from sim.chips import presets
from sim.formats.cases import parse_cases
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.upstream import launch_line, run_sh

ODD = Attention(s0=512, head_size=64, s1=2048, cube_s0=32, tile_s1=1024, qk_preload=3, causal_mask=True)


def test_launch_line():
    assert launch_line(ODD) == "LaunchTFA<512, 64, 2048, 32, 128, 1024, 3, 8, false, true, 4>"


def test_launch_line_reads_back():
    assert parse_cases(launch_line(ODD), Attention(cv_fifo_size=2), "f")[0].config == ODD


def test_run_sh():
    assert run_sh(ODD.replace({"intermediate_check": True, "tile_s1": 256}), load_chip("910B2")) == (
        "bash run.sh -r npu -v Ascend910B1 --cases 64,512,2048,32,256 --qk-preload 3 --mask --intermediate",
        ["Run it in pto-isa's kernels/manual/common/flash_atten. There, Ascend910B1 stands for every A2 and A3 part."],
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"cube_s1": 64}, ["CUBE_S1 = 64 needs a source edit"]),
        ({"cons_sync_period": 2}, ["kFaCvFifoConsSyncPeriod"]),
        ({"cv_fifo_size": 16, "cons_sync_period": 8}, ["kFaCvFifoSize"]),
        ({"cv_fifo_size": 16}, ["kFaCvFifoSize", "CV_FIFO_CONS_SYNC_PERIOD = 4"]),
        ({"s0": 192}, ["silently rewrite it to 192", "do not compile"]),
        ({"s0": 384, "s1": 384, "causal_mask": True}, ["refuses S1 = 384"]),
        ({"cons_sync_period": 2, "revision": "2026-08"}, ["leave it at 4"]),
        ({"fused_update": True}, ["Fma", "do not compile"]),
    ],
)
def test_no_command_is_given_that_would_fail_or_build_something_else(changes, expected):
    command, notes = run_sh(Attention(**changes), load_chip("910B3"))
    assert not command
    assert all(part in note for part, note in zip(expected, notes, strict=True))


def test_a5_names_its_mode_and_meets_the_scripts_own_check():
    assert run_sh(Attention(), load_chip("A5"))[0].endswith("9599 --cases 128,128,1024,128,256 --qk-preload 4 --mode 0")
    assert run_sh(Attention(qk_preload=11), load_chip("A5"))[0]
    assert "sum of its own for L1" in run_sh(Attention(qk_preload=11, revision="2026-08"), load_chip("A5"))[1][0]


def test_every_part_gets_the_name_that_cmake_takes_and_its_folder():
    named = set()
    for chip in [*presets(), load_chip("910B3").edited({}, name="910B3-fitted")]:
        command, notes = run_sh(Attention(), chip)
        if command:
            named.add((chip.direct_paths, command.split()[5], notes[0].split()[4]))
    assert named == {
        (False, "Ascend910B1", "kernels/manual/common/flash_atten."),
        (True, "Ascend910_9599", "kernels/manual/a5/flash_atten."),
    }
