"""The library's events, barriers and pipes: what they issue, what they order and what they carry."""

from pathlib import Path

import pytest

import sim

pytestmark = pytest.mark.usefixtures("compiler")

A2, A5 = "910B2", "950PR_9599"
MARCH, AUGUST = "2026-03", "2026-08"
RELAY = f"""
import numpy as np
from sim import CppKernel
from sim.lang import Constants

class Nothing(Constants):
    pass

class Relay(CppKernel[Nothing]):
    source = {str(Path(__file__).with_name("relay.cpp"))!r}

    def declare(self):
        self.input("x", 320, 64, "float16")
        self.input("w", 64, 64, "float16")
        self.output("o", 320, 64, "float32")
        self.launch("relay(x, w, o, outward, homeward)")

    def reference(self, rows, inputs):
        w = inputs["w"][:]
        return np.maximum(inputs["x"][rows] @ w, 0) @ w
"""
PRELUDE = """
#include <pto/pto-inst.hpp>
using namespace pto;
#ifdef __DAV_CUBE__
constexpr bool CUBE = true;
#else
constexpr bool CUBE = false;
#endif
template <int Rows> using Matrix = GlobalTensor<float, Shape<1, 1, 1, Rows, 64>, Stride<1, 1, 1, 64, 1>>;
using Vec = Tile<TileType::Vec, float, 8, 64>;
using Acc = TileAcc<float, 16, 64>;
__global__ AICORE void kernel(__gm__ float *x, __gm__ float *y) {
"""


@pytest.fixture
def kernel(tmp_path):
    def load(body, revision=AUGUST, launch="mixed", **options):
        (path := tmp_path / "kernel.cpp").write_text(f"{PRELUDE}{body}\n}}\n")
        return sim.load_kernel(path, call="kernel(x, y)", launch=launch, **options)(revision=revision)

    return load


def issued(program, core):
    """A core's instructions in a few words each."""

    def words(each):
        if each.op in ("set", "wait"):
            return f"{each.op} {'>'.join(each.event)} {each.flag}"
        if each.op in ("xset", "xwait"):
            return " ".join([each.op, each.pipe or "S", str(each.flag), *each.modes])
        return f"barrier {each.pipe}" if each.op == "barrier" else each.op

    return [words(each) for each in program.stream(0, core)]


def rules(config, chip=A2):
    return {finding.rule for finding in sim.check(config, chip).findings}


@pytest.mark.parametrize(
    ("protocol", "split", "direct", "chip", "revision"),
    [
        ("TILES_IN_SLOTS", "UP_DOWN", 0, A2, AUGUST),
        ("TILES_IN_SLOTS", "LEFT_RIGHT", 0, A5, AUGUST),
        ("TILES_IN_SLOTS", "LEFT_RIGHT", 1, A5, AUGUST),
        ("BOTH_WAYS", "LEFT_RIGHT", 0, A2, AUGUST),
        ("BOTH_WAYS", "UP_DOWN", 1, A5, AUGUST),
        ("TENSORS", "LEFT_RIGHT", 0, A2, AUGUST),
        ("GATED", "UP_DOWN", 0, A2, MARCH),
        ("GATED", "UP_DOWN", 0, A2, AUGUST),
        ("GATED", "UP_DOWN", 1, A5, AUGUST),
        ("SIGNALS", "UP_DOWN", 0, A5, AUGUST),
    ],
)
def test_tiles_go_to_the_vector_cores_and_back(tmp_path, protocol, split, direct, chip, revision):
    (path := tmp_path / "relay.py").write_text(RELAY)
    config = sim.load_kernel(path, defines=[protocol, f"SPLIT=TILE_{split}", f"DIRECT={direct}"])(revision=revision)
    assert sim.check(config, chip).verdict == "ok"
    assert sim.verify(config, chip).passed
    program = sim.record(config, chip)
    rings = {(ring.producer, ring.consumer, ring.credit_flag) for ring in program.rings.values()}
    assert rings == {("first", "middle", 1), ("middle", "second", 3)}
    assert [label.cause for label in program.flags.values()] == [
        *("data from first", "FIFO credit", "data from middle", "FIFO credit")
    ]


