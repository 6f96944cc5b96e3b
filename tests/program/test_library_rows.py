"""The costs, footprints and listings of the instructions that C++ kernels bring."""

import pytest

from sim import InputError, check, simulate
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.numerics.quant import mode_for
from sim.program.operations import cycles
from tests.program.shorthand import HEADER, listing_of

A, B, C = (f"UB@{1024 * place}:4x64" for place in range(3))
MASK, COLUMN = "UB@4096:4x8:u8:ND32", "UB@8192:4x1"


def cost(line, chip="910B2"):
    program = listing_of(line, chip)
    return cycles(next(program.lines())[0], program.chip)


@pytest.mark.parametrize(
    ("dtype", "chip", "steps"),
    [("f16", "910B2", 4), ("i8", "910B2", 2), ("f32", "910B2", 16), ("i8", "A5", 2), ("f32", "A5", 64)],
)
def test_the_cube_takes_each_type_at_its_own_rate(dtype, chip, steps):
    short, long = (
        cost(f"mmad L0C:1x16:NZ L0A:1x{k}:{dtype} L0B:{k}x16:{dtype}:ZN init final", chip) for k in (64, 128)
    )
    assert long - short == pytest.approx(steps)


def test_a_line_costs_what_the_library_makes_of_it():
    assert cost(f"divs {A} {A} 3") == cost(f"muls {A} {A} 3") < cost(f"div {A} {B} {C}") < cost(f"divs {A} {B} 3")
    assert cost(f"rowmul {A} {B} UB@8192:4x8") == cost(f"mul {A} {B} {C}") < cost(f"rowmul {A} {B} {COLUMN}")
    assert cost(f"rowexpdif {A} {B} {COLUMN}") == cost(f"rowsub {A} {B} {COLUMN}") + cost(f"exp {A} {A}")
    assert cost(f"colmax UB:1x64 {B}") == pytest.approx(4 * cost("max UB:1x64 UB:1x64 UB:1x64"))
    assert cost(f"rowexpand {A} {COLUMN} scalar") > 4 * cost(f"rowexpand {A} {COLUMN}")


@pytest.mark.parametrize(
    ("line", "chip", "named"),
    [
        (f"log {A} {B}", "910B2", None),
        (f"log {A} {B}", "A5", "log"),
        (f"fill {A} 0", "910B2", None),
        ("fill L1:16x16:NZ 0", "910B2", "fill"),
        (f"axpy {A} {B} 2; scalar_read x:1x1", "910B2", "axpy, scalar_read"),
    ],
)
def test_a_result_says_which_costs_have_no_source(line, chip, named):
    program = listing_of(line, chip)
    notes = [note.partition(" on ")[0] for note in simulate(program, program.chip).notes if "No source" in note]
    assert notes == [f"No source gives the cost of {named}"] * bool(named)


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        (f"fill {A} 1; axpy {A} {B} 2", "pipe-hazard"),  # it reads its destination
        (f"fill {C} 1; select {A} {MASK} {B} {C}", None),  # the library's barrier comes before its reads
        (f"fill {B} 1; divs {A} {B} 2", None),
        (f"fill {B} 1; divs {B} {B} 2", "pipe-hazard"),
        (f"fill {B} 1; rowmul {A} {B} {COLUMN}", None),
        (f"fill {B} 1; rowmul {A} {B} UB@8192:4x8", "pipe-hazard"),  # nothing to spread, and so no barrier
        (f"colsum UB:1x64 {B}; exp UB:1x64 UB:1x64", None),
        (f"load UB@188416:1x8 x:1x8; rowmul {A} {B} {COLUMN}", "scratch-overwritten"),
        (f"load UB@188416:1x8 x:1x8; rowmul {A} {B} UB@8192:4x8", None),
        (f"load {C} x:4x64; transpose UB:64x4:ND8 UB@8192:4x64 {C}", "scratch-overwritten"),
        ("load UB:4x40:ND64 x:4x40; pad UB@160:4x24:ND64 0", None),
        ("load UB:4x40:ND64 x:4x40; pad UB@156:4x25:ND64 0", "race"),
        (f"store own:4x64 {A}; scalar_read UB@4:1x1", None),
        (f"store own:4x64 {A}; scalar_write UB@4:1x1 2", "race"),
        (f"fill {A} 1; scalar_read UB@4:1x1", "race"),
    ],
)
def test_what_a_pair_of_lines_is_found_to_break(lines, rule):
    found = {each.rule for each in check(listing_of(lines)).findings} - {"unwritten-read"}
    assert found == ({rule} if rule else set())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"cmp {MASK} {A} {B}", "one of the modes eq, ne"),
        (f"cmp {MASK} {A} {B} lt gt", "one of the modes"),
        (f"cmp UB:4x64:u8 {A} {B} lt", "cannot make 4 × 64"),
        (f"cvt {A} {B} rint rint", "twice"),
        (f"exp {A} {B} reversed", "'reversed' is not"),
        (f"pick {A} {B} p0101", "cannot make"),
        (f"rowmul {A} {B} UB:4x4:ND8", "cannot make"),
        (f"tril {A} inf", "32 bits"),
        (f"fill {A} 1e999", "too large"),
        (f"copy {A}:NZ16/3 {B}", "a strip has"),
        ("move L1:16x16:NZ L0C:16x16:NZ vec1", "only a move to UB"),
        ("store x:16x16:f16 L0C:16x16:i32:NZ F322F16", "F322F16 reads float32, not int32"),
        ("store x:16x16:f16 L0C:16x16:i32:NZ DEQF16 word -1", "a quant word is"),
        ("mmad L0C:16x16:NZ L0A:16x16 L0B:16x16 L1:1x16 init final", "reads from BiasTable, not L1"),
        ("scalar_read L0C:1x1", "reads from global memory, not L0C"),
        ("xset V 3 pair 2", "only a flag among every core"),
        ("xset V 3 every nan", "from 1 to"),
        ("set M V 0", "no M for set"),
    ],
)
def test_a_line_without_a_meaning_is_refused(line, words):
    with pytest.raises(InputError, match=f"line .*{words}"):
        listing_of(line)


