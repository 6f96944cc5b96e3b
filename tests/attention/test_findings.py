import pytest

from sim import Attention, InputError, check, load_chip, verify
from sim.checker.findings import Overwrite
from tests.attention.shapes import A2, A5, pipeline, rules, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

DIRECT = {"tile_s1": 128, "qk_preload": 1}


def message(result, rule):
    return next(finding.message for finding in result.findings if finding.rule == rule)


def assert_mentions(result, rule, words):
    assert [word for word in words if word not in message(result, rule)] == []


@pytest.mark.parametrize(
    ("rule", "config", "chip", "words"),
    [
        ("whole-blocks", Attention(s0=192), A2, ["CUBE_S0 = 128", "S0 = 192"]),
        ("fractal", Attention(head_size=72), A2, ["HEAD_SIZE = 72", "16", "compute_qk"]),
        ("whole-sub-tiles", Attention(tile_s1=192), A2, ["CUBE_S1 = 128", "TILE_S1 = 192", "compute_qk"]),
        ("slice-rows", Attention(s1=4096, tile_s1=2048), A2, ["compute_p", "= 4 rows", "multiple of 8"]),
        ("preload-too-small", Attention(qk_preload=1), A2, ["QK_PRELOAD", "at least 2"]),
        ("l1-overflow", small(cube_s1=256, tile_s1=256, head_size=256), A2, ["548,864", "524,288", "K 2 × 131,072"]),
        ("ub-overflow", Attention(cv_fifo_size=110), A2, ["196,864", "196,608", "exp_max ring 110 × 256"]),
        ("fifo-mode", Attention(fifo_mode=2), A2, ["FIFO_MODE 2", "910B2"]),
        ("fifo-mode", Attention(fifo_mode=3), A5, ["0, 1 or 2"]),
        ("preload-past-l1", Attention(fifo_mode=1), A5, ["QK_PRELOAD", "not 4"]),
        ("no-fma", Attention(fused_update=True), A2, ["Fma", "compute_gu"]),
        ("no-split-cores", Attention(), "310P3", ["310P3", "2002", "split"]),
    ],
)
def test_rejection_names_its_cause(rule, config, chip, words):
    result = check(config, chip)
    assert (result.verdict, rules(result)) == ("rejected", {rule})
    assert_mentions(result, rule, words)


@pytest.mark.parametrize(
    ("rule", "config", "chip", "words"),
    [
        ("never-normalised", small(1), A2, ["S1 = 16", "TILE_S1 = 16", "compute_gu"]),
        ("tail-dropped", small(s1=70), A2, ["S1 = 70", "last 6", "compute_qk"]),
        ("keys-out-of-bounds", small(2, s0=48, causal_mask=True), A2, ["row 48", "S1 = 32", "compute_pv"]),
        ("diagonal-skipped", small(cube_s0=32, causal_mask=True), A2, ["CUBE_S0 = 32", "block 0", "compute_qk"]),
        ("exp-max-overwritten", small(6, **pipeline(4, 4)), A2, ["QK_PRELOAD = 4", "CV_FIFO_SIZE = 4", "compute_gu"]),
        ("ring-slot-overwritten", small(4, **pipeline(3, 3, 2)), A2, ["PERIOD = 2", "qk_ring", "compute_p"]),
        ("ring-slot-overwritten", small(4, **pipeline(3, 3, 1)), A5, ["p_ring", "compute_pv"]),
        ("ring-slot-overwritten", small(4, **pipeline(3, 3, 2), fifo_mode=2), A5, ["p_ring"]),
        ("split-matmul", small(head_size=512), A2, ["HEAD_SIZE = 512", "segments of 256", "compute_qk"]),
        ("split-matmul", small(cube_s1=512, tile_s1=512, s1=1024), A2, ["CUBE_S1 = 512", "compute_pv"]),
        ("accumulator-too-large", small(cube_s0=96, head_size=176), A5, ["67,584", "65,536", "compute_pv"]),
        ("accumulator-overwritten", small(4, 3, head_size=32, qk_preload=3), A2, ["3 × 3 is odd", "compute_qk"]),
        ("ub-overrun", Attention(cv_fifo_size=109), A2, ["196,864", "exp_max ring 109 × 256"]),
        ("ub-library-scratch", Attention(s1=512, cv_fifo_size=77), A2, ["188,672", "188,416", "fp16 P", "rowsub"]),
        ("direct-path-sub-tiles", small(4, 2, fifo_mode=2), A5, ["TILE_S1 = CUBE_S1", "compute_qk"]),
        ("staging-overrun", small(fifo_mode=1, qk_preload=1), A5, ["8 × 16", "compute_p"]),
        ("staging-overlap", Attention(fifo_mode=1, cv_fifo_size=60, **DIRECT), A5, ["245,504", "compute_p"]),
    ],
)
def test_wrong_result_is_named_and_reproduced(rule, config, chip, words):
    result = verify(config, chip)
    assert result.verdict == "wrong"
    assert rule in rules(result)
    assert_mentions(result, rule, words)
    assert result.max_abs_error is None or result.max_abs_error > 1e-2


