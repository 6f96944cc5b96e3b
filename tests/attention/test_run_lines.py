"""run.sh commands, read back."""

import itertools
from pathlib import Path

import pytest

from explorer.views.files import FilesView
from sim import Attention, InputError, Layer, load_chip
from sim.formats.cases import parse_cases
from sim.kernels.attention.upstream import launch_line, run_sh
from tests.explorer.test_views import opened

A2, A5 = "bash run.sh -r npu -v Ascend910B1", "bash run.sh -r npu -v Ascend910_9599"
OTHER = Attention(cube_s1=64, cv_fifo_size=6, causal_mask=True, intermediate_check=True, fifo_mode=2, fused_update=True)


def read(text, chip="910B2", base=OTHER):
    return parse_cases(text, base, "text", chip=load_chip(chip))


@pytest.mark.parametrize(("chip", "mode"), [("910B2", 0), ("910B4", 0), ("A5", 0), ("A5", 1), ("A5", 2)])
def test_our_own_command_gives_its_configuration_whatever_was_set(chip, mode):
    for mask, check, preload in itertools.product((False, True), (False, True), (2,) if mode == 1 else (2, 3)):
        sizes = {"s0": 256, "head_size": 64, "s1": 512, "cube_s0": 64, "tile_s1": 128}
        config = Attention(**sizes, qk_preload=preload, causal_mask=mask, intermediate_check=check, fifo_mode=mode)
        (case,) = read(run_sh(config, load_chip(chip))[0], chip)
        assert (case.config, case.notes, case.supplied) == (config, (), ("revision",))


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize(("made_on", "mode"), [("910B3", 0), ("A5", 2)])
@pytest.mark.parametrize(("base", "selected"), [(OTHER, "910B3"), (OTHER, "A5"), (Layer(), "910B3")])
def test_the_page_takes_its_own_command_back(made_on, mode, base, selected):
    config = Attention(s0=256, s1=256, tile_s1=128, qk_preload=3, causal_mask=True, fifo_mode=mode)
    command, page = opened(FilesView, config, made_on)._command.value, opened(FilesView, base, selected)
    page.cases.pasted.enter(command)
    expected = "910B2" if (made_on, selected) == ("910B3", "A5") else made_on
    assert tuple(page.store.setup) == (config, load_chip(expected))
    assert page._command.value == command


@pytest.mark.parametrize(
    "text",
    [
        f"cd kernels/manual/common/flash_atten && {A2} --cases 128,128,2048,128 -p 3 -k 2>&1 | tee log",
        "$ ./run.sh --soc-version=Ascend910B1 -n 2 -d -c 128,128,2048,128,256 --qk-preload=3 --mask  # causal",
        f"#!/bin/bash\r\nsource set_env.sh\r\n\t{A2} \\\r\n  -a “128,128,2048,128” \\\r\n  -p3 --mask\r\n",
        f"  run.sh    {A2} --cases 128,128,2048,128,256 --qk-preload 3 --mask\n   Run it in pto-isa's folder.",
    ],
)
def test_a_command_as_people_write_it(text):
    assert [case.config for case in read(text)] == [Attention(s1=2048, qk_preload=3, causal_mask=True)]


def test_a5_has_defaults_of_its_own():
    assert read(f"{A5} --cases 128,128,1024,128", "A5")[0].config == Attention(tile_s1=128, qk_preload=2, fifo_mode=1)


def test_no_case_beside_a_command_is_dropped():
    text = f'{launch_line(Attention(s1=256))}\n{A2} --cases "128,128,512,128;128,128,768,128"\n128,128,1024,128'
    assert [case.config.s1 for case in read(text)] == [256, 512, 768, 1024]


@pytest.mark.parametrize(
    "text",
    [
        f"// {A2} --cases 128,128,512,128\nLaunchTFA<128, 128, 2048, 128>",
        f"# {A2} --cases 128,128,512,128\ns1\n2048",
        f'name,s1\n"{A2} --cases 128,128,512,128",2048',
    ],
)
def test_a_command_in_a_comment_or_a_cell_is_not_read(text):
    assert [case.config.s1 for case in read(text)] == [2048]


def test_a_name_that_cmake_refuses_is_pointed_out():
    (case,) = read("bash run.sh -v Ascend910B2 --cases 128,128,1024,128")
    assert case.notes == ("Upstream's CMake refuses -v Ascend910B2: write Ascend910B1.",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (A2, "add --cases"),
        ("bash run.sh --cases 128,128,1024,128", "needs -v Ascend910B1"),
        (f"{A2} --cases 128,128,1024,128 --mode 1", "only A5's run.sh has --mode"),
        (f"{A2} --cases 128,128,1024,128 --fast", "--fast not recognized"),
        (f"{A2} --cases 128,128,1024,128 -p x", "qk_preload must be a whole number"),
        (f"{A2} --cases '128,128,1024,128", "no closing quotation"),
        (f"{A2} --cases 128,128,1024,128;128,128,512,128", "put the cases in quotes"),
        (f"{A5} --cases 128,128,1024,128 --mode_dn", "another kernel"),
        (f"{A5} --cases 128,128,1024,128", "the command is for A5, not for 910B2"),
    ],
)
def test_a_command_that_builds_nothing_that_we_know_is_refused(text, cause):
    with pytest.raises(InputError, match=f"text, line 2: .*{cause}"):
        read(f"\n{text}")


def test_flags_supply_only_what_the_command_lacks(command):
    Path("run.txt").write_text(line := f"{A2} --cases 128,128,512,128 -p 3")
    for given in (["--cases", "run.txt"], ["--case", line]):
        (record,) = command("check --json --qk-preload 2 --cv-fifo-size 12", *given).records
        assert record["config"] == Attention(s1=512, qk_preload=3, cv_fifo_size=12).as_dict() | {"chip": "910B2"}


def test_a_narrow_terminal_does_not_break_the_command(command, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    assert f"{A2} --cases 128,128,1024,128,256 --qk-preload 4\n" in command("check").out