ONE_WAY = """
    using Pipe = TPipe<4, WAY, 16 * 64 * 4, SLOTS>;
    Pipe pipe(y, 0, 0);
    pipe.prod.setAllocateStatus(WAITS);
    Acc acc; Vec vec; Matrix<16> whole; Matrix<8> half_of_it;
    TASSIGN(acc, 0); TASSIGN(vec, 0);
    for (int t = 0; t < ENTRIES; ++t) {
        if constexpr (CUBE) {
            TALLOC<Pipe, Matrix<16>, TILE_UP_DOWN>(pipe, whole);
            TSTORE(whole, acc);
            TPUSH<Pipe, Matrix<16>, TILE_UP_DOWN>(pipe, whole);
        } else {
            TPOP<Pipe, Matrix<8>, TILE_UP_DOWN>(pipe, half_of_it);
            TLOAD(vec, half_of_it);
            TFREE<Pipe, Matrix<8>, TILE_UP_DOWN>(pipe, half_of_it);
        }
    }
"""


def one_way(kernel, slots, entries, way="DIR_C2V", waits=1):
    return kernel(ONE_WAY, defines=[f"SLOTS={slots}", f"ENTRIES={entries}", f"WAY={way}", f"WAITS={waits}"])


def test_a_pipe_trades_credits_at_its_period_and_takes_the_rest_at_the_end(kernel):
    config = one_way(kernel, slots=4, entries=7)
    program, push, pop = sim.record(config, A2), ["store", "xset FIX 4"], ["xwait S 4", "load"]
    assert issued(program, 0) == [*push * 4, "xwait S 5", *push * 2, "xwait S 5", *push, "xwait S 5"]
    assert issued(program, 2) == [*pop * 2, "xset MTE2 5"] * 3 + pop
    loads = [each.sources[0].address for each in program.stream(0, 2) if each.op == "load"]
    assert loads == [t % 4 * 4096 + 2048 for t in range(7)]
    assert not rules(config) & {"tokens-left", "race", "deadlock"}


def test_a_producer_that_takes_no_credit_overwrites_a_slot(kernel):
    assert "race" in rules(one_way(kernel, slots=2, entries=3, waits=0))


def test_on_a5_a_pipe_opens_with_credits_and_the_cube_addresses_each_vector_core(kernel):
    program = sim.record(one_way(kernel, slots=2, entries=2, way="DIR_C2V_GM"), A5)
    assert issued(program, 0) == ["store", "xset FIX 4", "xset FIX 20"] * 2 + ["xwait FIX 5", "xwait FIX 21"] * 2
    assert issued(program, 1) == ["xset MTE2 5"] * 2 + ["xwait MTE2 4", "load"] * 2 + ["xset MTE2 5"]


def test_a_gated_pipe_moves_a_wide_tile_as_panels_and_opens_with_one_credit(kernel):
    body = """
        using Wide = Tile<TileType::Vec, float, 8, 128>;
        TMPipe<0, FIFOType::GM_FIFO, 2, 1, Acc, Wide> pipe(y, 0x1000);
        Wide wide;
        if constexpr (!CUBE) for (int t = 0; t < 2; ++t) TPOP(wide, pipe);
    """
    program = sim.record(kernel(body), A2)
    assert issued(program, 0) == ["xwait S 1"]
    assert issued(program, 1) == ["xset MTE2 1", *["xwait S 0", "load", "load", "xset MTE2 1"] * 2]
    loads = [(each.sources[0].address, each.dst.address, each.dst.pitch) for each in program.stream(0, 1) if each.dst]
    assert loads == [(0, 0x1000, 128), (4096, 0x1100, 128), (8192, 0x2000, 128), (12288, 0x2100, 128)]


def test_on_a5_signals_wait_and_free_on_the_pipe_that_reads(kernel):
    body = """
        constexpr TSync_Custom<SyncOpType::TMOV_C2UB, SyncOpType::TLOAD> out = {0};
        constexpr TSync_Custom<SyncOpType::TINSERT_V2L1, SyncOpType::TLOAD> back = {2};
        constexpr TSync_Custom<SyncOpType::TSTORE_V2GM, SyncOpType::TLOAD> stored = {4};
        TSYNC_CVID(get_block_idx(), (GM_ADDR)y);
        if (CUBE) out.record(), out.allocate(), back.wait(), back.free(), stored.wait(), stored.free();
        else out.wait(), out.free(), back.record(), back.allocate(), stored.record(), stored.allocate();
    """
    program = sim.record(kernel(body), A5)
    steps = ["xset FIX", "xwait FIX", "xwait MTE1", "xset MTE1", "xwait MTE2", "xset MTE1"]
    assert issued(program, 0) == [f"{step} {flag + core}" for flag, step in enumerate(steps) for core in (0, 16)]
    steps = ["xwait V", "xset V", "xset MTE3", "xwait MTE3", "xset MTE3", "xwait MTE3"]
    assert issued(program, 1) == [f"{step} {flag}" for flag, step in enumerate(steps)]


