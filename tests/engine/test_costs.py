import pytest

from sim import load_chip
from sim.engine.costs import pool_bytes
from sim.engine.hbm import Miss
from sim.program.instructions import Instruction, Operand
from sim.program.operations import cycles
from tests.instructions import extract, load, mmad, store, vector

CHIP = load_chip("910B2").edited({"vector_cycles": 20, "transfer_cycles": 50, "burst_cycles": 2})


def matrix(space, rows, cols, dtype="float32", pitch=0):
    return Operand(space, 0, rows, cols, dtype, pitch or cols)


def in_place(op, tile):
    column = [matrix("UB", tile.rows, 1)] * (op in ("rowsub", "rowmul", "rowdiv"))
    return vector(op, tile, tile, *column)


@pytest.mark.parametrize(
    ("op", "rows", "cols", "instructions", "repeats"),
    [
        ("muls", 32, 256, 1, 128),
        ("exp", 32, 256, 1, 256),
        ("add", 1, 32, 1, 2),
        ("rowsub", 32, 256, 5, 4 + 256),
        ("rowsub", 8, 1024, 9, 1 + 256),
        ("rowdiv", 64, 128, 3, 8 + 512),
        ("rowmax", 16, 512, 3, 160),
        ("rowsum", 32, 256, 4, 160),
        ("rowmax", 16, 256, 4, 3 * 16 * 2 + 16 * 7),
        ("tri", 32, 256, 64, 160),
    ],
)
def test_a_vector_line_costs_the_instructions_behind_it(op, rows, cols, instructions, repeats):
    tile = matrix("UB", rows, cols)
    assert cycles(in_place(op, tile), CHIP) == 20 * instructions + repeats


@pytest.mark.parametrize(
    ("op", "vfsim"),
    {
        "rowmax": 504,
        "rowsum": 516,
        "rowsub": 500,
        "rowmul": 500,
        "muls": 183,
        "exp": 317,
        "cvt": 181,
        "add": 182,
    }.items(),
)
def test_a5s_vector_lines_cost_what_vfsim_gives(op, vfsim):
    tile = matrix("UB", 64, 128)
    assert cycles(in_place(op, tile), load_chip("A5")) == pytest.approx(vfsim, rel=0.03)


def test_so_do_its_short_lines():
    chip, register, halves = load_chip("A5"), matrix("UB", 1, 64), matrix("UB", 64, 128, "float16")
    assert all(55 <= cycles(vector(op, register, register), chip) <= 64 for op in ("max", "muls", "exp"))
    assert cycles(vector("nd_to_nz", halves, halves), chip) == pytest.approx(107, rel=0.03)


def test_a_conversion_costs_its_wider_side():
    assert cycles(vector("cvt", matrix("UB", 1, 8192, "float16"), matrix("UB", 1, 8192)), CHIP) == 20 + 128


@pytest.mark.parametrize(("side", "blocks"), [(128, 512), (17, 8)])
def test_an_mmad_takes_a_cycle_for_each_block_of_16_cubed(side, blocks):
    operands = matrix("L0C", side, side), *(matrix(space, side, side, "float16") for space in ("L0A", "L0B"))
    assert cycles(mmad(*operands, True, True), CHIP) == CHIP.mmad_cycles + blocks


@pytest.mark.parametrize(
    ("make", "target", "source", "expected"),
    [
        (load, "L1", "k", 50 + 512),
        (load, "UB", "ring", 50 + 655.36),
        (store, "ring", "UB", 50 + 1024),
        (store, "ring", "L0C", 50 + 65536 / 117),
        (extract, "L0A", "L1", 28 + 256),
        (extract, "L0B", "L1", 28 + 512),
    ],
)
def test_each_path_has_its_own_rate(make, target, source, expected):
    assert cycles(make(matrix(target, 128, 128), matrix(source, 128, 128)), CHIP) == pytest.approx(expected)


def test_narrow_rows_drain_from_l0c_no_sooner_than_wide_ones():
    narrow, wide, wider = (cycles(store(matrix("y", 64, n), matrix("L0C", 64, n)), CHIP) for n in (32, 128, 256))
    assert narrow == wide < wider


def test_gathering_rows_from_a_wider_matrix_costs_extra():
    dense, strided = (load(matrix("L1", 16, 64), matrix("x", 16, 64, pitch=pitch)) for pitch in (64, 1024))
    assert cycles(strided, CHIP) - cycles(dense, CHIP) == 15 * 2


def test_only_global_bytes_draw_on_the_pool_and_cold_ones_draw_more():
    operands, misses = (matrix("UB", 16, 64), matrix("x", 16, 64)), {("x", False): Miss(0.5, 0.5, excess=1.5)}
    assert (pool_bytes(load(*operands)), pool_bytes(load(*operands), misses)) == (4096, 10240)
    assert pool_bytes(store(*operands[::-1]), misses) == 4096
    assert pool_bytes(Instruction("insert", "MTE3", matrix("L1", 16, 64), operands[:1])) == 0
