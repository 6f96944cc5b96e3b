import pytest

from sim.chips import dump_chip, load_chip, parse_chip, preset, presets
from sim.support.errors import InputError

BASE = 'base = "910B2"\n'


def test_every_preset_round_trips_with_its_sources():
    for chip in presets():
        again = parse_chip(dump_chip(chip).encode(), "chip.toml")
        assert (again, again.sources) == (chip, chip.sources)


@pytest.mark.parametrize("name", ['my "big"\\chip', "µ", "实验芯片", "two\n[version]\nlines"])
def test_an_edited_chip_round_trips(name, tmp_path):
    chip = preset("910B2").edited({"mhz": 1800 / 7, "split": False}, name=name)
    path = tmp_path / "chip.toml"
    path.write_text(dump_chip(chip), encoding="utf-8")
    assert load_chip(path) == load_chip(str(path)) == chip


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_base_supplies_what_the_file_leaves_out(encoding):
    text = BASE + 'cube_cores = 30\r\nmhz = 2000\r\n[sources]\r\nmhz = "a datasheet"\r\n'
    chip, base = parse_chip(text.encode(encoding), "chips/wide.toml"), preset("910B2")
    assert chip.name == "wide"
    assert chip.values() == base.values() | {"cube_cores": 30, "mhz": 2000}
    assert chip.sources == {**base.sources, "cube_cores": "given in wide.toml", "mhz": "a datasheet"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("base = 910B2", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ('base = "910B22"', "Did you mean 910B2"),
        ("mhz = 1800", "missing arch, split, .* more"),
        (BASE + "cube_core = 3", "no key 'cube_core'. Did you mean cube_cores"),
        (BASE + "cube_cores = 0", "cube_cores must be between"),
        (BASE + "cube_cores = 1" + "0" * 400, "'cube_cores' is too large"),
        (BASE + "mhz =\xa01800", "no-break spaces"),
        (BASE + 'mhz = "fast"', "mhz must be a number"),
        (BASE + "mhz = nan", "mhz must be a number"),
        (BASE + "split = 1", "true or false"),
        (BASE + "name = 3", "name must be some text"),
        (BASE + 'format = "other"', "format must be 'fa-explorer-chip'"),
        (BASE + "format_version = 2\nnew_figure = 1", "format_version 2 is newer"),
        (BASE + 'format_version = "1"', "whole number"),
        (BASE + "a." * 20_000 + "a = 1", "line 2 is past the limit of 200 dots"),
        (BASE + "# a remark\n" * 5_000, "limit of 50,000 characters"),
        (BASE + "sources = 1", "must be a table"),
        (BASE + "[sources]\nmhz = 1900", "Figures go above"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_files(text, message):
    with pytest.raises(InputError, match=f"^bad.toml.*{message}") as raised:
        parse_chip(text.encode(), "bad.toml")
    assert "\n" not in str(raised.value)


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.toml"):
        load_chip(str(tmp_path / "absent.toml"))
    with pytest.raises(InputError, match="larger than the limit"):
        parse_chip(b"#" * 2**21, "big.toml")