def test_events_rotate_their_ids_and_are_barriers_within_a_pipe(kernel):
    body = """
        Vec tile; Matrix<8> from(x), to(y);
        TASSIGN(tile, 0);
        for (int t = 0; t < 9; ++t) {
            Event<Op::TLOAD, Op::TEXP> loaded = TLOAD(tile, from);
            Event<Op::TEXP, Op::TABS> raised;
            Event<Op::TABS, Op::TSTORE_VEC, false, EVENT_ID5> computed;
            raised = TEXP(tile, tile, loaded);
            computed = TABS(tile, tile, raised);
            TSTORE(to, tile, computed);
            TSYNC<Op::OP_COUNT>();
        }
    """
    config = kernel(body, launch="vector")
    rest = ["exp", "barrier V", "abs", "set V>MTE3 5", "wait V>MTE3 5", "store", "barrier ALL"]
    expected = [line for t in range(9) for line in ("load", f"set MTE2>V {t % 8}", f"wait MTE2>V {t % 8}", *rest)]
    assert issued(sim.record(config, A2), 1) == expected
    assert sim.check(config, A2).verdict == "ok"


def test_a_group_learns_its_number_through_a_flag_that_the_kernel_must_leave_alone(kernel):
    config = kernel("""
        TSYNC_CVID(get_block_idx(), (GM_ADDR)y);
        if (CUBE) wait_flag_dev(12);
        else ffts_cross_core_sync(PIPE_MTE3, _getFFTSMsg(CV_CORE_SYNC, 12));
    """)
    assert "library-flag" in rules(config)


EXCHANGE = """
    Vec tile;
    const int me = get_block_idx() * 2 + get_subblockid();
    Matrix<8> from(x), mine(y + me * 512), theirs(y + (me + 2) % 6 * 512);
    TASSIGN(tile, 0);
    if constexpr (!CUBE) {
        Event<Op::TLOAD, Op::TSTORE_VEC> loaded = TLOAD(tile, from);
        TSTORE(mine, tile, loaded);
    }
    MEETING;
    if constexpr (!CUBE) TLOAD(tile, theirs);
"""


@pytest.mark.parametrize(
    ("meeting", "chip", "orders"),
    [
        ("SYNCALL()", A2, True),
        ("SYNCALL<SyncCoreType::Mix>()", A2, True),
        ("SYNCALL<SyncAllMode::Soft, SyncCoreType::Mix>(from, 9)", A5, True),
        ("SYNCALL<SyncCoreType::AICOnly>()", A2, False),
    ],
)
def test_a_meeting_of_their_cores_orders_blocks(kernel, meeting, chip, orders):
    config = kernel(EXCHANGE.replace("MEETING", meeting), blocks=3)
    assert (sim.check(config, chip).verdict == "ok") == orders


@pytest.mark.parametrize(
    ("body", "revision", "words"),
    [
        ("TPipe<13, DIR_BOTH, 1024, 2> pipe(y, 0, 0);", AUGUST, "at most 15"),
        ("Event<Op::TADD, Op::TMUL> event;", MARCH, "two different pipes"),
        ("TSYNC_CVID(0, nullptr);", AUGUST, "needs a buffer"),
    ],
)
def test_what_the_library_refuses_is_rejected(kernel, body, revision, words):
    result = sim.check(kernel(body, revision), A2)
    assert result.verdict == "rejected"
    assert words in result.findings[0].message


SCALED_PUSH = """
    TPipe<0, DIR_C2V, 4096, 2> pipe(y, 0, 0);
    TileAcc<int32_t, 16, 64> acc;
    TPUSH<decltype(pipe), decltype(acc), FixpipeParams<LayoutMode_t::NZ2ND, QuantMode_t::DEQF16>>(pipe, acc);
"""


