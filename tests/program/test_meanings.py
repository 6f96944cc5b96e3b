"""What the tile library's instructions compute, on bytes in memory, against NumPy or values worked by hand."""

import numpy as np
import pytest

from sim.checker.refusals import refusals
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.interpreter.interpreter import interpret
from sim.interpreter.memory import Memory
from sim.numerics.casts import cast
from sim.numerics.dtypes import dtype_named
from sim.numerics.quant import quant_word
from sim.program.instructions import EVERY_LAYOUT, Operand
from sim.program.operations import cycles, reads
from tests.program.shorthand import listing_of

D, X, Y = (f"UB@{1024 * place}:4x16" for place in range(3))
DI, XI, YI = (f"{each}:i32" for each in (D, X, Y))
COLUMN, ROW, MASK = "UB@2048:4x1", "UB@2048:1x16", "UB@4096:4x2:u8:ND32"
ACC, LEFT, RIGHT = "L0C:16x32:NZ", "L0A:16x64:f16:ZZ", "L0B:64x32:f16:ZN"


def bits(mask):
    return np.array([[row[at // 8] >> at % 8 & 1 for at in range(16)] for row in mask.tolist()], bool)


def packed(truths):
    return truths.reshape(4, 2, 8) @ 2 ** np.arange(8)


# A line, and its result from what it reads. Floats are from 0.5 to 4 of either sign, and integers from 1 to 9.
CASES = {
    f"min {D} {X} {Y}": np.minimum,
    f"sub {D} {X} reversed 3": lambda x: 3 - x,
    f"div {D} {X} {Y} reversed": lambda x, y: y / x,
    f"add {DI} {XI} 16777217": lambda x: x + 16777217,
    f"and {DI} {XI} {YI}": lambda x, y: x & y,
    f"and {D}:u16 {X}:u16 -2": lambda x: x // 2 * 2,
    f"or {DI} {XI} 16": lambda x: x + 16,
    f"xor {DI} {XI} {YI} UB@8192:4x16:i32": lambda x, y: x ^ y,
    f"xor {DI} {XI} UB@8192:4x16:i32 5": lambda x: x ^ 5,
    f"shl {DI} {XI} {YI}": lambda x, y: x * 2**y,
    f"shr {DI} {XI} 1": lambda x: x // 2,
    f"rem {D} {X} {Y}": lambda x, y: x - np.floor(x / y) * y,
    f"fmod {D} {X} {Y}": lambda x, y: x - np.trunc(x / y) * y,
    f"pow {DI} {XI} {YI}": lambda x, y: x**y,
    f"prelu {D} {X} {Y}": lambda x, y: np.maximum(x, 0) + np.minimum(x, 0) * y,
    f"lrelu {D} {X} 0.25": lambda x: np.maximum(x, x / 4),
    f"subs {D} {X} 3": lambda x: x - 3,
    f"divs {D} {X} 4": lambda x: x / 4,
    f"divs {DI} {XI} -2": lambda x: -(x // 2),
    f"divs {D} {X} reversed 4": lambda x: 4 / x,
    f"maxs {D} {X} -inf": lambda x: x,
    f"log {D} {X}": np.log,
    f"sqrt {D} {X}": np.sqrt,
    f"rsqrt {D} {X}": lambda x: x**-0.5,
    f"recip {D} {X}": lambda x: 1 / x,
    f"abs {D} {X}": abs,
    f"neg {D} {X}": lambda x: -x,
    f"relu {D} {X}": lambda x: x * (x > 0),
    f"not {DI} {XI}": lambda x: -x - 1,
    f"axpy {D} {X} 3": lambda dst, x: dst + 3 * x,
    f"axpy {D} {X}:f16 3": lambda dst, x: dst + 3 * x,
    f"muladd {D} {X} {Y}": lambda dst, x, y: dst + x * y,
    f"fmadd {D} {X} {Y}": lambda dst, x, y: dst * x + y,
    f"rowadd {D} {X} {COLUMN}": np.add,
    f"rowsub {D} {X} {COLUMN}:DN reversed": lambda x, column: column - x,
    f"rowmul {D} {X} UB@2048:4x8": lambda x, spread: x * np.tile(spread, 2),
    f"rowexpandmax {D} {X} {COLUMN}": np.maximum,
    f"rowexpandmin {D} {X} {COLUMN}": np.minimum,
    f"rowexpdif {D} {X} {COLUMN}": lambda x, column: np.exp(x - column),
    f"coladd {D} {X} {ROW}": np.add,
    f"colsub {D} {X} {ROW}": np.subtract,
    f"colmul {D} {X} {ROW}": np.multiply,
    f"coldiv {D} {X} {ROW} reversed": lambda x, row: row / x,
    f"colexpandmax {D} {X} {ROW}": np.maximum,
    f"colexpandmin {D} {X} {ROW}": np.minimum,
    f"colexpdif {D} {X} {ROW}": lambda x, row: np.exp(x - row),
    f"rowexpand {D} {COLUMN}:ND8 scalar": lambda column: column.repeat(16, 1),
    f"colexpand {D} {ROW}": lambda row: row.repeat(4, 0),
    f"rowmin {COLUMN} {X}": lambda x: x.min(1, keepdims=True),
    f"rowprod {COLUMN} {X}": lambda x: x.prod(1, keepdims=True),
    f"colsum {ROW} {X} UB@8192:2x16": lambda x: x.sum(0, keepdims=True),
    f"colmax {ROW} {X}": lambda x: x.max(0, keepdims=True),
    f"colmin {ROW} {X}": lambda x: x.min(0, keepdims=True),
    f"colprod {ROW} {X}": lambda x: x.prod(0, keepdims=True),
    f"cmp {MASK} {X} {Y} lt": lambda x, y: packed(x < y),
    f"cmp {MASK} {X} UB@2048:1x1 ge": lambda x, y: packed(x >= y),
    f"cmp {MASK} {X} gt -1.25": lambda x: packed(x > -1.25),
    f"cmp {MASK} {XI} eq 3": lambda x: packed(x == 3),
    f"select {D} {MASK} {X} {Y}": lambda mask, x, y: np.where(bits(mask), x, y),
    f"select {D} {MASK} {X} UB@8192:1x8 -inf": lambda mask, x: np.where(bits(mask), x, -np.inf),
    f"cvt {DI} {X} floor": np.floor,
    f"cvt {D} {X} ceil": np.ceil,
    f"cvt {D} {XI} rint": lambda x: x,
    f"copy {D} {X}": lambda x: x,
    "nd_to_nz UB:16x64:i8:NZ/32 UB@2048:16x64:i8": lambda x: x,
    f"transpose UB:16x4:ND8 {X} UB@8192:16x8": lambda x: x.T,
    f"gather {D} UB@1024:1x10 {YI}": lambda x, indices: x[0][indices],
    f"pick UB:4x8 {X} p1010": lambda x: x[:, 1::2],
    f"pick UB:1x16 {X} p0100": lambda x: x.reshape(1, -1)[:, 2::4],
    "pad UB@20:4x11:ND16 inf": lambda: np.full((4, 11), np.inf),
    "fill L1:16x32:f16:NZ 2": lambda: np.full((16, 32), 2),
    f"tril {D} -1": lambda: np.arange(16) < np.arange(4)[:, None],
    "arange UB:1x16:i32 down 5": lambda: [range(5, -11, -1)],
    "varange UB:1x16 UB@8192:1x192 2": lambda: [range(2, 18)],
    "scalar_write UB@6:1x2:i16 7": lambda: [[7, 7]],
    "scalar_read own@4:1x1": lambda x: x,
    "load_padded UB:4x8 own:4x5 -1": lambda x: np.hstack([x, -np.ones((4, 3))]),
    "extract L0A:32x64:i8:ZZ/32 L1:32x64:i8:NZ/32": lambda x: x,
    "extract BiasTable:1x32 L1:1x32:f16": lambda x: x,
    "extract_scales ScaleTable:1x16:u64 L1:1x16:u64": lambda x: x,
    f"mmad {ACC} {LEFT} {RIGHT} BiasTable:1x32 init final": lambda a, b, bias: a @ b + bias,
    "mmad L0C:16x32:i32:NZ L0A:16x64:i8:ZZ/32 L0B:64x32:i8:ZN/32 acc final unflagged": lambda c, a, b: c + a @ b,
    f"move L1:16x32:f16:NZ {ACC} F322F16 relu keeps": lambda x: np.maximum(x, 0),
    "store own:16x32:i32 L0C:16x32:i32:NZ": lambda x: x,
    "store own:16x32:f16 L0C:16x32:i32:NZ DEQF16 0.5": lambda x: x / 2,
    f"store own:16x32:i8 L0C:16x32:i32:NZ REQ8 word {quant_word(2, offset=-20)}": lambda x: 2 * x - 20,
}


def made_up(operand, generator):
    shape = operand.rows, operand.cols
    if "int" in operand.dtype:
        return generator.integers(1, 256 if operand.dtype == "uint8" else 10, shape)
    return generator.integers(4, 33, shape) / 8 * generator.choice([-1, 1], shape)


def run(line, chip="910B2", values=None):
    """The instruction, what it read, and the memory afterwards."""
    program = listing_of(line, chip)
    (instruction,), core = (each for each, _ in program.lines()), int(not program.templates[0].on_cube)
    assert (refusals(program), cycles(instruction, program.chip) > 0) == ([], True)
    assert [each for each, _ in parse_listing("\n".join(full_listing(program, 0))).lines()] == [instruction]
    memory, generator = Memory(program, 0, {}), np.random.default_rng(1)
    values = values or [made_up(each, generator) for each in reads(instruction)]
    for operand, value in zip(reads(instruction), values, strict=True):
        memory.write(core, operand, value)
    interpret(memory, np.array([[core, 0, 0]]))
    return instruction, values, memory


@pytest.mark.parametrize("line", CASES)
def test_a_meaning(line):
    instruction, values, memory = run(line)
    with np.errstate(invalid="ignore"):
        wanted = np.asarray(CASES[line](*values), float)
    result = memory.read(1, instruction.dst).astype(float)
    assert (result.shape, memory.faults) == (wanted.shape, [])
    np.testing.assert_allclose(result, wanted, rtol=0 if "int" in instruction.dst.dtype else 1e-6)


def test_a_store_takes_a_quant_word_for_each_column():
    sums, scales = np.arange(32).reshape(2, 16), np.arange(1, 17) / 4
    line = "store own:2x16:f16 L0C:2x16:i32:NZ ScaleTable:1x16:u64 VDEQF16"
    instruction, _, memory = run(line, values=[sums, quant_word(scales)[None]])
    assert (memory.read(0, instruction.dst) == sums * scales).all()


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        (f"move UB:16x32 {ACC}", lambda x: (x, np.nan)),
        (f"move UB:16x32 {ACC} vec1", lambda x: (np.nan, x)),
        (f"move_split UB:16x16:f16 {ACC} F322F16 columns", lambda x: (x[:, :16], x[:, 16:])),
        (f"move_split UB:8x32 {ACC} relu", lambda x: (x[:8] * (x[:8] > 0), x[8:] * (x[8:] > 0))),
    ],
)
def test_which_vector_core_a_move_reaches(line, parts):
    instruction, (x,), memory = run(line, "A5")
    untouched = Memory(memory.program, 0, {}).read(1, instruction.dst)
    for core, part in enumerate(parts(x), 1):
        np.testing.assert_array_equal(memory.read(core, instruction.dst), untouched if part is np.nan else part)


@pytest.mark.parametrize("index", [-1, 10])
def test_an_index_outside_the_source_is_a_fault(index):
    _, _, memory = run(f"gather {D} UB@1024:1x10 {YI}", values=[np.ones((1, 10)), np.full((4, 16), index)])
    assert f"the index {index} is outside" in memory.faults[0]


@pytest.mark.parametrize(
    ("rounding", "wholes", "steps"),
    [
        ("rint", [0, 2, 1, -2, 3], [0, 2, 1, -2, 3]),
        ("round", [1, 2, 1, -3, 3], [1, 2, 1, -3, 3]),
        ("floor", [0, 1, 1, -3, 3], [0, 1, 1, -3, 3]),
        ("ceil", [1, 2, 2, -2, 3], [1, 2, 2, -2, 3]),
        ("trunc", [0, 1, 1, -2, 3], [0, 1, 1, -2, 3]),
        ("odd", [0, 2, 1, -2, 3], [1, 1, 1, -3, 3]),
    ],
)
def test_each_way_to_round(rounding, wholes, steps):
    values = np.float32([0.5, 1.5, 1.25, -2.5, 3])
    assert cast(values, "int32", rounding).tolist() == wholes
    for dtype, step in (("float16", 2.0**-10), ("bfloat16", 2.0**-7), ("float8_e4m3fn", 2.0**-3)):
        signs = np.sign(values)
        result = cast(signs + values * np.float32(step), dtype, rounding).astype(dtype_named(dtype)).astype(float)
        assert ((result - signs) / step).tolist() == steps


def test_integers_saturate_or_wrap_and_keep_every_bit():
    values = np.float16([300, -200, np.nan])
    assert cast(values, "int8", "rint").tolist() == [127, -128, 0]
    assert cast(values, "int8", "rint", wraps=True).tolist() == [44, 56, 0]
    assert cast(np.int64([2**31 - 3, 2**40]), "int32", "rint").tolist() == [2**31 - 3, 2**31 - 1]
    assert cast(np.int32([2**24 + 1]), "float32", "round").tolist() == [2**24 + 2]


@pytest.mark.parametrize("layout", EVERY_LAYOUT)
def test_where_a_layout_puts_each_element(layout):
    """Of 32 × 24 as stored, in strips of 8 columns, with room for 48 rows or columns."""
    down, across = np.indices((32, 24))
    places = {
        "ND": 48 * down + across,
        "NZ": across // 8 * 48 * 8 + 8 * down + across % 8,
        "ZZ": down // 16 * 16 * 48 + across // 8 * 16 * 8 + down % 16 * 8 + across % 8,
    }
    places = places[layout] if layout in places else places[{"DN": "ND", "ZN": "NZ", "NN": "ZZ"}[layout]].T
    memory, operand = Memory(listing_of(""), 0, {}), Operand("L1", 0, *places.shape, "int32", 48, layout, strip=8)
    memory.write(0, Operand("L1", 0, 1, 2048, "int32", 2048), np.arange(2048))
    assert (memory.read(0, operand) == places).all()
    assert (memory.read(0, operand.window(16, 16, 8, 8)) == places[16:24, 16:24]).all()
    length, count, stride = operand.runs
    covered = np.arange(count)[:, None] * stride + np.arange(0, length, 4)
    assert sorted(covered.ravel() // 4) == sorted(places.ravel())
