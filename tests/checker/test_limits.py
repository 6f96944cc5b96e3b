"""Each limit of the hardware, on both sides of its edge."""

from pathlib import Path

import pytest

from sim import Attention, check, load_kernel, record, simulate, verify
from sim.answers.advice import levers
from sim.checker.refusals import refusals
from sim.kernels.registry import STARTING_POINTS
from sim.lang import Event, Flag, fp16
from sim.search.tune import tune
from tests.attention.shapes import A2, A5
from tests.checker.programs import Editor, kernel_of
from tests.program.shorthand import listing_of


def broken(line, chip):
    found = refusals(listing_of(line, chip))
    return found[0].rule if found else None


def multiply(m=16, k=16, n=16, dst="f32:NZ", left="f16", right=None):
    return f"mmad L0C:{m}x{n}:{dst} L0A:{m}x{k}:{left} L0B:{k}x{n}:{right or left} init final"


BOTH = [  # an instruction, and the rule that it breaks on A2/A3 and on A5
    ("set V MTE3 7", None),
    ("set V MTE3 8", "event-id"),
    ("wait V MTE3 8", "event-id"),
    ("xset V 12", None),
    ("barrier MTE2", None),
    ("exp UB@32:8x8 UB:8x8", None),
    ("exp UB@16:8x8 UB:8x8", "alignment"),
    ("exp UB:8x8 UB@2:8x8", "alignment"),
    ("load L1@8:16x16:NZ x:16x16", "alignment"),
    ("load UB:8x8 x@4:8x8:ND9", None),
    ("rowsum UB:8x1 UB:8x8 UB@16:8x8", "alignment"),
    ("exp UB:2x4 UB:2x4", "row-step"),
    ("exp UB:2x4:ND8 UB:2x4:ND8", None),
    ("exp UB:2x8:f16 UB:2x8:f16", "row-step"),
    ("exp UB:1x5 UB:1x5", None),
    ("exp UB:5x1 UB:5x1", None),
    ("exp UB:5x1:ND2 UB:5x1:ND2", "row-step"),
    ("load UB:4x8:DN x:4x8:DN", "row-step"),
    ("load L1:7x32:NZ x:7x32", None),
    ("load L1:7x32:NZ7 x:7x32", "fractal"),
    ("load L1:32x7:ZN24 x:32x7:DN", "fractal"),
    ("load UB:0x8 x:0x8", "size"),
    ("add UB:8x16 UB:8x16 UB:8x16:f16", "type"),
    ("muls UB:8x16:f16 UB:8x16 2", "type"),
    ("rowsub UB:8x16 UB:8x16 UB:8x1:f16", "type"),
    ("rowmax UB:8x1 UB:8x16:f16", "type"),
    ("add UB:8x32:f8 UB:8x32:f8 1", "type"),
    ("exp UB:8x16:bf16 UB:8x16:bf16", "type"),
    ("div UB:8x16:bf16 UB:8x16:bf16 2", "type"),
    ("rowsum UB:8x1:bf16 UB:8x16:bf16", "type"),
    ("mul UB:8x32:i8 UB:8x32:i8 2", "type"),
    ("fill UB:8x16:bf16 1", None),
    ("cvt UB:8x16:bf16 UB:8x16", None),
    ("cvt UB:8x32:i8 UB:8x32:f16", None),
    ("cvt UB:8x32:i8 UB:8x32", "type"),
    ("cast UB:8x16:bf16 UB:8x16:f16", "type"),
    ("cast UB:8x32:i8 UB:8x32 QF322B8_PRE", None),
    ("nd_to_nz UB:16x16:f16:NZ UB:16x16", "type"),
    ("load UB:8x16 x:8x16:f16", "type"),
    ("load L1:16x16:bf16:NZ x:16x16:f16", "type"),
    ("store x:8x16:f16 UB:8x16", "type"),
    ("extract L0A:16x16:f16 L1:16x16:NZ", "type"),
    ("extract L0A:16x32:u8 L1:16x32:u8:NZ", "type"),
    (multiply(left="f32"), None),
    (multiply(left="bf16"), None),
    (multiply(right="bf16"), "type"),
    (multiply(left="i8"), "type"),
    (multiply(dst="f16:NZ"), "type"),
    (multiply(dst="f32:ND"), "layout"),
    *((multiply(**{side: 4095}), None) for side in "mkn"),
    *((multiply(**{side: size}), "size") for side in "mkn" for size in (0, 4096)),
    ("add UB:8x8 UB:8x8 UB:8x8:DN", "layout"),
    ("exp UB:16x16:NZ UB:16x16:NZ", "layout"),
    ("exp UB:1x8 UB:1x8:DN", None),
    ("cvt UB:16x16:f16 UB:16x16:DN", "layout"),
    ("rowmax UB:8x1 UB:8x8:DN", "layout"),
    ("rowmax UB:8x1:ND8 UB:8x8", None),
    ("rowmul UB:8x8 UB:8x8 UB:8x1:ND8", "layout"),
    ("nd_to_nz UB:16x16:NZ UB:16x16:DN", "layout"),
    ("load UB:8x8 x:8x8:DN", "layout"),
    ("load UB:16x16:NZ x:16x16", "layout"),
    ("load UB:8x8:DN x:8x8:DN", None),
    ("load L1:16x16:ZN x:16x16:DN", None),
    ("load L1:16x16 x:16x16:DN", "layout"),
    ("store x:8x8:DN UB:8x8", "layout"),
    ("store x:16x16:DN L0C:16x16:NZ", "layout"),
    ("store x:16x16:f16 L0C:16x16:f16:NZ", "layout"),
    ("extract L0B:16x16 L1:16x16", "layout"),
    ("extract L0A:1x16 L1:1x16", None),
    ("load UB:4095x8 x:4095x8", None),
    ("load UB:4096x8 x:4096x8", "size"),
    ("load L1:16384x16:NZ x:16384x16", None),
    ("load L1:16385x16:NZ x:16385x16", "size"),
    ("store x:1x4095 L0C:1x4095:NZ", None),
    ("store x:1x4096 L0C:1x4096:NZ", "size"),
    ("add UB:8x16:i16 UB:8x16:i16 2", None),
    ("and UB:8x8 UB:8x8 UB:8x8", "type"),
    ("axpy UB:8x16:f16 UB:8x16 2", "type"),
    ("cmp UB:8x1:i8:ND32 UB:8x8 lt 0", "type"),
    ("select UB:8x16 UB:8x2:u8:ND32 UB:8x16 UB:8x16:f16", "type"),
    ("gather UB:8x8 UB:1x8 UB:8x8", "type"),
    ("pick UB:1x8:u32 UB:1x16 p0101", None),
    ("pick UB:1x8:f16 UB:1x16 p0101", "type"),
    ("cvt UB:8x16:u16 UB:8x16 rint", "type"),
    ("store x:8x8:i32 UB:8x8:i32 atomic", None),
    ("store x:8x8:u32 UB:8x8:u32 atomic", "type"),
    (multiply(dst="i32:NZ", left="i8"), None),
    (multiply().replace(" init", " BiasTable:1x16:i32 init"), "type"),
    ("extract L0A:16x8:ZZ8/8 L1:16x8:NZ/8", None),
    ("extract L0A:16x8:f16:ZZ8 L1:16x8:f16:NZ", "fractal"),
    ("extract BiasTable@32:1x16 L1:1x16", "size"),
    ("extract_scales ScaleTable:1x16 L1:1x16", "type"),
    ("copy UB:16x16:NZ UB:16x16", "layout"),
    ("fill L1:16x16:NZ 0", None),
    ("fill UB@4:1x3 0", "alignment"),
    ("pad UB@4:1x3 0", None),
    ("scalar_read UB@4:1x1", None),
]
DIFFERING = [
    ("add UB:8x8:u32 UB:8x8:u32 2", "type", None),
    ("abs UB:8x8:i32 UB:8x8:i32", "type", None),
    ("recip UB:8x8 UB:8x8", "layout", None),
    ("divs UB:8x8 UB:8x8 reversed 2", "layout", None),
    ("extract BiasTable:1x16 L1:1x16:bf16", "type", None),
    ("extract BiasTable:1x272 L1:1x272", "size", None),
    ("move UB:16x16 L0C:16x16:NZ", "no-such-operation", None),
    ("barrier V", None, "vector-barrier"),
    *(
        (f"{op} UB:8x16:bf16 UB:8x16:bf16 2", "type", None)
        for op in ("add", "sub", "mul", "max", "adds", "muls", "mins")
    ),
    *((f"{op} UB:8x16:bf16 UB:8x16:bf16 UB:8x1:bf16", "type", None) for op in ("rowsub", "rowmul", "rowdiv")),
    ("add UB:8x32:i8 UB:8x32:i8 1", "type", None),
    ("tri UB:8x16:bf16 1", "type", None),
    ("ramp UB:1x8", None, "type"),
    ("ramp UB:2x8", "size", "type"),
    ("fill UB:16x16:NZ 0", None, "layout"),
    ("cvt UB:8x32:f8 UB:8x32", "type", None),
    ("cvt UB:8x16:f16 UB:8x16:bf16", "type", None),
    ("load UB:8x32:f8 x:8x32:f8", "type", None),
    (multiply(left="f8"), "type", None),
    ("load L1:16x16:NZ x:16x16:DN", "layout", None),
    ("store x:4096x8 UB:4096x8", "size", None),
    ("store x:16x16:f16 L0C:16x16:NZ QF322F16_PRE 2", "quant-mode", None),
    ("nd_to_nz UB:16x16:NZ17 UB:16x16", "layout", None),
    ("rowfma UB:8x8 UB:8x8 UB:8x1 UB:8x8", "no-such-operation", None),
    ("move_split UB:8x16 L0C:16x16:NZ", "no-such-operation", None),
    ("move_split UB:8x32:i8 L0C:16x32:NZ", "no-such-operation", "type"),
    ("insert L1:16x16:NZ UB:16x16:NZ17", "no-such-operation", None),
    ("insert L1:16x16:NZ UB:16x16", "no-such-operation", "layout"),
    ("insert L1:8x4:ND8 UB:8x4:ND8", "no-such-operation", "size"),
]


