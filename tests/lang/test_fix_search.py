"""A slip in a kernel's source is told at once, and the search for a fix spends no whole check on it."""

import pytest

from sim import check
from sim.answers import results

SLIPS = {
    "race": ('c.sync("MTE2", "V")', "pass"),
    "deadlock": ("c.set(self.p_ring.ready)", "pass"),
    "replay-failed": ("c.add(output, output, product)", "c.add(output, product, product)"),
}


@pytest.mark.parametrize("rule", SLIPS)
def test_no_change_that_leaves_a_slip_in_is_checked_whole_or_timed(edited, monkeypatch, rule):
    found = check(edited("layer", *SLIPS[rule])(s1=2048, heads=2))
    assert found.findings[0].rule == rule
    for dear in ("checked", "unproved_time_us"):
        monkeypatch.setattr(results, dear, lambda config, _: pytest.fail(config.describe()))
    assert found.fix is None


def test_a_change_that_avoids_a_slip_is_still_found(edited):
    slip = ("self.factors[t][:rows])", "self.factors[t + 1][:rows])")  # harmless in an item of one tile
    found = check(edited("layer", *slip)())
    assert (found.verdict, found.fix) == ("wrong", {"tile_s1": 1024})


@pytest.mark.parametrize("name", ["check", "run", "verify", "explain", "sync"])
def test_the_verdict_is_printed_before_a_fix_is_looked_for(command, capsys, monkeypatch, name):
    so_far = []
    monkeypatch.setattr(results, "best_fix", lambda *_: so_far.append(capsys.readouterr().out))
    rest = command(f"{name} --s1 1000").out
    assert "verdict   wrong" in so_far[0]
    assert "error" in so_far[0]
    assert rest.split()[0] == "fix"
