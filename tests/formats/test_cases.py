import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.formats.cases import Case, parse_case_string, parse_cases
from sim.formats.table import csv_line
from sim.kernels.attention.attention import Attention
from sim.offers.forms import MAX_CASES
from sim.support.errors import InputError

BASE = Attention(qk_preload=3)
FIRST = BASE.replace({"head_size": 64, "s0": 512, "s1": 2048})
SECOND = BASE.replace({"s0": 256, "s1": 4096, "cube_s0": 64, "tile_s1": 512})

HEADER = """\
#pragma once
// S0, HEAD_SIZE, S1, and so on
#define TFA_FOR_EACH_CASE(EACH) \\
    EACH(512, 64, 2048, 128, 128, 256, 3, false) \\
    EACH(256, 128, 4096, 64, 128, 512, 3, false)

static constexpr Entry kGeneratedTfaCases[] = {
    {512, 64, 2048, 128, 128, 256, 3, false, "same"},
    // {1, 1, 1, 1, 1, 1, 1, true, "disabled"},
    {256, 128, 4096, 64, 128, 512, 3, false, "same"},
};
"""
FORMATS = {
    "lines": "My cases\n64, 512, 2048, 128  # small\n\n128,256,4096,64,512,\n",
    "joined": '"64,512,2048,128;128,256,4096,64,512;"',
    "reminder": "# HEAD_SIZE,S0,S1,CUBE_S0[,TILE_S1]\n64,512,2048,128\n128,256,4096,64,512\n",
    "header": HEADER,
    "macro alone": HEADER.partition("static")[0],
    "launch": "LaunchTFA<512, 64, 2048, 128>(q);\nLaunchTFA</*S0*/ 256u, 128, 4096,\n 64, kFaCubeS1, 512>",
    "json": json.dumps([{"name": "same", **c.as_dict()} for c in (FIRST, SECOND)], indent=2),
    "fenced json": f"```json\n// two\n{json.dumps([FIRST.as_dict(), SECOND.as_dict()])}\n```",
    "json lines": "\n".join(json.dumps({"config": c.as_dict(), "fix": {"s0": 1}}) for c in (FIRST, SECOND)),
    "csv": "Case,HEAD,S0,S1,CUBE_S0,TILE_S1,why\nx,64,512,2048,,,LaunchTFA<1>\nx,128,256,4096,64,512\n",
    "spreadsheet numbers": "head_size;s0;s1;cube_s0;tile_s1\n64,0;512;2 048;;\n128;256.0;4,096E+03;64;512\n",
    "sweep": csv_line(["format_version", "kernel", *BASE.as_dict(), "time_us"])
    + "".join(csv_line([1, "attention", *c.as_dict().values(), 2.5]) for c in (FIRST, SECOND)),
}


def read(text):
    return parse_cases(text, BASE, "f")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_cases(text, newline):
    assert [case.config for case in read(text.replace("\n", newline))] == [FIRST, SECOND]


@pytest.mark.parametrize("format_name", ["header", "json"])
def test_repeated_names_stay_separate(format_name):
    assert [case.name for case in read(FORMATS[format_name])] == ["same", "same"]


def test_name_and_chip():
    assert read("name,chip,s1\n'=A1,910B4,1024\n,,1024\n") == [Case(BASE, "=A1", "910B4"), Case(BASE)]
    assert read('{"config": {"s1": 1024, "chip": "910B4"}}') == [Case(BASE, chip="910B4")]


def test_upstream_spelling_of_the_period():
    assert read("CV_FIFO_CONS_SYNC_PERIOD\n2\n")[0].config.cons_sync_period == 2


@pytest.mark.parametrize("text", ["128,192,1024,128", "s0,cube_s0\n192,128\n"])
def test_a_silent_rewrite_is_noted_not_made(text):
    (case,) = read(text)
    assert case.config.cube_s0 == 128
    assert "silently rewrite it to 192" in case.notes[0]


def test_an_omitted_argument_that_is_not_the_templates_default_is_noted():
    assert "omits QK_PRELOAD = 3" in read("LaunchTFA<128, 128, 1024, 128>")[0].notes[0]


def test_a_misspelt_column_is_noted():
    (case,) = read("s0,s1,qk_prelod\n128,1024,7\n")
    assert case.notes == ("Column 'qk_prelod' was ignored. Did you mean qk_preload?",)