@pytest.mark.parametrize(("line", "on_a2", "on_a5"), [*((line, rule, rule) for line, rule in BOTH), *DIFFERING])
def test_a_limit(line, on_a2, on_a5):
    assert (broken(line, A2), broken(line, A5)) == (on_a2, on_a5)


def lines_blamed(result):
    """As they stand in this file."""
    source = Path(__file__).read_text("utf-8").splitlines()
    return [source[int(f.instructions[0].site.removeprefix("test_limits.py:")) - 1].strip() for f in result.findings]


def test_each_line_at_fault_gets_one_finding_and_nothing_is_timed():
    def vector(self, c):
        for number in range(6, 12):
            c.sync("MTE2", "V", number)
        c.set(Event("V", "MTE3", -1))
        c.load(self.tile[:0], self.x[:0])
        c.load(self.halves, self.x)

    config = kernel_of(lambda self: vars(self).update(halves=self.buffer("UB", "halves", 64, 64, fp16)), vector=vector)
    for result in (check(config), simulate(config), verify(config), simulate(record(config))):
        assert (result.verdict, [f.rule for f in result.findings]) == ("rejected", ["event-id"] * 2 + ["size", "type"])
        assert [line[:6] for line in lines_blamed(result)] == ["c.sync", "c.set(", "c.load", "c.load"]
    plain = simulate(config).to_dict()
    assert (plain["time_us"], plain["tflops"], plain["findings"][0]["instructions"][0]["core"]) == (None, None, "vec0")


