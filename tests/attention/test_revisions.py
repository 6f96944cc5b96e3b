"""What differs between upstream's revisions, and fixes and commands that keep the user's problem."""

import itertools
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import Attention, check, load_chip, verify
from sim.kernels.attention.attention import REVISIONS
from sim.offers.search import Search
from tests.attention.shapes import A2, A5, pipeline, rules, small

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

AUGUST = {"revision": "2026-08"}


def test_the_period_follows_from_the_fifo_and_the_other_revision_is_noted():
    march = check(small(6, **pipeline(5, 5, 5)))
    august = check(march.config.replace(AUGUST))
    assert (march.verdict, march.notes) == ("ok", ["At revision 2026-08 the verdict would be wrong, not ok."])
    assert rules(august) >= {"ring-slot-overwritten"}
    assert "period in force is 2" in august.notes[0]
    assert "2026-03" in august.notes[1]
    assert "cons_sync_period" not in august.fix
    neighbours = Search.of(august.config, august.chip).neighbours()
    assert not any("cons_sync_period" in changes for changes in neighbours)
    assert check(Attention()).notes == []
    assert "revision = 2026-03" in Attention().describe()


@pytest.mark.parametrize(("mode", "races"), [(1, {"l1-race", "pv-race", "staging-race"}), (2, {"pv-race"})])
def test_a5s_races_that_depend_on_timing_are_warnings_which_a_fix_avoids(mode, races):
    result = verify(small(6, cube_s0=32, fifo_mode=mode, qk_preload=2, **AUGUST), A5)
    assert (result.verdict, result.passed, set(result.if_broken)) == ("ok", True, races)
    assert not any(replay.passes for replay in result.if_broken.values())
    assert check(result.config.replace({"qk_preload": 30, "s1": 640}), A5).fix == {"qk_preload": 1}


@pytest.mark.parametrize(
    ("chip", "constants", "verdicts"),
    [
        (A2, {"cv_fifo_size": 256}, ("rejected", "rejected")),
        (A5, {"cv_fifo_size": 256}, ("ok", "rejected")),
        (A5, {"head_size": 512}, ("wrong", "ok")),
        (A2, {"head_size": 512}, ("wrong", "wrong")),
        (A5, {"cube_s0": 32, "tile_s1": 32, "fifo_mode": 2}, ("wrong", "rejected")),
        (A5, pipeline(2, 2, 2) | {"s1": 48}, ("ok", "wrong")),
    ],
)
def test_verdicts_in_both_revisions(chip, constants, verdicts):
    results = [verify(small(revision=revision, **constants), chip) for revision in REVISIONS]
    assert tuple(result.verdict for result in results) == verdicts
    assert [result.passed for result in results] == [verdict == "ok" for verdict in verdicts]
    assert [any("verdict would be" in note for note in r.notes) for r in results] == [len(set(verdicts)) > 1] * 2


@pytest.mark.parametrize(
    ("constants", "grown", "words"),
    [
        ({"s0": 1000, "s1": 1000, "causal_mask": True}, {"s0": 1024, "s1": 1024}, ["4.9% more", "mask hides"]),
        ({"s1": 1000}, {"s1": 1024}, ["2.4% more", "not exact"]),
        ({"head_size": 200}, {"head_size": 208}, ["4.0% more", "old scale"]),
        ({"s0": 120}, {"s0": 128}, ["is exact"]),
    ],
)
def test_a_fix_that_pads_says_what_that_does(constants, grown, words):
    result = check(Attention(**constants))
    assert {name: value for name, value in result.fix.items() if name in ("s0", "s1", "head_size")} == grown
    assert [word for word in words if word not in " ".join(result.notes)] == []


def test_a_fix_keeps_the_mode():
    assert check(Attention(s0=4096, fifo_mode=1), A5).fix == {"tile_s1": 128, "qk_preload": 1}


def test_keys_that_the_mask_never_reaches_get_a_warning():
    result = check(Attention(s0=512, s1=8192, causal_mask=True))
    assert "keys 512 to 8191 are never read" in next(f.message for f in result.findings if f.rule == "keys-never-read")
    assert "keys-never-read" not in rules(check(Attention(s0=512, s1=512, causal_mask=True)), "warning")


def built_by(command, is_a5):
    """The constants that upstream's script and generator take from a command, with their stated defaults."""
    words = shlex.split(command)
    flags = dict(itertools.pairwise(words))
    head, s0, s1, m, t = [*map(int, flags["--cases"].split(",")), 128 if is_a5 else 256][:5]
    assert s1 % t == t % 128 == 0
    return Attention(
        head_size=head,
        s0=s0,
        s1=s1,
        cube_s0=s0 if s0 % m else m,
        tile_s1=t,
        qk_preload=int(flags.get("--qk-preload", 2 if is_a5 else 4)),
        causal_mask="--mask" in words,
        intermediate_check="--intermediate" in words,
        fifo_mode=int(flags.get("--mode", 1)) if is_a5 else 0,
    )


def mostly(usual, *others):
    return st.sampled_from([usual] * 2 * len(others) + list(others))


@pytest.mark.thorough
@settings(max_examples=60)
@given(
    st.builds(
        Attention,
        s0=mostly(256, 1, 100, 384),
        s1=mostly(1024, 20, 384, 1000),
        head_size=mostly(128, 64, 72, 200),
        cube_s0=mostly(128, 64, 96),
        cube_s1=mostly(128, 64),
        tile_s1=st.sampled_from([128, 256]),
        qk_preload=mostly(2, 1, 9),
        cv_fifo_size=mostly(8, 4),
        cons_sync_period=mostly(4, 2),
        causal_mask=st.booleans(),
        revision=st.sampled_from(REVISIONS),
    ),
    st.sampled_from([(A2, 0), (A2, 0), (A5, 0), (A5, 1), (A5, 2)]),
)
def test_no_fix_shrinks_the_problem_and_a_command_builds_just_its_configuration(config, variant):
    chip, config = load_chip(variant[0]), config.replace({"fifo_mode": variant[1]})
    result = check(config, chip)
    fixed = check(config.replace(result.fix or {}), chip)
    assert fixed.verdict == "ok"
    assert all(getattr(fixed.config, name) >= getattr(config, name) for name in ("s0", "s1", "head_size"))
    assert not {"fifo_mode", "revision", "causal_mask"} & (result.fix or {}).keys()
    for each in (result, fixed):
        if command := each.upstream["run_sh"]:
            assert each.verdict != "rejected"
            assert built_by(command, chip.direct_paths).replace({"revision": config.revision}) == each.config
        else:
            assert each.upstream["notes"]