def test_columns_that_agree_are_one():
    assert read("head,head_size\n64,64.0\n")[0].config.head_size == 64


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f holds no cases"),
        ("s0,s1\n", "f holds no cases"),
        ("hello", "line 1: found no cases"),
        ("a,b,c,d\n128,128,1024,128", "line 2: .* columns 'a', 'b', 'c', 'd'"),
        ("My cases\n128,128,1024", "line 2: .* has 3"),
        ("128,128,1024,128\n128,128,1024", "line 2: .* has 3"),
        ("128,128,1,024,128", "line 1: .* is ambiguous"),
        ("128,128,1024,0", "line 1: cube_s0 must be at least 1"),
        ('s0,s1\n128,"1,024"', "line 2: s1 = 1,024 is ambiguous"),
        ("s0,s1\n128,1.024", "line 2: s1 = 1.024 is ambiguous"),
        ("s0,s1\n128,1.31E+05", "line 2: .* rounded by a spreadsheet"),
        ("s0,s1\n128,12.5", "line 2: s1 must be a whole number"),
        ("head,head_size\n64,128", "line 2: ambiguous"),
        ("name,chip\na,910B2", "line 2: nothing here names a constant"),
        ('[\n{"s0": 128},\n{"s0": -1}]', "line 3: s0 must be at least 1"),
        ('{"s0": 128, "s0": 256}', "line 1: ambiguous"),
        ('[\n{"s0": 128},', "line 2: .* not closed"),
        ('[{"s0":\n}]', "line 2: broken JSON"),
        ("[128, 128]", "line 1: expected a JSON object"),
        pytest.param('{"s0":' + "[" * 100_000, "line 1: .* nested too deeply", id="deep"),
        ("\nLaunchTFA<128, 128>", "line 2: LaunchTFA takes 4 to 11"),
        ("LaunchTFA<128, 128, 1024, 128", "line 1: .* no closing"),
        ("LaunchTFA<S0, 128, 1024, 128>", "line 1: s0 must be a whole number, not 'S0'"),
        (HEADER.replace("EACH(256", "EACH(128"), "line 5: ambiguous"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("start", "case"), [("s0\n", "1\n"), ("", "1,1,1,1;"), ("", '{"s0": 1}\n'), ("", "LaunchTFA<1,1,1,1>\n")]
)
def test_limit(start, case):
    with pytest.raises(InputError, match="limit of 100,000"):
        read(start + case * (MAX_CASES + 1))


@given(st.sampled_from(list(FORMATS.values())), st.integers(0, 400), st.integers(0, 9), st.text(max_size=3))
def test_damage_gives_cases_or_one_line(text, at, length, inserted):
    at %= len(text)
    try:
        outcome = read(text[:at] + inserted + text[at + length :])
    except InputError as error:
        outcome = str(error)
    assert outcome
    assert "\n" not in outcome


def test_case_flag():
    cases = parse_case_string("64,512,2048,128; 128\uff0c256,4096,64,512", BASE)
    assert cases == [Case(FIRST), Case(SECOND)]


@pytest.mark.parametrize("text", ["", ";", "abc", "128,128,1024", "1,2,3,4,5,6"])
def test_bad_case_flag(text):
    with pytest.raises(InputError, match="HEAD_SIZE,S0,S1,CUBE_S0"):
        parse_case_string(text, BASE)


@pytest.mark.parametrize("name", ["verdicts.csv", "a5_verdicts.csv", "timings.csv"])
def test_reference_tables(shared, name):
    text = (shared / "data" / name).read_text()
    expected = [
        BASE.replace({key: cell for key, cell in row.items() if key in BASE.constants()})
        for row in csv.DictReader(text.splitlines())
    ]
    assert [case.config for case in read(text)] == expected


def test_real_generated_cases(shared):
    cases = read((shared / "samples" / "generated_cases_same_name.json").read_text())
    assert [(case.config.cube_s0, case.config.tile_s1) for case in cases] == [
        (128, 256),
        (128, 512),
        (192, 256),
    ]


def test_an_empty_size_is_noted():
    no_size, no_preload = parse_cases("s0,s1,qk_preload\n,2048,2\n256,1024,\n", BASE, "cases.csv")
    assert no_size.notes == ("Empty in the file, so assumed: S0 = 128.",)
    assert (no_preload.config.qk_preload, no_preload.notes) == (3, ())