def starting_point(folder, *edits):
    text = STARTING_POINTS["minimal"].read_text("utf-8")
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (folder / "mine.py").write_text(text, "utf-8")
    return load_kernel(folder / "mine.py")


EXP = "c.exp(self.tiles[slot], self.tiles[slot])"


@pytest.mark.parametrize(
    ("offset", "place"),
    [
        ("4 * (c.block // 37 % 2) * (c.block // 38 - 1)", (37, "vec0", 0)),
        ("8 * c.half * (t // 7)", (0, "vec1", 7)),
        ("16 * t + 16 * (t % 2)", None),  # each term is off, and their sum never
        ("16 + 16 * (2 * t + 1)", None),
    ],
)
def test_an_address_is_judged_in_every_call_of_every_block(tmp_path, offset, place):
    spare = ("        self.free =", '        self.spare = self.buffer("UB", "spare", 1, 1024)\n        self.free =')
    edit = (EXP, f"{EXP}; c.fill(self.spare[:, :8].moved({offset}), 0)")
    result = check(starting_point(tmp_path, spare, edit)(rows=256 * 64))
    found = [(f.rule, f.block, f.instructions[0].core, f.instructions[0].tile) for f in result.findings]
    assert found == ([("alignment", *place)] if place else [])


def test_no_search_proposes_what_breaks_a_limit(tmp_path):
    kind = starting_point(tmp_path, ("range(cfg.slots))", "range(7, 7 + cfg.slots))"))
    assert check(kind()).fix == {"slots": 1}
    assert not any("slots" in (lever.changes or {}) for lever in levers(simulate(kind(slots=1))))
    tuning = tune(kind(), A2)
    assert {candidate.config.slots for candidate in tuning.simulated} == {1}
    assert tuning.dropped["rejected (event-id)"] > 0