@pytest.mark.parametrize(
    ("rule", "config", "chip", "words"),
    [
        ("stale-panels", small(2, 2, cube_s1=32, tile_s1=64, causal_mask=True), A2, ["qk_ring", "NaN"]),
        ("ub-library-scratch", Attention(s1=256, tile_s1=128, cv_fifo_size=77), A2, ["188,672", "188,416"]),
        ("flag-counter", small(16, **pipeline(15, 16)), A2, ["QK_PRELOAD = 15", "up to 16"]),
        ("preload-past-fifo", small(5, **pipeline(4, 4)), A2, ["from 6 tiles", "compute_gu"]),
        ("preload-past-fifo", small(5, **pipeline(4, 4)), A5, ["from 6 tiles"]),
        ("split-matmul", small(1, head_size=512, causal_mask=True), A2, ["harmless"]),
        ("l1-race", small(cube_s0=32, fifo_mode=1, qk_preload=2), A5, ["race", "L1", "QK_PRELOAD = 1 is safe"]),
        ("ub-past-chip", Attention(s1=256, fifo_mode=2, cv_fifo_size=93, **DIRECT), A5, ["254,208", "253,952"]),
    ],
)
def test_warning_leaves_the_result_right(rule, config, chip, words):
    result = verify(config, chip)
    assert (result.verdict, result.passed, result.fix) == ("ok", True, None)
    assert rule in rules(result, "warning")
    assert_mentions(result, rule, words)


@pytest.mark.parametrize(
    ("config", "chip"),
    [
        (small(1, cube_s0=32, causal_mask=True), A2),  # rows cross CUBE_S1, but no key lies past it
        (small(1, causal_mask=True, cv_fifo_size=8109), A5),  # only the unused fp16 buffer is past the end of UB
    ],
)
def test_a_hazard_that_nothing_reaches_is_ok(config, chip):
    result = verify(config, chip)
    assert (result.verdict, result.passed) == ("ok", True)


def test_a_counter_that_overflows_under_every_schedule_is_wrong():
    config = Attention(s1=8192, tile_s1=128, cv_fifo_size=24, cons_sync_period=1)
    result = verify(config)
    assert (result.verdict, rules(result), result.passed) == ("wrong", {"flag-overflow"}, False)
    assert len(result.fix) == 1
    assert check(config.replace(result.fix)).verdict == "ok"


def test_a_large_problem_proves_its_kinds_of_block_and_says_which():
    config = small(s0=1600, s1=1600, causal_mask=True)
    some, every = check(config), check(config, all_blocks=True)
    assert {0, 99} < set(some.to_dict()["proved_blocks"]) < set(every.to_dict()["proved_blocks"]) == set(range(100))
    assert "of 100" in dict(some.summary())["checked"]


def test_defaults_have_nothing_to_report():
    result = check(Attention())
    assert (result.findings, result.l1_bytes, result.ub_bytes) == ([], 229_376, 171_008)


def test_overwrite_names_buffer_slot_write_and_read():
    (finding,) = check(Attention(s1=6144, qk_preload=8)).findings
    assert finding.overwrite == Overwrite("exp_max ring", 1, "P", 9, "GU", 1)


def test_deadlock_shows_its_cycle():
    finding = check(Attention(s1=6144, qk_preload=13)).findings[0]
    assert [tuple(wait) for wait in finding.waits] == [
        ("cube", "QK", 16, "flag 1 (qk_ring slot freed)", "P", 11),
        ("vec0", "P", 8, "flag 3 (p_ring slot freed)", "PV", 3),
    ]
    assert all(word in finding.message for word in ("QK_PRELOAD = 13", "CV_FIFO_SIZE = 8", "compute_pv"))


def test_a5_hangs_where_a2_overwrites_the_accumulator():
    result = check(small(4, 3, head_size=32, qk_preload=3), A5)
    assert result.verdict == "deadlock"
    assert_mentions(result, "deadlock", ["FIX→M", "same accumulator"])


def test_a_smaller_buffer_on_a_what_if_chip_is_overrun():
    result = verify(Attention(s1=512), load_chip(A2).edited({"l0a_bytes": 32768}))
    assert (rules(result), result.passed) == ({"l0a-overrun"}, False)


@pytest.mark.parametrize("changes", [{"s0": 2**20, "s1": 2**20}, {"s1": 2**20, "cube_s1": 16, "tile_s1": 16}])
def test_a_problem_past_the_size_limit_is_bad_input(changes):
    with pytest.raises(InputError, match="limit"):
        check(Attention(**changes))
