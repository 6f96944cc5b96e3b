import itertools
import json
from collections import defaultdict
from pathlib import Path

import pytest

from sim import Attention, InputError, simulate
from sim.formats.chrome_trace import chrome_trace

RUNS = {
    "ok": (Attention(), "910B2", None),
    "deadlock": (Attention(s1=6144, qk_preload=13), "910B2", None),
    "race": (Attention(s1=1280, cv_fifo_size=3, cons_sync_period=8), "910B2", None),
    "A5 direct": (Attention(tile_s1=128, qk_preload=2, fifo_mode=1), "3510", None),
    "A5 deadlock": (Attention(s1=3072, tile_s1=128, qk_preload=10, fifo_mode=2), "3510", None),
    "late block": (Attention(s0=65536), "910B2", 500),
    "block that never starts": (Attention(s0=4096, s1=6144, qk_preload=13), "910B2", 31),
}


@pytest.fixture(scope="module", params=RUNS)
def run(request):
    config, chip, block = RUNS[request.param]
    result = simulate(config, chip, block=block)
    return result, json.loads(chrome_trace(result), parse_constant=pytest.fail)


def events(document, phase):
    return [event for event in document["traceEvents"] if event["ph"] == phase]


def tracks(document):
    spans = defaultdict(list)
    for event in events(document, "X"):
        spans[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    return spans


def test_slices_on_a_named_track_never_overlap(run):
    spans = tracks(run[1])
    assert spans.keys() <= {(event["pid"], event["tid"]) for event in events(run[1], "M")}
    for track in spans.values():
        assert all(begin <= end for begin, end in track)
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(sorted(track)))


def test_every_instruction_is_a_slice_and_a_freeze_is_marked(run):
    result, document = run
    stages = [event["cat"] for event in events(document, "X")]
    assert len(stages) - stages.count("deadlock") == len(result.trace.work)
    assert ("deadlock" in stages) == (result.verdict == "deadlock")
    assert (document["otherData"]["verdict"], document["otherData"]["block"]) == (result.verdict, result.trace.block)


def test_flows_go_forward_from_inside_a_slice_to_inside_another(run):
    starts, finishes, spans = events(run[1], "s"), events(run[1], "t"), tracks(run[1])
    assert len({start["id"] for start in starts}) == len(starts) > 0
    for start, finish in zip(starts, finishes, strict=True):
        assert start["id"] == finish["id"]
        assert start["ts"] < finish["ts"]
    for end in starts + finishes:
        assert any(first < end["ts"] < last for first, last in spans[end["pid"], end["tid"]])


def test_every_event_is_of_a_phase_that_insights_operator_mode_reads(run):
    assert {event["ph"] for event in run[1]["traceEvents"]} <= set("XBEstMC")


@pytest.mark.parametrize(
    ("flags", "block", "item", "said"),
    [
        ("--heads 48 --s0 256 --s1 512", 23, None, "items 0 to 3 of block 23"),
        ("--heads 48 --s0 256 --s1 512 --block 5 --item 2", 5, 2, "item 2 (of 0 to 3) of block 5"),
        ("--heads 32 --s0 8192 --s1 8192", 23, 84, "item 84 (of 0 to 84) of block 23"),
        ("--heads 32 --s0 8192 --s1 8192 --item 7", 0, 7, "item 7 (of 0 to 85) of block 0"),
    ],
)
def test_an_item_can_be_chosen_and_is_named(command, flags, block, item, said):
    assert f"trace.json holds {said}." in command(f"run --kernel layer --kv-heads 1 {flags} --trace trace.json").err
    about = json.loads(Path("trace.json").read_text())["otherData"]
    assert (about["block"], about["item"]) == (block, item)


def test_a_report_shows_the_chosen_item(command):
    command("report --kernel layer --heads 48 --kv-heads 1 --s0 128 --s1 512 --head-size 64 --item 1 -o report.html")
    assert "Timeline of item 1 (of 0 to 1) of block 0" in Path("report.html").read_text()


def test_an_item_that_is_not_there_is_refused(refusal):
    assert "has no items" in refusal("run --item 0 --trace trace.json")
    assert "no item 9" in refusal("run --kernel layer --item 9 --trace trace.json")


def test_counters_reach_each_rings_peak(run):
    result, document = run
    for name, ring in result.rings.items():
        assert max(e["args"]["slots"] for e in events(document, "C") if e["name"] == f"{name} FIFO") == ring["peak"]


def test_insight_finds_its_key_before_the_first_bracket():
    assert '"profilingType":"op"' in chrome_trace(simulate(Attention())).partition("[")[0]


def test_a_run_without_a_tile_has_no_slices():
    assert events(json.loads(chrome_trace(simulate(Attention(s1=128)))), "X") == []


def test_a_rejected_configuration_has_no_trace():
    with pytest.raises(InputError, match="rejected"):
        chrome_trace(simulate(Attention(qk_preload=1)))
