import json

import pytest

from sim import Attention
from sim.formats.cases import parse_cases
from sim.kernels.attention.upstream import run_sh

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
    assert (case.config, case.supplied) == (Attention(s1=2048, fused_update=True), ("fifo_mode", "fused_update"))
    assert parse_cases(text, BASE, "cases")[0].config.cv_fifo_size == 6


@pytest.mark.parametrize("text", ["s1\n2048", '{"s1": 2048}'])
def test_other_formats_tell_what_the_base_supplied(text):
    (case,) = parse_cases(text, BASE, "cases", own_defaults=True)
    assert case.config == BASE.replace({"s1": 2048})
    assert set(case.supplied) == BASE.constants().keys() - {"s1"}


@pytest.mark.parametrize("name", ["910B3-fitted", "910B3 edited", "910B3 from file"])
def test_run_sh_names_the_product_that_a_chip_came_from(name):
    assert "-v Ascend910B3 " in run_sh(Attention(), name, is_a5=False)[0]
