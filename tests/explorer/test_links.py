from urllib.parse import parse_qsl, urlencode

import pytest

from explorer.links import Setup, edited_chip, parameters, read_parameters
from sim import Attention, Matmul
from sim.chips import dump_chip, preset

START = Setup(Attention(), preset("910B2"))


@pytest.mark.parametrize(
    "setup",
    [
        START,
        Setup(Attention(s1=4096, causal_mask=True, fifo_mode=2), preset("3510")),
        Setup(Matmul(mode="ib-share", l0_ping_pong=False), preset("910B1")),
        Setup(Attention(), edited_chip(preset("310P3"), {"split": True, "mhz": 1234.5})),
    ],
)
def test_a_link_gives_back_the_setup_and_the_baseline(setup):
    for current, baseline in ((setup, None), (START, setup)):
        query = dict(parse_qsl(urlencode(parameters(current, baseline, START))))
        assert read_parameters(query, START) == (current, baseline, [])


def test_a_link_names_only_what_differs():
    assert parameters(START._replace(config=Attention(qk_preload=8)), None, START) == {"qk_preload": "8"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("s1", "abc", "whole number"), ("s1", "-4", "at least 1"), ("chip", "910B9", "910B9"), ("kernel", "x", "'x'")],
)
def test_one_bad_value_is_named_and_spares_the_others(name, text, cause):
    setup, _, (message,) = read_parameters({name: text, "s0": "512", "utm_source": "mail"}, START)
    assert setup == START._replace(config=Attention(s0=512))
    assert cause in message


def test_a_link_cannot_open_a_chip_file(tmp_path):
    (tmp_path / "chip.toml").write_text(dump_chip(preset("910B4")), encoding="utf-8")
    setup, _, messages = read_parameters({"chip": str(tmp_path / "chip.toml")}, START)
    assert (setup, len(messages)) == (START, 1)


def test_an_edit_renames_a_preset_until_it_is_undone():
    slower = edited_chip(START.chip, {"mhz": 1000})
    assert slower.name == "910B2 edited"
    assert edited_chip(slower, {"mhz": START.chip.mhz}) == START.chip


def test_a_link_past_the_size_limit_opens_the_defaults():
    setup, _, (message,) = read_parameters({"s1": "1048576", "cube_s1": "16", "tile_s1": "16"}, START)
    assert setup == START
    assert "past the limit" in message
