import json
from typing import ClassVar

import pytest

from sim.chips import preset
from sim.formats.cases import Case, parse_cases
from sim.formats.saved import dump_config
from sim.kernels.attention.attention import Attention
from sim.lang import Constants, Kernel
from sim.lang.config import constant
from sim.support.errors import InputError

CONFIG = Attention(s0=1024, causal_mask=True, fifo_mode=2)


class Copy(Constants):
    kernel: ClassVar[str] = "copy"
    size: int = constant(1, "SIZE", "Bytes.", "Problem")


class Copying(Kernel[Copy]):
    pass


def test_layout():
    assert json.loads(dump_config(CONFIG, preset("910B4"))) == {
        "format": "fa-explorer-config",
        "format_version": 2,
        "kernel": "attention",
        "config": CONFIG.as_dict(),
        "chip": "910B4",
    }


@pytest.mark.parametrize(("config", "base"), [(CONFIG, Attention(s1=512)), (CONFIG, Copy()), (Copy(size=9), Copy())])
def test_round_trip(config, base):
    assert parse_cases(dump_config(config, preset("910B4")), base, "f") == [Case(config, chip="910B4")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3, "config": "new"}, "format version 3.* upgrade"),
        ({"format_version": "one"}, "format_version must be a whole number"),
        ({"kernel": "atention"}, "Did you mean attention"),
        ({"config": []}, "nothing here names a constant"),
    ],
)
def test_errors(changes, message):
    text = json.dumps(json.loads(dump_config(CONFIG, preset("910B4"))) | changes)
    with pytest.raises(InputError, match=f"^f, line 1: .*{message}"):
        parse_cases(text, Attention(), "f")


def test_newer_sweep():
    with pytest.raises(InputError, match=r"line 2: .*format version 3"):
        parse_cases("format_version,kernel,s0\n3,attention,128\n", Attention(), "f")


def test_a_chip_of_the_users_own_travels_with_the_configuration():
    chip = preset("910B4").edited({"mhz": 1234.5}, name="bench 3")
    (case,) = parse_cases(dump_config(CONFIG, chip), CONFIG, "f")
    assert case.chip_for(preset("910B2"), preset) == chip
