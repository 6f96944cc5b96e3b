"""Each line's figures, against listings, traces, and kernels from which the line is really gone."""

import json
from collections import Counter

import numpy as np
import pytest

from sim import Attention, Layer, Matmul, explain, load_kernel, record, simulate
from sim.answers.line_costs import LineCosts, line_costs
from sim.engine.edits import scaled
from sim.formats.chrome_trace import chrome_trace
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.kernels.registry import STARTING_POINTS
from sim.program.sites import spell_site
from tests.cpp.building import line_of, with_row

MINIMAL = STARTING_POINTS["minimal"].read_text()
EXP = "        c.exp(self.tiles[slot], self.tiles[slot])\n"
LAUNCHES = {
    "one block": (Attention(s1=1024), "910B2"),
    "waves of unlike blocks": (Attention(s0=4096, s1=1024, causal_mask=True), "910B4"),
    "items": (Layer(heads=8, kv_heads=2, s0=1024, s1=1024, causal_mask=True), "910B2"),
    "two phases": (Matmul(m=256, n=256, k=2048, split_k=2), "910B2"),
    "a5": (Layer(heads=2, kv_heads=2, s0=256, s1=512), "950"),
}


@pytest.fixture(scope="module", params=LAUNCHES)
def costed(request):
    result = simulate(*LAUNCHES[request.param])
    return result, line_costs(result, simulated=False)


def by_site(costs):
    return {cost.site: cost for cost in costs}


def kernel_from(folder, text):
    (folder / "edited.py").write_text(text)
    return load_kernel(folder / "edited.py")


def site_in(text, words, name="edited.py"):
    (number,) = (n for n, line in enumerate(text.split("\n"), 1) if words in line)
    return f"{name}:{number}"


def test_counts_are_those_of_every_blocks_listing(costed):
    result, costs = costed
    program = record(result.config, result.chip)
    streams = [program.stream(block, core) for block in range(program.blocks) for core in range(3)]
    sites = Counter(site for s in streams for call in range(len(s.calls)) for site in s.template(call).sites)
    lines, calls, functions = Counter(), Counter(), Counter()
    for site, count in sites.items():
        lines[str(site[0])] += count
        calls.update(dict.fromkeys(map(str, site[1:]), count))
        functions.update(dict.fromkeys((frame[::2] for frame in site), count))
    assert {cost.site: cost.count for cost in costs.lines} == lines
    assert {cost.site: cost.count for cost in costs.calls} == calls
    assert {(cost.path, cost.function): cost.count for cost in costs.functions} == functions
    assert lines.total() == result.instructions


def test_the_critical_path_and_the_blocks_dispatch_make_up_the_run(costed):
    result, costs = costed
    blocks, dispatch = result.trace.launch.blocks, result.chip.dispatch_cycles / result.chip.mhz
    rest = result.kernel_us - sum(cost.critical_us for cost in costs.lines)
    assert -1e-6 < rest < dispatch * (len(blocks) - 1) + 1e-6
    for cost in (each for kind in costs for each in kind):
        assert all(0 <= time <= result.kernel_us + 1e-6 for time in (cost.busy_us, cost.waited_us, cost.critical_us))


def test_a_lines_critical_time_is_what_slowing_it_costs():
    result, step = simulate(Attention(s1=1024)), 1e-4
    sites = np.array([spell_site(site) for _, site in result.timing.program.lines()])
    vector = {spell_site(site) for each, site in result.timing.program.lines() if each.dst and each.pipe == "V"}
    costs = by_site(line_costs(result, simulated=False).lines)
    assert sum(costs[site].critical_us for site in vector) > result.kernel_us / 2
    for site in vector:
        slower = result.timing.time_with(lambda _, tables, site=site: scaled(tables, 1 + step * (sites == site)))
        assert (slower - result.time_us) / step == pytest.approx(costs[site].critical_us, abs=0.02)


