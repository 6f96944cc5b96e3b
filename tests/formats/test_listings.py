"""A full listing reads back to the block that it was written from."""

import dataclasses
import json

import numpy as np
import pytest

from explorer.cli import main
from sim import Attention, InputError, Matmul, check, load_chip, read_listing, record, simulate, verify
from sim.checker.proof import prove
from sim.engine.run import run_program
from sim.formats.listings import parse_listing
from sim.frontends.listing.reader import MAX_LINES
from sim.program.spelling import listing as plain_listing
from sim.support.files import MAX_FILE_BYTES
from tests.attention.shapes import A2, A5, pipeline, small
from tests.checker.programs import Editor

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

OWN_CHIP = load_chip(A2).edited({"mhz": 1234, "ub_bytes": 131072}, "a test", "My <board>")


def matmul(**changes):
    return Matmul(**{"m": 64, "n": 64, "k": 64, "tile_m": 32, "tile_n": 32, "tile_k": 32, "cores": 2} | changes)


BLOCKS = {
    "attention": (small(6, 2), A2, 0),
    "causal": (small(4, 2, s0=128, cube_s1=32, tile_s1=64, causal_mask=True, qk_preload=2), A2, 2),
    "intermediate check": (small(s0=32, intermediate_check=True), A2, 1),
    **{
        f"A5 mode {n}": (small(s0=64, cube_s0=32, fifo_mode=n, qk_preload=2, fused_update=True), A5, 1)
        for n in range(3)
    },
    "own chip": (small(), OWN_CHIP, 0),
    **{mode: (matmul(mode=mode), A2, 1) for mode in ("norm", "mdl", "basic-block", "ib-share")},
    "tails": (matmul(m=50, n=41, k=70, stride_x=80, offset_o=3), A2, 1),
    "add": (matmul(epilogue="add"), A2, 1),
    "gelu": (matmul(epilogue="gelu", out_dtype="bf16", relu=True), A5, 0),
    "int8": (matmul(out_dtype="int8", quant_divisor=3), A2, 0),
    "uint8 by column": (matmul(out_dtype="uint8", quant_per_column=True), A2, 1),
    "fp8 after an epilogue": (matmul(out_dtype="fp8", epilogue="add", quant_per_column=True), A5, 1),
    "a slice of K": (matmul(split_k=2), A2, 1),
    "a reduction": (matmul(split_k=2, out_dtype="int8"), A2, 3),
}


def told(findings):
    return [(f.verdict, f.space, [line[:2] for line in f.instructions]) for f in findings]


@pytest.mark.parametrize(("config", "chip", "block"), BLOCKS.values(), ids=BLOCKS)
def test_a_listing_is_the_block_that_it_was_written_from(config, chip, block):
    chip = load_chip(chip)
    program, listing = record(config, chip), Editor(config, chip, block).listing
    assert (listing.origin, listing.chip.name, listing.chip.values()) == (config, chip.name, chip.values())
    assert list(plain_listing(listing, 0)) == list(plain_listing(program, block))

    read_back = verify(listing, listing.chip)
    assert (read_back.verdict, read_back.passed) == ("ok", True)
    assert sorted(told(read_back.findings)) == sorted(told(prove(program, [block])))
    if not program.second_phase:  # the other blocks come from the kernel
        whole = verify(config, chip, all_blocks=True)
        assert np.array_equal(
            read_back.output, np.where(read_back.experiment.judged, whole.output[read_back.experiment.rows], 0)
        )

    alone = dataclasses.replace(program, spans=program.spans[block : block + 1], groups=1, second_phase=None)
    assert simulate(listing, listing.chip).kernel_us == pytest.approx(
        run_program(alone, chip, 0).launch.duration, rel=1e-9
    )


def test_a_listing_of_the_only_block_takes_the_kernels_time():
    assert simulate(Editor(Attention()).listing).time_us == pytest.approx(simulate(Attention()).time_us, rel=1e-9)


@pytest.mark.parametrize(
    ("config", "verdict"),
    [
        (small(10, **pipeline(4, 2, 2)), "deadlock"),
        (small(1), "wrong"),  # never normalised, which only the replay shows
        (small(s1=72), "wrong"),  # the tail is dropped
        (small(64, **pipeline(4, 24, 1)), "wrong"),  # a flag overflows
        (small(12, **pipeline(3, 3, 2)), "wrong"),  # a race
    ],
)
def test_a_faulty_block_keeps_its_verdict(config, verdict):
    result = verify(Editor(config).listing)
    assert (check(config).verdict, result.verdict, result.passed) == (verdict, verdict, False)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text(Editor(small(fifo_mode=2), A5).text)
    (tmp_path / "b.txt").write_text(Editor(small()).without("cube", "set MTE1 M 0", "wait MTE1 M 0").text)
    return tmp_path


@pytest.mark.parametrize("command", ["check", "run", "verify"])
def test_each_file_gets_a_line_and_its_own_chip(files, capsys, command):
    assert main([command, "--listing", "a.txt", "b.txt", "--json"]) == 1
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["verdict"], first["config"]["chip"]) == ("ok", load_chip(A5).name)
    assert (second["verdict"], second["findings"][0]["space"]) == ("wrong", "L0A")


def test_a_listing_gives_a_report_and_a_trace(files):
    assert main(["report", "--listing", "b.txt", "-o", "b.html"]) == 0
    assert "A race on" in (files / "b.html").read_text("utf-8")
    assert main(["run", "--listing", "a.txt", "--trace", "a.json"]) == 0
    assert any(event["ph"] == "X" for event in json.loads((files / "a.json").read_text())["traceEvents"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editors_habits_change_nothing(tmp_path, encoding):
    editor = Editor(small())
    expected = list(plain_listing(editor.listing, 0))
    editor.cores["cube"] = [f"\t{line.upper()}  # noted\n" for line in editor.cores["cube"]]
    (tmp_path / "a.txt").write_text(editor.text, encoding, newline="\r\n")
    result = simulate(listing := read_listing(tmp_path / "a.txt"))
    assert list(plain_listing(listing, 0)) == expected
    assert (result.verdict, listing.stages) == ("ok", ("QK", "P", "PV", "GU"))
    assert result.rings == simulate(small()).rings


def test_past_the_limits_nothing_is_parsed(tmp_path):
    with pytest.raises(InputError, match="limit of 500,000 lines"):
        parse_listing("nonsense\n" * MAX_LINES + "nonsense")
    with pytest.raises(InputError, match="line 1: 'nonsense'"):
        parse_listing("nonsense\n" * MAX_LINES)
    with (tmp_path / "large.txt").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_listing(tmp_path / "large.txt")
