"""Every verdict that executing the real kernel source gave."""

import csv

import pytest

from sim import Attention, check, verify
from tests.attention.shapes import A2, A5, ordering_verdict, rules

PARTS = 12  # of each table, so that a quick run can take one


def known_to_the_checker(config):
    """What it should find in a configuration that is ok."""
    found = {("stale-panels", "qk_ring")} if config.causal_mask and config.sub_tiles > 1 else set()
    if config.fifo_mode == 1:
        found |= {("staging-race", "UB"), *[("l1-race", "L1")] * (config.qk_preload == 2 and config.most_tiles > 2)}
    return found


def assert_row(row, chip):
    expected = row.pop("verdict")
    config = Attention().replace(row)
    result = verify(config, chip)
    if expected == "compiles":  # right under some schedules only
        assert ("l1-race" if config.fifo_mode == 1 else "ring-slot-overwritten") in {f.rule for f in result.findings}
        expected = "ok" if config.fifo_mode == 1 else "wrong"
    assert (ordering_verdict(result), result.passed) == (expected, expected == "ok"), row
    if expected == "ok":
        assert result.max_abs_error < 2e-3, row
        proved = {(f.rule, f.space) for f in result.findings if f.instructions and f.rule != "pipe-hazard"}
        assert proved == known_to_the_checker(config), row
    if result.verdict == "ok":
        return
    if result.fix is None:
        assert config.head_size > 256, row  # no tiling serves it, and a fix never shrinks the problem
    else:
        fixed = check(config.replace(result.fix), chip)
        assert fixed.verdict == "ok", row
        assert not {"l1-race", "pv-race"} & rules(fixed, "warning"), row


@pytest.mark.thorough(one_in=PARTS)
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(
    ("table", "chip"),
    [(f"{folder}{table}verdicts.csv", chip) for folder in ("", "revision/") for table, chip in (("", A2), ("a5_", A5))],
)
def test_rules_numbers_and_fix_agree_with_the_table(shared, table, chip, part):
    rows = list(csv.DictReader((shared / "data" / table).read_text().splitlines()))[part::PARTS]
    assert rows
    for row in rows:
        assert_row(row, chip)


COLUMNS = (
    "s0 head_size s1 cube_s0 cube_s1 tile_s1 qk_preload cv_fifo_size causal_mask cons_sync_period fifo_mode verdict"
)


@pytest.mark.parametrize(
    ("chip", "row"),
    [
        (A2, "128 128 1024 128 128 256 4 8 0 4 0 ok"),
        (A2, "128 128 6144 128 128 256 13 8 0 4 0 deadlock"),
        (A2, "32 64 576 32 64 64 8 8 0 8 0 ok"),
        (A2, "32 64 640 32 64 64 8 8 0 4 0 wrong"),
        (A2, "32 32 128 32 64 64 1 1 0 3 0 wrong"),
        (A2, "96 64 1024 96 128 128 4 8 1 4 0 ok"),
        (A2, "768 32 1536 64 32 64 4 2 1 1 0 deadlock"),
        (A2, "512 128 128 256 64 64 3 8 0 4 0 rejected"),
        (A5, "128 128 1024 128 128 128 2 382 0 4 0 rejected"),
        (A5, "128 128 1024 128 128 128 2 8 0 4 1 compiles"),
        (A5, "128 128 384 128 128 128 2 2 0 1 2 compiles"),
        (A5, "128 128 3072 128 128 128 10 8 0 4 2 deadlock"),
    ],
)
def test_a_few_recorded_verdicts(chip, row):
    assert_row(dict(zip(COLUMNS.split(), row.split(), strict=True)), chip)
