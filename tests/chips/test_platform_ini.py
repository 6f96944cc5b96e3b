import re

import pytest

from sim.chips import load_chip, parse_chip, preset
from sim.chips.chip import ESTIMATE
from sim.support.errors import InputError

INI = """\
# An invented part, in the shape of the vendor's files.
[version]
SoC_version=AscendToy
NpuArch=3510

[SoCInfo]
ai_core_cnt=7
cube_core_cnt=6
memory_size=
l2_size=8388608
cube_vector_combine=split

[AICoreSpec]
cube_freq=1234
l0_a_size=16384
l0_b_size=32768
l0_c_size=65536
l1_size=262144
ub_size=131072

[VectorCoreSpec]
ub_size=4096

[AICoreintrinsicDtypeMap]
0=Intrinsic_toy|f16,100%
"""


def parse(text):
    return parse_chip(text.encode(), "toy.ini")


def without(key, text=INI):
    return re.sub(f"^{key}=.*\n", "", text, count=1, flags=re.MULTILINE)


def test_sizes_come_from_the_file_and_rates_from_the_arch():
    chip = parse(INI)
    sizes = {"l0a_bytes": 16384, "l0b_bytes": 32768, "l0c_bytes": 65536, "l1_bytes": 262144}
    sizes |= {"ub_bytes": 131072, "l2_bytes": 8388608, "cube_cores": 6, "mhz": 1234}
    assert chip.values() == preset("3510").values() | sizes
    assert (chip.name, chip.sources["mhz"]) == ("Toy", "toy.ini")
    assert "hbm_gb_s" in chip.marked(ESTIMATE)


def test_a_known_product_keeps_its_own_bandwidth():
    chip = parse(INI.replace("Toy", "950DT_9581"))
    assert chip.hbm_gb_s == preset("950DT_9581").hbm_gb_s != preset("3510").hbm_gb_s


@pytest.mark.parametrize(
    "text",
    [
        INI.replace("\n", "\r\n"),
        INI.replace("=", " = "),
        INI.replace("\nl", "\n  l"),
        INI.replace("1234", "1234 ; MHz"),
        INI.replace("SoCInfo", "socinfo").replace("NpuArch", "NPUARCH"),
        INI.replace("NpuArch=3510", "NpuArch=3101"),
        INI.replace("NpuArch=3510", "CCEC_AIC_version=dav-c310-cube"),
    ],
    ids=["crlf", "spaces", "indented", "comment", "case", "older arch number", "compiler target"],
)
def test_other_spellings_of_one_file(text):
    assert parse(text) == parse(INI)


def test_the_content_tells_the_format_when_the_name_does_not():
    assert parse_chip(INI.encode(), "upload").values() == parse(INI).values()


def test_a_coupled_part_may_omit_what_the_vendor_omits():
    text = INI.replace("3510", "3003")
    for key in ("cube_core_cnt", "cube_vector_combine", "cube_freq", "l2_size"):
        text = without(key, text)
    chip = parse(text)
    assert (chip.split, chip.cube_cores) == (False, 7)
    assert "mhz" in chip.marked(ESTIMATE)


def test_only_exactly_split_is_split():
    assert not parse(INI.replace("=split", "=fuse,split")).split


@pytest.mark.parametrize("key", ["NpuArch", "l2_size", "cube_vector_combine", "cube_freq", "l1_size", "ub_size"])
def test_a_missing_key_is_named(key):
    with pytest.raises(InputError, match=rf"toy.ini: the key {key} in section \[\w+\] is missing"):
        parse(without(key))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("l1_size=262144", "l1_size=", "l1_size .* missing or empty"),
        ("l1_size=262144", "l1_size=256K", "l1_size .* plain number, not '256K'"),
        ("l1_size=262144", "l1_size=-1", "l1_size must be between"),
        ("l1_size=262144", "l1_size=1\nl1_size=2", "line 19 gives l1_size a second time"),
        ("l1_size=262144", "l1_size", "line 18 is neither"),
        ("=split", "=splitt", "must be split, fuse or both"),
        ("1234", "1.234", "plain number"),
        ("3510", "4242", "NpuArch '4242' is not one of 1001"),
        ("[VectorCoreSpec]", "[SoCInfo]", r"section \[SoCInfo\] a second time"),
        ("# An", "An", "line 1 comes before any"),
    ],
)
def test_bad_files(old, new, message):
    with pytest.raises(InputError, match=message):
        parse(INI.replace(old, new))


@pytest.mark.parametrize("name", ["910B2", "950PR_9589", "310P3"])
def test_the_vendors_files_equal_their_presets(shared, name):
    assert load_chip(shared / f"samples/platform_config/Ascend{name}.ini") == preset(name)


@pytest.mark.parametrize(
    ("body", "message"),
    [("x" + " " * 500_000 + "y", "line 2 is neither"), ("x\n" * 500_000, "limit of 10,000 lines")],
    ids=["spaces", "lines"],
)
def test_what_would_take_configparser_minutes_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        parse_chip(f"[version]\n{body}".encode(), "slow.ini")
