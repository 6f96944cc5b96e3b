import pytest

from sim.chips import dump_chip, parse_chip, preset


@pytest.mark.parametrize(
    ("mhz", "file", "name"),
    [(None, "slow.toml", "910B3"), (900, "slow.toml", "910B3 from slow"), (900, "910B3.toml", "910B3 from file")],
)
def test_only_a_presets_figures_keep_its_name(mhz, file, name):
    chip = parse_chip(dump_chip(preset("910B3").edited({"mhz": mhz} if mhz else {})).encode(), file)
    assert chip.name == name
    assert parse_chip(dump_chip(chip).encode(), "again.toml") == chip


def test_an_altered_platform_file_loses_the_presets_name(shared):
    data = (shared / "samples/platform_config/Ascend910B2.ini").read_bytes()
    assert parse_chip(data.replace(b"cube_freq=1800", b"cube_freq=900"), "Ascend910B2.ini").name == "910B2 from file"
