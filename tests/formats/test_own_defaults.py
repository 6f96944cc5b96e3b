import json

import pytest

from sim import Attention, Layer, load_chip
from sim.formats.cases import parse_cases

BASE = Attention(cv_fifo_size=6, cons_sync_period=2, tile_s1=512, causal_mask=True, fused_update=True)
GENERATED = {"head_size": 128, "s0": 128, "s1": 2048, "cube_s0": 128, "cube_s1": 128, "tile_s1": 256, "qk_preload": 4}


@pytest.mark.parametrize(
    "text",
    [
        "128,128,2048,128",
        "LaunchTFA<128, 128, 2048, 128>",
        "#define TFA_FOR_EACH_CASE(MACRO) MACRO(128, 128, 2048, 128, 128, 256, 4, false)",
        json.dumps([{"name": "case", **GENERATED, "causal_mask": 0}]),
    ],
)
def test_upstreams_formats_take_upstreams_defaults_only_on_request(text):
    (case,) = parse_cases(text, BASE, "cases", own_defaults=True)
    assert case.config == Attention(s1=2048, fused_update=True)
    assert case.supplied == ("fifo_mode", "fused_update", "revision")
    assert parse_cases(text, BASE, "cases")[0].config.cv_fifo_size == 6
    assert parse_cases(text, Layer(heads=4), "cases", own_defaults=True)[0].config == Attention(s1=2048)


@pytest.mark.parametrize("text", ["s1\n2048", '{"s1": 2048}'])
def test_other_formats_tell_what_the_base_supplied(text):
    (case,) = parse_cases(text, BASE, "cases", own_defaults=True)
    assert case.config == BASE.replace({"s1": 2048})
    assert set(case.supplied) == BASE.constants().keys() - {"s1"}


@pytest.mark.parametrize(
    ("flags", "tile_s1"),
    [
        ("--case 128,128,1024,128", [256]),
        ("--case 128,128,1024,128 --chip 3510", [128]),
        ("--cases cases.txt --chip 3510", [128, 512]),
        ("--case 128,128,1024,128 --chip 3510 --tile-s1 256", [256]),
        ("--case 128,128,1024,128 --vary chip=910B2,3510", [256, 128]),
    ],
)
def test_on_a5_a_case_of_four_fields_has_tiles_of_128(command, tmp_path, flags, tile_s1):
    (tmp_path / "cases.txt").write_text("128,128,1024,128\n128,128,1024,128,512\n")
    assert [record["config"]["tile_s1"] for record in command(f"sweep --json {flags}").records] == tile_s1


def test_on_a5_the_scripts_mode_and_preload_are_taken_on_request_and_named_either_way():
    own, ours = (
        parse_cases("128,128,1024,128", Attention(), "cases", own_defaults=flag, chip=load_chip("3510"))[0]
        for flag in (True, False)
    )
    assert (own.config, ours.config) == (Attention(tile_s1=128, fifo_mode=1, qk_preload=2), Attention(tile_s1=128))
    assert all("FIFO_MODE = 1, QK_PRELOAD = 2" in case.notes[-1] for case in (own, ours))
