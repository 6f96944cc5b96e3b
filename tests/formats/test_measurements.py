import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.formats.measurements import parse_measurements
from sim.kernels.attention.attention import Attention
from sim.support.errors import InputError

BASE = Attention(qk_preload=3)
NAMED = Attention(s0=512, head_size=64, s1=2048, qk_preload=2, causal_mask=True)
MANGLED = "_Z6runTFAILi512ELi64ELi2048ELi128ELi128ELi256ELi2ELi8ELb0ELb1ELi4EEvPm_mix_aic"
DEMANGLED = '"void runTFA<512, 64, 2048, 128, 128, 256, 2, 8, false, (bool)1, 4>(unsigned long*)"'

REPORT_HEADER = "case,HEAD,S0,S1,CUBE_S0,CUBE_S1,TILE_S1,start_time,end_time,duration_us,TFLOPS,result\n"
REPORT = (
    f"{REPORT_HEADER}a,64,256,2048,128,128,256,100,812,14.240,9.425,OK\n"
    f"{REPORT_HEADER}a,64,256,2048,128,128,512,100,900,16.000,8.389,NOK\n"
    "b,128,128,1024,128,128,256,0,0,0.000,NA,OK\n"
)
OP_SUMMARY = f"""\
Op Name,OP Type,Task Start Time(us),Task Duration(us),Block Num,Input Shapes,aic_mac_time(us),aiv_vec_time(us)
warmup_kernel,warmup_kernel,"17.5\t",2.5,24,N/A,0,0
hcom_allReduce_1,hcom_allReduce,18.5,N/A
{MANGLED},runTFA,"19.5\t",40.25,4,\"\"\"512,64;2048,64\"\"\",10.5,20.5
"""
KERNEL_DETAILS = OP_SUMMARY.replace("Op Name,OP Type", "Name,Type").replace("Task Duration", "Duration")
BASIC_INFO = f"Op Name,Op Type,Task Duration(us),Block Dim,Current Freq,\n{DEMANGLED},mix,40.25,4,1800,\n"
PIPES = """\
block_id,sub_block_id,aic_time(us),aic_cube_time(us),aic_cube_ratio,aiv_time(us),aiv_vec_time(us),
0,cube0,20.5,5.0,0.01,NA,NA,
0,vector0,NA,NA,NA,21.25,12.0,
0,vector1,NA,0,NA,21.75,13.0,
1,cube0,20.5,7.0,0.01,NA,NA,
"""
FILES = [REPORT, OP_SUMMARY, KERNEL_DETAILS, BASIC_INFO, PIPES]


def read(text):
    return parse_measurements(text, BASE, "f", flagged=["s0"])


def says(notes, part):
    return any(part in note for note in notes)


def test_report():
    report = read(REPORT)
    assert report.kind == "report"
    assert [(row.name, row.measured_us, row.includes_launch, row.failed) for row in report.rows] == [
        ("a", 14.24, False, False),
        ("a", 16.0, False, True),
        ("b", None, False, False),
    ]
    assert report.rows[0].config == BASE.replace({"head_size": 64, "s0": 256, "s1": 2048})
    assert says(report.rows[1].notes, "NOK")
    assert says(report.rows[2].notes, "No time")
    for part in ("assumed: QK_PRELOAD = 3, CV_FIFO_SIZE = 8", "CAUSAL_MASK = off", "chip", "no pipe metrics"):
        assert says(report.notes, part)


def test_report_from_a_european_spreadsheet():
    assert read("Messung\r\n" + REPORT.replace(",", ";").replace(".", ",")) == read(REPORT)


def test_plain():
    plain = read("s0,chip,time_us,kernel_us\n256,910B4,20.5,15\n,,,16\n")
    assert [(row.config.s0, row.chip, row.measured_us, row.includes_launch) for row in plain.rows] == [
        (256, "910B4", 20.5, True),
        (128, None, 16, False),
    ]
    assert says(plain.rows[1].notes, "assumed: S0 = 128")


@pytest.mark.parametrize(
    ("text", "kind", "pipes"),
    [
        (OP_SUMMARY, "op_summary", {"cube.M": 10.5, "vec.V": 20.5}),
        (OP_SUMMARY.replace("10.5,20.5", "0,0"), "op_summary", {}),
        (KERNEL_DETAILS, "kernel_details", {"cube.M": 10.5, "vec.V": 20.5}),
        (BASIC_INFO, "OpBasicInfo", {}),
    ],
)
def test_profiles(text, kind, pipes):
    profile = read(text)
    (row,) = profile.rows
    assert (profile.kind, row.config, row.pipes) == (kind, NAMED, pipes)
    assert (row.measured_us, row.includes_launch) == (40.25, True)
    assert says(profile.notes, "no pipe metrics") == (not pipes)
    assert not says(profile.notes, "S0")


@pytest.mark.parametrize("name", ["runTFA_mix_aic", "_Z6runTFAILi512ELi64EEvPm"])
def test_a_name_without_the_constants(name):
    profile = read(OP_SUMMARY.replace(MANGLED, name))
    assert profile.rows[0].config == BASE
    assert says(profile.notes, "assumed: S0 = 128")
    assert says(profile.notes, "has 4 blocks, but S0 / CUBE_S0 is 1")


def test_pipes_are_averaged_over_their_kind_of_core():
    (row,) = read(PIPES).rows
    assert (row.pipes, row.measured_us, row.includes_launch) == ({"cube.M": 6, "vec.V": 12.5}, 21.75, False)


def test_joined_pipe_files_are_separate_launches():
    assert [row.pipes["cube.M"] for row in read(PIPES + PIPES.replace("7.0", "9.0")).rows] == [6, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: found no header"),
        (REPORT_HEADER, "no measurements"),
        ("\ns0,s1\n128,1024\n", "line 2: the header lacks a time"),
        ("s0,time_us\n128,-1\n", "line 2: time_us cannot be negative"),
        ("s0,time_us\n128,fast\n", "line 2: time_us must be a number, not 'fast'"),
        (OP_SUMMARY.replace("40.25,", ""), "line 4: the row has only 7"),
        (PIPES.replace("vector1", "other"), "line 4: sub_block_id"),
        (OP_SUMMARY.replace("runTFA", "Add"), r"\(runTFA\)\. It has: warmup_kernel \(1\), .* Add \(1\)"),
        (BASIC_INFO.replace(DEMANGLED, "gemm"), r"and no pipe metrics\. It has: gemm \(1\)"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(st.sampled_from(FILES), st.integers(0, 400), st.integers(0, 9), st.text(max_size=3))
def test_damage_gives_rows_or_one_line(text, at, length, inserted):
    at %= len(text)
    try:
        outcome = read(text[:at] + inserted + text[at + length :]).rows
    except InputError as error:
        outcome = str(error)
    assert outcome
    assert "\n" not in outcome


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kernel_details_flash_attention.csv", r"\(runTFA\)\. It has: .*FlashAttentionScore \(5\)"),
        ("op_summary_memory_l0.csv", "no pipe metrics.*FlashAttentionScore"),
    ],
)
def test_real_profiles_of_other_kernels(shared, name, message):
    with pytest.raises(InputError, match=message):
        parse_measurements((shared / "samples" / name).read_text(), Attention(), "f", flagged=["kernel"])


def test_published_timings(shared):
    rows = read((shared / "data" / "timings.csv").read_text()).rows
    assert (len(rows), rows[0].measured_us, rows[0].config.s1) == (52, 23.42, 2048)