def test_busy_time_is_that_of_the_lines_busiest_pipe_in_the_trace():
    result = simulate(Attention(s1=1024))
    frame = result.trace.to_frame()
    busy = (frame.end - frame.begin).groupby([frame.site, frame.lane]).sum().groupby("site").max().to_dict()
    costs = line_costs(result, simulated=False).lines
    assert {cost.site: cost.busy_us for cost in costs if cost.kind == "work"} == pytest.approx(busy)
    slices = [event for event in json.loads(chrome_trace(result))["traceEvents"] if event["ph"] == "X"]
    assert [event["args"]["site"] for event in slices] == list(frame.site)


def test_with_one_slot_the_other_pipes_wait_for_all_of_a_lines_work():
    costs = by_site(line_costs(simulate(load_kernel(STARTING_POINTS["minimal"])(rows=256, slots=1))).lines)
    exp, wait = (costs[site_in(MINIMAL, words, "minimal.py")] for words in ("c.exp(", 'c.sync("V", "MTE3")'))
    assert exp.waited_us == pytest.approx(exp.busy_us)
    assert exp.critical_us == pytest.approx(exp.busy_us)
    assert (exp.kind, wait.kind, wait.busy_us) == ("work", "sync", 0)
    assert wait.waited_us > exp.busy_us
    assert wait.if_free_us > exp.if_free_us  # the store still has to wait for its data


@pytest.mark.parametrize(
    "added",
    [
        "[c.exp(self.tiles[slot], self.tiles[slot]) for _ in range(4)]",
        "[c.load(self.tiles[slot], self.x[top : top + cfg.tile_rows]) for _ in range(6)]",
        "c.barrier()",
    ],
)
def test_a_free_line_takes_the_time_of_the_kernel_without_it(tmp_path, added):
    text = MINIMAL.replace(EXP, f"{EXP}        {added}\n")
    without = simulate(kernel_from(tmp_path, MINIMAL)(rows=2048, slots=4))
    result = simulate(kernel_from(tmp_path, text)(rows=2048, slots=4))
    cost = by_site(line_costs(result).lines)[site_in(text, added)]
    assert cost.if_free_us == pytest.approx(without.time_us, rel=0.002)
    assert cost.if_free_us < 0.97 * result.time_us


def test_a_helpers_cost_stands_at_its_own_lines_and_at_each_caller():
    costs = line_costs(simulate(Attention(s1=1024)))
    shared = next(cost for cost in costs.lines if cost.site.startswith("multiplier.py") and cost.kind == "work")
    helper = next(cost for cost in costs.functions if cost.path == shared.path)
    callers = [by_site(costs.calls)[site] for site in shared.callers]
    assert len(callers) == 2
    assert sum(cost.count for cost in callers) == helper.count
    assert sum(cost.critical_us for cost in callers) == pytest.approx(helper.critical_us)
    assert helper.if_free_us <= min(cost.if_free_us for cost in callers)


def test_a_listings_lines_are_its_own():
    text = "\n".join(full_listing(record(Attention(s1=256)), 0))
    result = simulate(parse_listing(text, "block.txt"))
    costs, lines = line_costs(result), text.split("\n")
    assert ({cost.count for cost in costs.lines}, costs.calls, costs.functions) == ({1}, [], [])
    assert sum(cost.critical_us for cost in costs.lines) == pytest.approx(result.kernel_us)
    dearest = costs.lines[0]
    del lines[dearest.line - 1]
    assert simulate(parse_listing("\n".join(lines))).time_us == pytest.approx(dearest.if_free_us, rel=1e-3)


def test_the_lines_that_load_the_flag_server_are_simulated_though_they_do_no_work():
    result = simulate(Attention(s0=6144, s1=8192, cons_sync_period=1))
    assert "flag service" in result.bottleneck
    dearest = line_costs(result).lines[0]
    assert (dearest.kind, dearest.busy_us) == ("sync", 0)
    assert dearest.if_free_us < 0.95 * result.time_us