def test_the_mode_between_two_types():
    assert mode_for("int32", "int32") == "NoQuant"
    assert mode_for("float32", "bfloat16") == "F322BF16"
    assert mode_for("float32", "uint8", scaled=True) == "QF322B8_PRE"
    assert mode_for("int32", "float16", per_column=True) == "VDEQF16"
    with pytest.raises(InputError, match="int32 into float16 without a scale"):
        mode_for("int32", "float16")


def written(lines, launch="", buffer=""):
    header = HEADER.replace('"block": 0', f'"block": 0{launch}').replace('"slots": 1', f'"slots": 1{buffer}')
    return list(full_listing(parse_listing(f"{header}[cube]\n[vec0]\n{lines}\n[vec1]"), 0))


@pytest.mark.parametrize(
    ("line", "launch", "buffer"),
    [
        ("xset MTE3 3 pair", "", ""),
        ("xwait 14 every 6 by=SYNCALL", "", ""),
        ("store x@0:1x8:f32:ND8 UB@0:1x8:f32:ND8 atomic in=setup:0:0", "", ""),
        ("fill UB@0:1x8:f32:ND8 -inf in=setup:0:0", "", ""),
        ("fill UB@0:1x8:i32:ND8 1.0 in=setup:0:0", "", ""),
        ("scalar_write UB@0:1x1:f32:ND1 in=setup:0:0", "", ""),
        ("xset S 3", ', "any_pipe": true', ""),
        ("set S V 0", ', "any_pipe": true', ""),
        ("wait M MTE1 0", ', "any_pipe": true', ""),
        ("barrier V", ', "cores": "vector"', ""),
        ("barrier V", "", ', "of_group": false'),
    ],
)
def test_a_listing_keeps_what_version_2_lacked(line, launch, buffer):
    lines = written(line, launch, buffer)
    assert (lines[0], lines[-2]) == ("#: format_version 3", line)
    assert all(field[2:] in "".join(lines) for field in (launch, buffer))
    assert list(full_listing(parse_listing("\n".join(lines)), 0)) == lines


def test_a_listing_with_none_of_that_stays_version_2():
    lines = written("fill UB@0:1x8:f32:ND8 1", ', "any_pipe": true, "cores": "mixed"')
    assert lines[0] == "#: format_version 2"
    assert lines[2] == '#: launch {"block": 0, "unit_flag": false, "point_to_point": false}'


def test_a_core_outside_the_launch_has_no_lines():
    with pytest.raises(InputError, match=r"\[vec0\] must be empty"):
        written("barrier V", ', "cores": "cube"')


def test_a_header_holds_the_many_buffers_of_generated_code():
    line = HEADER[HEADER.index("#: buffer") :].replace('"space": "own"', '"space": "UB"')
    many = "".join(line.replace("own", f"v{number}") for number in range(1000))
    assert len(parse_listing(f"{HEADER}{many}[cube]\n[vec0]\n[vec1]").regions) == 1001
