"""The layer kernel against recordings of the public fork."""

import csv
import hashlib
import json

import pytest

from explorer.cli import main
from sim import Layer, check, simulate, verify
from sim.kernels.layer.heads import blocks_of, work_lists
from tests.attention.shapes import rules


def rows_of(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert rows
    return rows


def test_every_recording_is_printed_exactly(shared, capsys):
    recordings = sorted(shared.glob("data/layer/streams/*.txt"))
    assert recordings
    for path in recordings:
        recorded = path.read_text().splitlines()
        assert main(["program", *recorded[0].split()[1:]]) == 0
        assert capsys.readouterr().out.splitlines() == recorded, path.name


def digest(row, capsys):
    flags = [
        f"--{name.replace('_', '-')}={row[name]}"
        for name in ("batch", "heads", "kv_heads", "s0", "s1", "qk_preload", "group")
    ]
    main(["program", "--kernel", "layer", *flags, *["--causal-mask"] * int(row["causal_mask"])])
    return hashlib.sha256(capsys.readouterr().out.encode()).hexdigest()


def test_every_digest(shared, capsys):
    for row in rows_of(shared / "data/layer/digests.csv"):
        assert digest(row, capsys) == row["sha256"], row


def test_one_digest_of_the_fork_at_abe6ecbd(capsys):
    row = {
        "batch": 2,
        "heads": 3,
        "kv_heads": 3,
        "s0": 2560,
        "s1": 2560,
        "qk_preload": 5,
        "causal_mask": 1,
        "group": 17,
    }
    assert digest(row, capsys) == "3c69cbd78d6f4036558ff0483aa4631fbffc43c4be8a92a052526c8c9108e279"


def test_every_assignment(shared):
    paths = sorted(shared.glob("data/layer/assignments/*.json"))
    assert paths
    for recorded in (json.loads(path.read_text()) for path in paths):
        words = recorded["flags"].replace("--causal-mask", "--causal-mask 1").split()[2:]
        config = Layer().replace(
            {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
        )
        lists = work_lists(config, min(24, config.item_count))
        found = {
            "groups": [[list(item) for item in items] for items in lists],
            "items": [len(items) for items in lists],
            "tiles": [sum(blocks_of(config)[item.batch][item.block].tiles for item in items) for items in lists],
        }
        assert all(found[key] == value for key, value in recorded.items() if key != "flags")


@pytest.mark.thorough
def test_every_verdict_agrees_with_the_replay_and_has_a_fix(shared):
    for row in rows_of(shared / "data/layer/verdicts.csv"):
        expected, config = row.pop("verdict"), Layer().replace(row)
        # The replay of a long layer takes seconds, so it runs where the verdict is near an edge.
        result = (verify if config.qk_preload > 6 or config.s0 <= 256 else check)(config)
        assert (result.verdict, getattr(result, "passed", expected == "ok")) == (expected, expected == "ok"), row
        assert check(config.replace(result.fix or {})).verdict == "ok", row
        assert "what-if" not in rules(result, "warning")


def test_more_groups_than_cores_cost_a_second_wave():
    config = Layer(heads=8, kv_heads=8, s0=1536, s1=512)
    fork, fitted = simulate(config, "910B4"), simulate(config.replace({"groups": 20}), "910B4")
    assert "1.60 times" in next(f.message for f in fork.findings if f.rule == "more-groups-than-cores")
    assert fork.kernel_us > 1.3 * fitted.kernel_us
    assert rules(fitted, "warning") == {"what-if"}
    assert {fork.evidence, simulate(config).evidence} == {"unvalidated"}


def test_a_trace_has_every_items_time_and_the_steps_of_any_one():
    config = Layer(heads=6, s0=1536, s1=1536, causal_mask=True)
    whole, one = simulate(config, block=2).trace, simulate(config, block=2, item=1).trace
    items = whole.items.where(whole.items.block == 2)
    assert items.number.tolist() == list(range(len(work_lists(config, 24)[2])))
    assert items.start[1:].tolist() == items.end[:-1].tolist()
    assert (whole.item, one.item, one.window[1]) == (None, 1, pytest.approx(items.end[1]))
    same = whole.work.where((whole.work.tile >= one.work.tile.min()) & (whole.work.tile <= one.work.tile.max()))
    assert same.end.tolist() == one.work.end.tolist()
    assert [*map(whole.instruction, same.row)] == [*map(one.instruction, one.work.row)]


def test_a_long_list_is_proved_in_part_and_says_so():
    config = Layer(heads=20, s0=2048, s1=2048, causal_mask=True)
    some, every = check(config), check(config, all_blocks=True)
    assert "items of groups 0," in dict(some.summary())["checked"]
    assert (every.proof.excerpt, len(every.proof.blocks), rules(every, "warning")) == (None, 24, rules(some, "warning"))
