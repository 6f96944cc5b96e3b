"""A constant that holds a list, on every way in and out."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from sim import Decode, InputError, Layer
from sim.chips import preset
from sim.formats.cases import parse_cases
from sim.formats.saved import dump_config

MIXED = Decode(lengths=(100, 200))


@pytest.mark.parametrize(
    "given", ["100,200", " 100, 200 ", "[100; 200]", "100\uff0c200", [100, 200], np.array([100, 200])]
)
def test_a_list_is_read_as_people_write_it(given):
    assert Decode(lengths=given) == MIXED
    assert hash(Decode(lengths=given)) == hash(MIXED)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("8,000", "write 8000"),
        ("5,0", "at least 1"),
        ("5,x", "whole number, not 'x'"),
        ("5,99999999", "past the limit"),
        (range(1, 10**9), "limit of 4096"),
    ],
)
def test_a_bad_list_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Decode(lengths=given)


def test_a_title_leaves_out_what_the_list_stands_in_for_and_stays_short():
    title = Layer(lengths=range(1, 65)).describe()
    assert "LENGTHS = 1,2,3,… (64 that add up to 2080)" in title
    assert not {"BATCH", "S0", "S1"} & {*title.split()}


@pytest.mark.parametrize("config", [MIXED, Decode()])
def test_a_saved_list_opens_whole_over_another(config):
    (case,) = parse_cases(dump_config(config, preset("910B2")), Decode(lengths="7"), "f")
    assert case.config == config


def test_a_row_that_gives_sizes_has_no_list():
    cases = parse_cases('s1,lengths\n512,\n,"100,200"\n', Decode(lengths="7"), "f")
    assert [case.config for case in cases] == [Decode(s1=512), MIXED]


def test_a_sweep_over_lists_resumes_and_is_read_back(command):
    sweep = "sweep --kernel decode --vary lengths=100,200/300 -o rows.csv"
    command(sweep)
    assert "has 2 of 2 rows" in command(sweep).err
    rows = csv.DictReader(Path("rows.csv").read_text(encoding="utf-8").splitlines())
    read = [each["config"]["lengths"] for each in command("check --json --cases rows.csv").records]
    assert [json.loads(row["lengths"]) for row in rows] == read == [[100, 200], [300]]


def test_flags_choose_the_kernel_that_uses_them_and_say_what_is_ignored(command):
    (record,) = command("check --json --lengths 100,200 --s0 2 --batch 5").records
    assert record["kernel"] == "decode"
    assert "batch is ignored" in record["notes"][0]