def test_a_sample_gives_about_the_figures_of_the_whole_launch(monkeypatch):
    monkeypatch.setattr("sim.steady.plan.LEAST_INSTRUCTIONS", 0)
    monkeypatch.setattr("sim.steady.plan._MOST_IN_FULL", 0)
    monkeypatch.setattr("sim.steady.plan.SAMPLE_INSTRUCTIONS", 500_000)
    monkeypatch.setattr("sim.answers.line_costs._LONGEST_TRACE", 20_000)  # so that the exact run is traced in part
    monkeypatch.setattr("sim.answers.line_costs._FOR_LINES", 0)
    config = Layer(heads=32, kv_heads=8, s0=4096, s1=4096, causal_mask=True)
    sampled, exact = simulate(config), simulate(config, exact=True)
    assert sampled.shortcut
    ours, theirs = line_costs(sampled).lines, by_site(line_costs(exact).lines)
    for cost in ours[:3]:
        assert cost.count == pytest.approx(theirs[cost.site].count, rel=0.01)
        assert cost.busy_us == pytest.approx(theirs[cost.site].busy_us, rel=0.05)
        assert cost.if_free_us == pytest.approx(theirs[cost.site].if_free_us, rel=0.03)
    assert sum(cost.critical_us for cost in ours) == pytest.approx(sampled.kernel_us, rel=0.05)


@pytest.mark.usefixtures("compiler")
def test_the_scalar_units_work_in_cpp_is_on_the_path(tmp_path):
    body = """
        for (int i = 0; i < 64; i++) row.SetValue(i, 1.0f); // before
        set_flag(PIPE_S, PIPE_V, EVENT_ID0); wait_flag(PIPE_S, PIPE_V, EVENT_ID0);
        twice(row);
        pipe_barrier(PIPE_ALL);
        for (int i = 0; i < 32; i++) out[i] = 2.0f; // after
    """
    helper = "AICORE void twice(Row &row) { TEXP(row, row); pipe_barrier(PIPE_V); TEXP(row, row); }"
    (tmp_path / "kernel.cpp").write_text(with_row(body, helper))
    result = simulate(load_kernel(tmp_path / "kernel.cpp", call="kernel(x, out)", blocks=1)())
    costs = line_costs(result)
    before, after = (by_site(costs.lines)[line_of(tmp_path, words)] for words in ("// before", "// after"))
    assert (before.count, after.count) == (64, 32)
    for cost in (before, after):
        assert cost.critical_us == pytest.approx(result.time_us - cost.if_free_us, rel=0.05)
        assert cost.busy_us == pytest.approx(cost.critical_us - cost.count * result.chip.issue_cycles / result.chip.mhz)
    assert sum(cost.critical_us for cost in costs.lines) == pytest.approx(result.kernel_us)
    assert by_site(costs.lines)[line_of(tmp_path, "void twice")].callers == (line_of(tmp_path, "twice(row)"),)
    assert {cost.function: cost.count for cost in costs.functions} == {"kernel": result.instructions, "twice": 3}


@pytest.mark.parametrize("config", [Attention(qk_preload=1), Attention(s1=6144, qk_preload=13)])
def test_a_launch_without_a_time_has_no_lines(config):
    found = explain(config)
    assert (found.costs, found.to_dict()["lines"]) == (LineCosts(), [])


def test_explain_gives_the_dearest_first(command):
    kernel = ("--kernel", STARTING_POINTS["minimal"])
    (found,) = command("explain --json", *kernel).records
    times = [line["if_free_us"] for line in found["lines"]]
    assert times == sorted(times)
    assert found["lines"][0].keys() >= {"site", "count", "busy_us", "waited_us", "critical_us", "if_free_us"}
    assert found["lines"][0]["site"] == site_in(MINIMAL, "c.store(", "minimal.py")
    assert [each["function"] for each in found["functions"]] == ["exp", "vector"]
    row = next(row for row in command("explain", *kernel).out.split("\n") if row.startswith(found["lines"][0]["site"]))
    assert f"{times[0]:.2f}" in row
    assert "c.store(" in row
