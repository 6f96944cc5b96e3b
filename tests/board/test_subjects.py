"""A measurement meets only the prediction for its own problem."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim import Attention, InputError, Matmul, load_kernel
from sim.board.compare import compare
from sim.board.fit import fit
from sim.formats.measurements import parse_measurements
from sim.kernels.layer.heads import Layer
from sim.kernels.registry import STARTING_POINTS

HEADER = (
    "Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,aicore_time(us),aic_total_cycles\n"
)
CORES = "block_id,sub_block_id,aic_time(us),aic_cube_time(us),aiv_time(us),aiv_vec_time(us),\n"
CUBE, VECTOR = "0,cube0,20.5,5.0,NA,NA,\n", "0,vector0,NA,NA,21.25,12.0,\n"


def op(kind, inputs, outputs, dtype="FLOAT16", *, out="FLOAT16", layout="ND", core="AI_CORE", blocks=24, mhz=1800):
    types, layouts = (";".join([each] * (inputs.count(";") + 1)) for each in (dtype, layout))
    shapes = f'"""{inputs}""",{types},{layouts},"""{outputs}""",{out}'
    return f"{kind}7,{kind},{core},52.5,{blocks},{shapes},50,{50 * blocks * mhz}\n"


def attention(q, k, maxima, mask="", **options):
    return op("FlashAttentionScore", f"{q};{k};{k};;;;{mask}", f"{maxima};{maxima};;{q}", "DT_BF16", **options)


PRODUCT = op("MatMul", "256,64;512,64", "256,512")
SCORE = attention("256,2,512", "1024,2,256", "2,4,256,8")


def read(text, base=None, **options):
    return parse_measurements(text, base or Attention(), "f", **options)


def said(measurements):
    return " ".join([*measurements.notes, *(note for row in measurements.rows for note in row.notes)])


@pytest.mark.parametrize("left", ["256,64", "64,256", "1,256,64"])
@pytest.mark.parametrize("right", ["512,64", "64,512", "512,64;512"])
def test_a_matmuls_shape_is_read_whichever_operand_is_transposed(left, right):
    found = read(HEADER + op("MatMulV2", f"{left};{right}", "256,512", out="FLOAT"), Matmul(tile_m=64))
    assert [(row.config, row.other_kernel) for row in found.rows] == [
        (Matmul(m=256, n=512, k=64, out_dtype="fp32", tile_m=64), "")
    ]
    assert ("stored K × M" in said(found), "stored K × N" in said(found)) == (left == "64,256", right == "64,512")
    assert ("bias" in said(found)) == (";" in right)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (op("BatchMatMul", "2,256,64;2,64,512", "2,256,512"), "with a batch"),
        (op("MatMul", "256,64;512,64", "256,512", "FLOAT"), "with inputs in fp32"),
        (op("MatMul", "256,64;512,64", "256,512", out="INT32"), "with an output in int32"),
        (op("MatMul", "4,16,16,16;4,32,16,16", "32,16,16,16", layout="FRACTAL_NZ"), "in a fractal format"),
        (op("MatMul", "256,64;512,32", "256,512"), "whose shapes make no matrix product"),
        (op("MatMul", "-1,64;512,64", "-1,512"), "with Input Shapes that are not lists of sizes"),
        (op("MatMul", "N/A", "N/A"), "with no sizes that can be read"),
        (op("MatMul", "65536,65536;65536,65536", "65536,65536"), "past the kernel's limits"),
        (op("MatmulAllReduce", "256,64;512,64", "256,512"), "of MatmulAllReduce"),
    ],
)
def test_what_is_not_modelled_is_skipped_and_counted(row, reason):
    found = read(HEADER + row + PRODUCT + row, Matmul())
    assert [row.config for row in found.rows] == [Matmul(m=256, n=512, k=64)]
    assert f"2 rows {reason}" in said(found)
    with pytest.raises(InputError, match=f"nothing in f can be compared: it has 1 row {reason}"):
        read(HEADER + row, Matmul())


@pytest.mark.parametrize(
    ("text", "base", "expected"),
    [
        ("m,n,k,time_us\n256,512,1024,9", Attention(), Matmul(m=256, n=512)),
        ("s0,s1,time_us\n256,512,9", Matmul(m=64), Attention(s0=256, s1=512)),
        ("HEAD,S0,S1,duration_us\n64,256,512,9", Matmul(), Attention(head_size=64, s0=256, s1=512)),
        ("heads,s0,time_us\n8,256,9", Attention(s1=512), Layer(heads=8, s0=256, s1=512)),
        ("seq_len,head_size,time_us\n512,64,9", Attention(), Layer(s0=512, s1=512, head_size=64)),
        ("batch,s0,time_us\n1,256,9", Attention(), Attention(s0=256)),
        ("s0,n,time_us\n256,15,9", Attention(), Attention(s0=256)),
        ("s0,time_us\n256,9", Layer(), Layer(s0=256)),
    ],
)
def test_a_tables_columns_choose_the_kernel(text, base, expected):
    found = read(text, base)
    assert found.rows[0].config == expected
    assert ("The kernel is taken to be" in said(found)) == (type(base) is not type(expected))


@pytest.mark.parametrize("verb", ["compare", "fit -o chip.toml"])
@pytest.mark.parametrize(
    ("text", "flags", "why"),
    [
        ("m,n,k,time_us\n256,512,64,9", "--kernel attention", "gives m, n, k, which is a problem of matmul, not of"),
        ("m,n,k,time_us\n256,512,64,9", "--qk-preload 3", "that has no constant qk_preload"),
        ("s0,s1,time_us\n256,512,9", "--kernel matmul", "a problem of attention, not of matmul"),
        ("m,n,k,dtype,time_us\n256,512,64,float32,9", "", "1 row with dtype = fp32"),
        ("tile_s1,time_us\n256,9", "--kernel matmul", "give the sizes (M, N, K)"),
        ("tokens,time_us\n256,9\n512,18", "", "'tokens' changes from row to row"),
        (CORES + VECTOR, "--s0 128", "no time on any cube core"),
        (CORES + "0,cube0,NA,NA,NA,NA,\n" + VECTOR, "", "no time on any cube core"),
        (CORES + CUBE, "", "no time on any vector core"),
        (CORES + CUBE, "--kernel matmul", "give the sizes"),
        (CORES + CUBE + VECTOR + "1" + CUBE[1:], "", "other blocks than the default problem has"),
        (HEADER + PRODUCT, "--op MatMul --kernel layer", "a problem of matmul, not of layer"),
        (HEADER + op("runTFA", "N/A", "N/A"), "--op runTFA --m 64", "rows are of runTFA"),
        (HEADER + op("LayerNorm", "8,8", "8,8"), "--kernel layer --s0 128", "no row of this kernel"),
        (HEADER + op("Add", "8;8", "8", core="AI_VECTOR_CORE"), "--op Add --s0 128", "vector cores alone"),
        (HEADER + op("Mine", "8;8", "8"), "--op Mine", "give the sizes"),
        (HEADER + op("Mine", "8;8", "8") + op("Mine", "9;9", "9"), "--op Mine --s0 128", "different problems"),
        (HEADER + PRODUCT, "--op Gemm", "no row of the op 'Gemm'. It has: MatMul (1)"),
        ("s0,time_us\n128,9", "--op MatMul", "names no ops"),
        ("s0,time_us\n128,1e-300\n256,1e300", "", "line 2: time_us must be between"),
        ("s0,time_us\n128,9\n256,1e300", "", "line 3: time_us must be between"),
        ("s0,time_us\n128,1e-320", "--json", "line 2: time_us must be between"),
    ],
)
def test_an_unrelated_or_absurd_measurement_is_refused(refusal, verb, text, flags, why):
    Path("f.csv").write_text(text)
    assert why in refusal(f"{verb} f.csv {flags}")


def test_the_most_extreme_times_that_are_taken_can_be_fitted():
    found = fit(read("s1,time_us\n512,1e-6\n1024,1e12\n"), "910B2")
    assert 0 < found.error_after < 1e9


def test_a_users_kernel_is_not_swapped_for_ours():
    mine = load_kernel(STARTING_POINTS["attention"])()
    assert type(read("s0,time_us\n256,9", mine).rows[0].config) is type(mine)
    with pytest.raises(InputError, match="a problem of matmul"):
        read("m,n,k,time_us\n256,512,64,9", mine)


@pytest.mark.parametrize(
    "row",
    [
        SCORE,
        attention("2,256,512", "2,1024,256", "2,4,256,8"),
        attention("2,4,256,128", "2,2,1024,128", "2,4,256,8"),
        attention("2,256,4,128", "2,1024,2,128", "2,4,256,8"),
        attention("256,2,512", "1024,2,256", "16384"),
    ],
)
def test_the_vendors_attention_is_a_yardstick_for_the_layer(row):
    found = read(HEADER + row + op("FlashAttentionScoreGrad", "8", "8"), op="flashattentionscore")
    expected = Layer(batch=2, heads=4, kv_heads=2, s0=256, s1=1024, dtype="bf16")
    assert [(row.config, row.other_kernel) for row in found.rows] == [(expected, "FlashAttentionScore")]


def test_a_mask_or_a_flag_settles_an_ambiguous_layout():
    def sizes(mask, base):
        (row,) = read(HEADER + attention("256,2,512", "256,2,512", "16384", mask), base, op="FlashAttention").rows
        return row.config.batch, row.config.s0

    assert sizes("256,256", Layer()) == sizes("", Layer(batch=2)) == (2, 256)
    with pytest.raises(InputError, match="layout is ambiguous, unless batch is given"):
        sizes("", Layer())


def test_another_kernel_is_marked_and_never_fitted(command, refusal):
    Path("f.csv").write_text(HEADER + SCORE)
    (record,) = command("compare f.csv --op FlashAttentionScore --json").records
    assert (record["kernel"], record["other_kernel"]) == ("layer", "FlashAttentionScore")
    assert "measured on another kernel" in command("compare f.csv --op FlashAttentionScore").out
    assert "1 row of another kernel" in refusal("fit f.csv --op FlashAttentionScore -o chip.toml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEADER + PRODUCT, ()),
        (
            HEADER + op("MatMul", "256,64;512,64", "256,512", blocks=20, mhz=1650),
            (
                "The file's cycle counts imply a clock of 1650 MHz, and 910B2 has 1800.",
                "The file's run used 20 core groups, and 910B2 has 24.",
            ),
        ),
        ("m,mhz,time_us\n128,1850,9", ("The file gives a clock of 1850 MHz, and 910B2 has 1800.",)),
        ("s0,cores,time_us\n128,20,9", ("The file's run used 20 core groups, and 910B2 has 24.",)),
        (
            "Op Name,Op Type,Task Duration(us),Block Dim,Current Freq\nmatmul_0,cube,9,24,800",
            ("The file gives a clock of 800 MHz, and 910B2 has 1800.",),
        ),
    ],
)
def test_a_clock_or_a_core_count_that_differs_is_said(text, expected):
    measurements = read(text, Matmul(k=64))
    assert compare(measurements, "910B2")[0].notes == expected
    assert set(expected) <= set(fit(measurements, "910B2").notes)


@given(st.sampled_from([PRODUCT, SCORE]), st.integers(0, 200), st.integers(0, 5), st.text('0129,;"- N', max_size=3))
def test_a_damaged_shape_gives_rows_or_one_line(row, at, length, inserted):
    at %= len(row)
    try:
        outcome = read(HEADER + row[:at] + inserted + row[at + length :], op=row.split(",")[1]).rows
    except InputError as error:
        outcome = str(error)
    assert outcome
    assert "\n" not in outcome


def test_the_sample_matmuls_come_within_15_percent(shared):
    found = read((shared / "samples" / "kernel_details_matmuls.csv").read_text(), Matmul())
    rows = compare(found, "910B1")
    assert {(row.result.config.m, row.result.config.n, row.result.config.k) for row in rows} == {
        (4096, 4608, 12288),
        (4096, 12288, 1536),
        (4096, 6144, 12288),
        (4096, 12288, 6144),
        (4096, 6400, 12288),
    }
    assert (len(rows), "4 rows with a batch" in said(found)) == (9, True)
    assert max(abs(row.error) for row in rows) < 0.15


@pytest.mark.parametrize(
    ("name", "count", "heads", "length"),
    [("kernel_details_flash_attention.csv", 4, 4, 4096), ("op_summary_memory_l0.csv", 3, 5, 8192)],
)
def test_the_sample_attention_rows(shared, name, count, heads, length):
    found = read((shared / "samples" / name).read_text(), op="FlashAttentionScore")
    expected = Layer(batch=2, heads=heads, kv_heads=heads, s0=length, s1=length, dtype="bf16")
    assert [row.config for row in found.rows] == [expected] * count
    assert "Skipped, as not modelled: 1 row" in said(found)


def test_a_profile_without_its_name_column_is_still_a_profile():
    def unnamed(row):
        return "".join(line.partition(",")[2] for line in (HEADER, row))

    assert [row.config for row in read(unnamed(PRODUCT), Matmul()).rows] == [Matmul(m=256, n=512, k=64)]
    with pytest.raises(InputError, match="no row of this kernel"):
        read(unnamed(op("Cast", "256,64", "256,64")))