@pytest.mark.parametrize(
    ("body", "words"), [("TPipe<0, DIR_V2C_CTRL, 8, 2> pipe(y, 0, 0);", "control FIFO"), (SCALED_PUSH, "that scales")]
)
def test_what_cannot_be_followed_is_refused_by_name(kernel, body, words):
    with pytest.raises(sim.InputError, match=rf"kernel\.cpp:\d+.*{words}"):
        sim.check(kernel(body), A2)


def test_a_panel_that_overhangs_its_tile_is_no_buffer_of_its_own(kernel):
    body = """
        TMPipe<0, FIFOType::GM_FIFO, 2, 1, Acc, Tile<TileType::Vec, float, 8, 128>, false, 0> pipe(y);
        Tile<TileType::Vec, float, 8, 128> scores[2];
        for (int t = 0; t < 2 * !CUBE; ++t) {
            TASSIGN(scores[t], t * 4096);
            TPOP(scores[t], pipe);
        }
    """
    regions = sim.record(kernel(body), A2).regions
    assert [(each.name, each.slots, each.slot_bytes) for each in regions if each.space == "UB"] == [("scores", 2, 4096)]


def test_a_push_may_convert_and_vec0_takes_the_odd_row(kernel):
    body = """
        using Pipe = TPipe<0, DIR_C2V, 2048, 1>;
        using Share = Tile<TileType::Vec, half, 8, 64, BLayout::RowMajor, DYNAMIC, 64>;
        using Odd = TileAcc<float, 16, 64, 15, 64>;
        using Narrowing = FixpipeParams<LayoutMode_t::NZ2ND, QuantMode_t::F322F16, ReluPreMode::NormalRelu>;
        Pipe pipe(y, 0, 0);
        Odd acc; Share share(8 - get_subblockid());
        TASSIGN(acc, 0);
        if constexpr (CUBE) TPUSH<Pipe, Odd, Narrowing>(pipe, acc);
        else TPOP<Pipe, Share, TILE_UP_DOWN_ODD>(pipe, share);
    """
    program = sim.record(kernel(body), A2)
    store, *loads = (next(each for each in program.stream(0, core) if each.dst) for core in range(3))
    assert (store.dst.rows, store.dst.dtype, store.quant, store.relu) == (15, "float16", "F322F16", True)
    assert [(each.sources[0].address, each.dst.rows) for each in loads] == [(0, 8), (1024, 7)]


def test_the_early_pipe_goes_straight_to_ub_and_frees_on_a_third_flag(kernel):
    body = """
        Acc acc; Vec vec;
        TASSIGN(acc, 0); TASSIGN(vec, 0x1000);
        TPipe<0, FIFOType::VEC_FIFO, 2, 1, Acc, Vec, TSyncOpType::TMOV_C2UB, TSyncOpType::NONE> pipe(vec);
        pipe.prod.setTileId(1, 0); pipe.prod.setRecordStatus(true);
        pipe.cons.setTileId(1, 0); pipe.cons.setWaitStatus(true);
        if constexpr (CUBE) TPUSH(acc, pipe), pipe.prod.allocate<true>();
        else TPOP(vec, pipe), pipe.cons.setFreeStatus(true), TFREE(pipe.cons);
    """
    program = sim.record(kernel(body, MARCH), A5)
    assert issued(program, 0) == ["move_split", "xset FIX 0", "xset FIX 16", "xwait FIX 2", "xwait FIX 18"]
    assert issued(program, 1) == ["xwait V 0", "xset V 2"]
    assert next(iter(program.stream(0, 0))).dst.address == 0x1800


def test_messages_and_events_between_cores_are_flags(kernel):
    body = """
        Event<Op::TMOV_A2V, Op::TADD, false> moved;
        if (CUBE) moved.Record<3>();
        else moved.Wait<3>(), ffts_cross_core_sync(PIPE_MTE3, getFFTSMsg(V_SUBCORES_SYNC, 5)), wait_flag_dev(5);
    """
    program = sim.record(kernel(body), A2)
    assert issued(program, 0) == ["xset FIX 3"]
    assert issued(program, 2) == ["xwait S 3", "xset MTE3 5 pair", "xwait S 5 pair"]
    assert [label.cause for label in program.flags.values()] == ["flag 3", "the other vector core"]