def test_a_flag_is_the_kernels_own_unless_it_calls_the_library_for_it():
    def with_flag_12(blocks):
        editor = Editor(Attention(s0=128 * blocks))
        for core, line in (("cube", "xset FIX 12"), ("vec0", "xwait 12"), ("vec1", "xwait 12")):
            editor.cores[core].append(line)
        return check(editor.listing)

    assert with_flag_12(24).verdict == "ok"
    assert [(f.rule, "TSYNC_CVID" in f.message) for f in with_flag_12(25).findings] == [("library-flag", True)] * 3

    def cube(self, c):
        c.set(Flag(13, "all cores", "FIX", library="SYNCALL"))
        c.set(Flag(13, "mine", "FIX"))

    assert lines_blamed(check(kernel_of(cube=cube))) == ['c.set(Flag(13, "mine", "FIX"))']


def test_buffers_align_and_pad_themselves():
    def declare(self):
        self.buffers(3, "UB", "columns", 5, 1)
        self.buffer("UB", "after", 1, 3, "int8")
        self.buffers(1, "UB", "by hand", 17, 16, fp16, "NZ", address=2**16)
        self.buffers(2, "L1", "strips", 7, 40, fp16, "NZ")
        self.buffer("L1", "transposed", 40, 7, fp16, "ZN")
        self.buffers(2, "global", "ring", 5, 1)

    regions = record(kernel_of(declare, vector=lambda self, c: None)).regions[1:]
    placed = [(16384, 32), (16480, 32), (2**16, 17 * 32), (0, 16 * 48 * 2), (3072, 1536), (0, 20)]
    assert [(region.address, region.slot_bytes) for region in regions] == placed


@pytest.mark.parametrize(
    ("name", "verdict", "rule"),
    [
        ("narrow_rows", "rejected", "row-step"),
        ("shared_workspace", "wrong", "race-between-blocks"),
        ("small_mmads", "wrong", "pipe-hazard"),
        ("vector_barrier", "wrong", "pipe-hazard"),
    ],
)
def test_the_faulty_kernels_of_the_reference_material(shared, command, name, verdict, rule):
    outcome = command("run --json --kernel", shared / "cases" / f"{name}.py")
    (faulty,) = outcome.records
    assert (outcome.status, faulty["verdict"], {f["rule"] for f in faulty["findings"]}) == (1, verdict, {rule})
    assert command("check --set mended=true --kernel", shared / "cases" / f"{name}.py").status == 0
