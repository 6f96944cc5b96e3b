import pytest

from sim import Attention, InputError, Matmul, check, load_chip, simulate
from sim.offers.facts import Facts

CHIP = load_chip("910B2")


@pytest.mark.parametrize(
    ("constants", "rule", "words", "nearest"),
    [
        ({"tile_k": 512}, "l1-overflow", "L1 needs 786,432 bytes and has 524,288", {"tile_k": 336}),
        ({"tile_m": 256}, "l0c-overflow", "L0C needs 262,144 bytes and has 131,072", {"tile_m": 128}),
        ({"tile_n": 512, "mode": "norm"}, "l0c-overflow", "L0C needs 262,144", {"tile_n": 256}),
        ({"process_k": 128}, "l0b-overflow", "L0B needs 131,072 bytes and has 65,536", {"process_k": 64}),
        ({"mode": "norm", "tile_k": 1024}, "l1-tile", "needs 786,432 bytes", {"tile_k": 672}),
        ({"mode": "ib-share", "k": 2048}, "l1-overflow", "keeps all of K for B", {"tile_m": 112}),
        ({"tile_m": 100}, "fractal", "mTile = 100", {"tile_m": 96}),
        ({"process_m": 144, "tile_n": 128}, "base-past-tile", "processM = 144", {"process_m": 128}),
        ({"depth_a1": 3}, "shallow-l1", "the 4 base blocks", {"tile_k": 192}),
        ({"step_ka": 3}, "uneven-panels", "192", {"tile_k": 192}),
        ({"mode": "basic-block", "process_m": 48}, "no-tails", "multiple of 48", {"tile_m": 96}),
        ({"epilogue": "add", "ub_max_bits": 8192}, "ub-budget", "needs 3,072 bytes", {"tile_n": 80}),
        ({"cores": 25}, "too-many-cores", "has 24", {"cores": 24}),
        ({"k": 3, "split_k": 4}, "empty-slice", "K = 3", {"split_k": 3}),
        ({"stride_y": 1000}, "short-stride", "strideY0 = 1000", {"stride_y": 1024}),
        ({"out_dtype": "fp8"}, "output-type", "QF322FP8_PRE", {"out_dtype": "int8"}),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_rejection_names_its_cause_and_a_fix_no_slower_than_the_nearest(constants, rule, words, nearest):
    checked = check(config := Matmul(**constants))
    assert (checked.verdict, checked.findings[0].rule, len(checked.fix)) == ("rejected", rule, 1)
    assert check(config.replace(checked.fix)).verdict == "ok"
    assert checked.fix_us <= simulate(config.replace(nearest)).time_us
    assert words in checked.findings[0].message


@pytest.mark.parametrize(
    ("constants", "changed"),
    [
        ({"tile_m": 100, "tile_n": 100}, {"tile_m", "tile_n"}),
        ({"tile_m": 65536, "tile_n": 65536, "tile_k": 65536}, {"tile_m", "tile_n", "tile_k"}),
        ({"tile_m": 1, "tile_n": 1, "tile_k": 1, "cores": 99}, {"tile_m", "tile_n", "tile_k", "cores"}),
    ],
)
def test_several_faults_are_fixed_together(constants, changed):
    fix = check(Matmul(**constants)).fix
    assert fix.keys() == changed
    assert check(Matmul(**constants | fix)).verdict == "ok"


def test_a_chip_without_split_cores_is_rejected():
    assert check(Matmul(), "310P3").fix == {"chip": "910B2"}


def test_basic_block_warns_that_it_needs_padding():
    (warning,) = check(Matmul(m=1000, mode="basic-block")).findings
    assert (warning.rule, warning.severity) == ("no-tails", "warning")
    assert "to 1024 × 1024 × 1024" in warning.message
    assert not check(Matmul(mode="basic-block")).findings


def test_the_size_limit():
    assert check(Matmul(m=16384, n=16384, k=16384, mode="norm")).verdict == "ok"
    for constants in ({"m": 32768, "n": 32768, "k": 32768}, {"m": 2**20, "n": 2**20}):
        with pytest.raises(InputError, match="past the size limit"):
            check(Matmul(**constants))


def test_hifloat8_is_refused_by_name():
    with pytest.raises(InputError, match="hifloat8 is not simulated"):
        Matmul(out_dtype="HiFloat8")


def test_no_constant_shares_a_name_with_attentions():
    assert not Matmul.constants().keys() & Attention.constants().keys()


def test_the_derived_predicates():
    def facts(**constants):
        return Facts.of(Matmul(**constants), CHIP).derived().items()

    assert facts() >= {"GetKIter": 16, "IsBasic": False, "NoTailK": True, "IsAFullLoad": False, "depthB1": 8}.items()
    assert facts(m=130, k=64) >= {"IsBasic": True, "NoTailM": False, "IsAFullLoad": True}.items()
    assert facts(mode="ib-share", k=512) >= {"GetMIter": 2, "IsBFullLoad": True, "EnUnitFlag": True}.items()
    # The header's count of elements lets through a block that is twice too large.
    assert ("GetL0PingPong", True) in facts(process_k=128)
    assert ("GetL0PingPong", False) in facts(process_k=256)


@pytest.mark.parametrize(
    ("constants", "warnings"),
    [
        ({"stride_x": 65535}, 0),
        ({"stride_x": 65536}, 1),
        ({"stride_y": 65536}, 1),
        ({"stride_o": 65536}, 0),
        ({"k": 65536}, 2),
    ],
)
def test_rows_too_far_apart_for_a_load_into_l1_get_a_warning(constants, warnings):
    found = check(Matmul(m=16, n=16, k=16).replace(constants))
    assert (found.verdict, [finding.rule for finding in found.findings]) == ("ok", ["long-stride"] * warnings)
