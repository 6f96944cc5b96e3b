from urllib.parse import parse_qsl, urlencode

import pytest

from explorer.links import Link, Setup, edited_chip, parameters, read_parameters
from sim import Attention, Matmul, load_kernel
from sim.chips import dump_chip, preset
from sim.chips.chip import FITTED_TO_USER
from tests.explorer.test_own_kernel import MINIMAL

START = Setup(Attention(), preset("910B2"))
FITTED = preset("910B3").edited({"launch_us": 9.5, "vector_cycles": 20}, FITTED_TO_USER, name="my board & more")


def read(given):
    return read_parameters(given, START, ["timeline", "board"])


@pytest.mark.parametrize(
    "setup",
    [
        START,
        Setup(Attention(s1=4096, causal_mask=True, fifo_mode=2), preset("3510")),
        Setup(Matmul(mode="ib-share", l0_ping_pong=False), preset("910B1")),
        Setup(Attention(), edited_chip(preset("310P3"), {"split": True, "mhz": 1234.5})),
        Setup(Attention(), FITTED),
    ],
)
def test_a_link_gives_back_the_setup_and_the_baseline(setup):
    for link in (Link(setup), Link(START, setup, "board", 3, "dark")):
        assert read(dict(parse_qsl(urlencode(parameters(link, START))))) == (link, [])


def test_a_fitted_chip_keeps_its_origin_and_its_evidence():
    query = parameters(Link(START._replace(chip=FITTED)), START)
    assert query["chip"] == "910B3"
    assert read(query)[0].setup.chip.marked(FITTED_TO_USER) == ["vector_cycles", "launch_us"]


def test_a_link_cannot_give_other_figures_a_presets_name():
    link, (message,) = read({"chip.mhz": "900", "chip.name": "910B2"})
    assert (link.setup.chip.name, "figures differ" in message) == ("910B2 edited", True)


def test_the_sidebars_and_the_flags_spellings_are_read():
    given = {"S0": "4096", "qk-preload": "2", "CV_FIFO_CONS_SYNC_PERIOD": "1", "--causal-mask": "", "tab": "Your board"}
    config = Attention(s0=4096, qk_preload=2, cons_sync_period=1, causal_mask=True)
    assert read(given) == (Link(START._replace(config=config), tab="board"), [])
    assert read({"kernel": "matmul", "mTile": "64"})[0].setup.config == Matmul(tile_m=64)


def test_a_link_names_only_what_differs():
    assert parameters(Link(START._replace(config=Attention(qk_preload=8))), START) == {"qk_preload": "8"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s1", "abc", "whole number"),
        ("s1", "-4", "at least 1"),
        ("chip", "910B9", "910B9"),
        ("kernel", "x", "'x'"),
        ("preload", "2", "'preload' is unknown, and is ignored. Did you mean qk_preload?"),
        ("tab", "x", "one of timeline, board"),
        ("block", "-1", "at least 0"),
    ],
)
def test_one_bad_value_is_named_and_spares_the_others(name, text, cause):
    (setup, *_), (message,) = read({name: text, "s0": "512"})
    assert setup == START._replace(config=Attention(s0=512))
    assert cause in message


def test_a_link_cannot_open_a_chip_file(tmp_path):
    (tmp_path / "chip.toml").write_text(dump_chip(preset("910B4")), encoding="utf-8")
    (setup, *_), messages = read({"chip": str(tmp_path / "chip.toml")})
    assert (setup, len(messages)) == (START, 1)


def test_an_edit_renames_a_preset_until_it_is_undone():
    slower = edited_chip(START.chip, {"mhz": 1000})
    assert slower.name == "910B2 edited"
    assert edited_chip(slower, {"mhz": START.chip.mhz}) == START.chip


def test_a_link_past_the_size_limit_opens_the_defaults():
    (setup, *_), (message,) = read({"s1": "1048576", "cube_s1": "16", "tile_s1": "16"})
    assert setup == START
    assert "past the limit" in message


def test_a_users_constants_may_be_named_like_the_links_own_parameters(tmp_path):
    named = "".join(f'    {name}: int = constant(1, "{name.upper()}")\n' for name in ("line", "block", "listing"))
    (tmp_path / "mine.py").write_text(MINIMAL.replace("    rows: int", f"{named}    rows: int", 1))
    start = START._replace(config=(kind := load_kernel(tmp_path / "mine.py"))())
    assert read_parameters({"line": "4", "block": "2"}, start, ["timeline"]) == (
        Link(start._replace(config=kind(line=4)), block=2),
        [],
    )
    for config in (kind(line=4, block=64, listing=3), Attention()):
        link = Link(start._replace(config=config), start._replace(config=kind(block=8)), block=2, line="mine.py:9")
        assert read_parameters(parameters(link, start), start, ["timeline"]) == (link, [])
