"""What a recording makes of a kernel: sites, stages, tiles, buffers and the kind of launch."""

import pytest

from sim.checker.between import between_blocks
from tests.cpp.building import line_of, record, with_row

pytestmark = pytest.mark.usefixtures("compiler")


def calls(program, core):
    stream = program.stream(0, core)
    return [(stream.template(call).stage, stream.tile(call)) for call in range(len(stream.calls))]


def test_a_site_is_the_line_and_its_callers(tmp_path):
    (tmp_path / "help.h").write_text(
        "template <class T> struct Helper {\n"
        "    __attribute__((always_inline)) static inline void twice(T &tile) {\n"
        "        TADD(tile, tile, tile);\n"
        "    }\n"
        "};\n"
    )
    body = """
        auto step = [&](int) {
            Helper<Row>::twice(row); // inner
        };
        step(1); // first
        step(2); // second
    """
    program = record(tmp_path, with_row(body, '#include "help.h"'))(None)
    inner = [("help.h:3", "twice"), (line_of(tmp_path, "// inner"), "step")]
    assert [[(str(frame), frame.function) for frame in site] for _, site in program.lines()] == [
        [*inner, (line_of(tmp_path, each), "kernel")] for each in ("// first", "// second")
    ]
    assert set(program.sources) == {str(tmp_path / "kernel.cpp"), str(tmp_path / "help.h")}


def test_stages_are_the_functions_that_the_loops_call(tmp_path):
    functions = """
        void fetch(Row &row, Far &from) { TLOAD(row, from); }
        void twice(Row &row) { TADD(row, row, row); }
        void work(Row &row) { TEXP(row, row); twice(row); }
        void loops(Row &row, Far &from) {
            pipe_barrier(PIPE_V);
            for (int n = 0; n < 2; ++n) fetch(row, from);
            for (int n = 0; n < 3; ++n) work(row);
        }
    """
    program = record(tmp_path, with_row("loops(row, from);", functions), stages={"work": "W"})(None)
    assert program.stages == ("fetch", "W")
    assert calls(program, 1) == [("setup", 0), ("fetch", 0), ("fetch", 1), ("W", 0), ("W", 1), ("W", 2)]


def test_one_long_function_has_stages_by_line(tmp_path):
    phase = "TLOAD(row, from); // {}\n" + "TEXP(row, row);\n" * 5 + "TSTORE(to, row);\n"
    body = f"for (int n = 0; n < 2; ++n) {{\n{phase.format('one')}{phase.format('two')}}}"
    program = record(tmp_path, with_row(body))(None)
    one, two = (line_of(tmp_path, f"// {each}").replace(".cpp", "") for each in ("one", "two"))
    assert calls(program, 1) == [(one, 0), (two, 0), (one, 1), (two, 1)]


def test_each_block_finds_its_statics_new(tmp_path):
    program = record(tmp_path, with_row("static int turn = 3; TEXPANDS(row, float(turn++));"), blocks=6)(None)
    assert [each.scalar for block in range(6) for each in program.stream(block, 1)] == [3] * 6


def test_buffers_get_the_best_name_that_the_source_gives(tmp_path):
    body = """
        Row inputs[2], v52, v53, unused;
        place(inputs, 1024);
        TASSIGN(v52, 4096);
        TASSIGN(v53, 8192);
        TASSIGN(unused, 9216);
        TADD(row, inputs[0], inputs[1]);
        TADD(v52, v53, row);
    """
    helper = "void place(Row *tiles, int at) {\nfor (int n = 0; n < 2; ++n) TASSIGN(tiles[n], at + 512 * n);\n}"
    program = record(tmp_path, with_row(body, helper), names={("UB", 8192): "mine"})(None)
    assert [(each.name, each.address, each.slots, each.stride) for each in program.regions] == [
        ("row", 0, 1, 0),
        ("inputs", 1024, 2, 512),
        ("UB_0x1000", 4096, 1, 0),
        ("mine", 8192, 1, 0),
    ]
    assert [each.buffer for each in next(iter(program.stream(0, 1))).operands] == ["row", "inputs", "inputs"]


CUBE = """
    Tile<TileType::Mat, float, 16, 16, BLayout::ColMajor, 16, 16, SLayout::RowMajor> near;
    GlobalTensor<float, Shape<1, 1, 1, 16, 16>, Stride<1, 1, 1, 16, 1>> square({});
    TASSIGN(near, 0);
    TLOAD(near, square);
"""
HALF = "Far own(out + 64 * ({})); TSTORE(own, row);"


@pytest.mark.parametrize(
    ("body", "cores", "kind", "lengths"),
    [
        ("TLOAD(row, from);", "", "vector", [0, 1, 0]),
        ("TLOAD(row, from);", "mixed", "mixed", [0, 1, 1]),
        (CUBE.format("x"), "", "cube", [1, 0, 0]),
        (f"#ifdef __DAV_CUBE__\n{CUBE.format('x')}\n#else\nTLOAD(row, from);\n#endif", "", "mixed", [1, 1, 1]),
        (HALF.format("get_subblockid()"), "", "mixed", [0, 1, 1]),
        (HALF.format("get_block_idx() * get_subblockdim() + get_subblockid()"), "", "vector", [0, 1, 0]),
    ],
)
def test_the_kind_of_launch_follows_from_the_work(tmp_path, body, cores, kind, lengths):
    program = record(tmp_path, with_row(body), cores=cores)(None)
    assert (program.cores, [len(list(program.stream(0, core))) for core in range(3)]) == (kind, lengths)


def passing(where):
    """Both vector cores fill slots of a workspace, which the cube loads."""
    return with_row(f"""
        for (int tile = 0; tile < 6; ++tile) {{
            __gm__ float *slot = out + {where} + tile % 3 * 256;
        #ifdef __DAV_CUBE__
            {CUBE.format("slot")}
        #else
            Far half(slot + 64 * get_subblockid());
            TSTORE(half, row);
        #endif
        }}
    """)


@pytest.mark.parametrize(
    ("where", "of_group"), [("get_block_idx() * 768", False), ("1000 * 8 + get_coreid() % 25 * 1024", True)]
)
def test_a_workspace_that_blocks_keep_apart_is_a_fifo_of_their_own(tmp_path, where, of_group):
    program = record(tmp_path, passing(where), blocks=60)(None)
    region = program.rings["out"].region
    assert (region.slots, region.slot_bytes, region.of_group) == (3, 1024, of_group)
    assert [each.sources[0].address for each in program.stream(59, 0)][:2] == [59 * 3072, 59 * 3072 + 1024]


def test_a_workspace_that_blocks_share_by_mistake_is_a_race(tmp_path):
    program = record(tmp_path, passing("get_block_idx() % 25 * 768 + 0 * get_coreid()"), blocks=60)(None)
    assert not program.private_regions
    assert {finding.rule for finding in between_blocks(program)} == {"race-between-blocks"}


def test_an_excerpt_has_its_blocks_as_the_whole_has_them(tmp_path):
    body = "for (int n = 0; n <= get_block_idx(); ++n) { Far own(x + 64 * n); TLOAD(row, own); }"
    recording = record(tmp_path, with_row(body), blocks=9)
    whole, excerpt = recording(None), recording({2: None, 7: None})
    assert whole.block_lengths.tolist() == list(range(1, 10))
    assert excerpt.block_lengths.tolist() == [0, 0, 3, 0, 0, 0, 0, 8, 0]
    assert list(excerpt.stream(7, 1)) == list(whole.stream(7, 1))
