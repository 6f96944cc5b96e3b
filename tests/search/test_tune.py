import pytest

from sim import Attention, InputError, Layer, check, load_chip, simulate, verify
from sim.answers.fixing import TIE
from sim.checker.findings import Finding
from sim.kernels.attention import tilings as tilings_module
from sim.kernels.attention.tilings import PIPELINES, tilings
from sim.search.ranking import TOO_SLOW
from sim.search.tune import Candidate, Tuning, tune

CHIP = load_chip("910B2")
SMALL = Attention(s0=128, s1=512)
FEW_PIPELINES = [p for p in PIPELINES if p["qk_preload"] in (1, 2, 4) and tuple(p.values())[1:] in ((3, 1), (8, 4))]


@pytest.fixture
def small_grid(monkeypatch):
    monkeypatch.setattr(tilings_module, "PIPELINES", FEW_PIPELINES)


@pytest.mark.thorough(one_in=2)
@pytest.mark.parametrize(
    "shape", [Attention(s0=4096, s1=4096), Attention(s0=2048, s1=2048, head_size=64, causal_mask=True)]
)
def test_what_is_listed_verifies_and_is_no_slower_than_the_defaults(shape):
    tuning = tune(shape, CHIP, top=2)
    times = [candidate.time_us for candidate in tuning.best]
    assert times == sorted(times)
    assert times[0] == min(candidate.time_us for candidate in tuning.simulated)
    assert times[-1] <= simulate(shape).time_us
    assert tuning.best[0].gain == pytest.approx(1 - times[0] / simulate(shape).time_us)
    assert tuning.recommended in tuning.best
    for candidate in tuning.best:
        assert verify(candidate.config, CHIP).passed
        assert simulate(candidate.config).time_us == candidate.time_us


@pytest.mark.parametrize(("revision", "chip"), [("2026-03", "910B2"), ("2026-08", "910B2"), ("2026-08", "3510")])
def test_pruning_lists_what_the_exhaustive_search_lists(small_grid, revision, chip):
    shape = Attention(s0=64 if chip == "910B2" else 32, s1=512, revision=revision)
    pruned, exhaustive = (tune(shape, chip, top=3, exhaustive=flag) for flag in (False, True))
    assert pruned.best == exhaustive.best
    assert (pruned.recommended, pruned.unedited) == (exhaustive.recommended, exhaustive.unedited)
    assert {c.family[:4] for c in pruned.simulated if c.tied} == {c.family[:4] for c in exhaustive.simulated if c.tied}
    assert pruned.runs < exhaustive.runs
    assert TOO_SLOW not in exhaustive.dropped
    assert not any(warning.rules_out for candidate in pruned.simulated for warning in candidate.warnings)


def test_tiles_so_small_that_they_overlap_are_not_timed(small_grid):
    tuning = tune(Attention(s0=64, s1=256, head_size=32), CHIP, exhaustive=True)
    assert tuning.dropped["wrong (pipe-hazard)"] > 0
    assert {check(candidate.config).verdict for candidate in tuning.simulated} == {"ok"}
    assert tuning.runs == len(tuning.simulated)


def test_a_dead_period_is_left_alone(small_grid):
    tuning = tune(Attention(s0=64, s1=512, cons_sync_period=3, revision="2026-08"), CHIP)
    assert {c.config.cons_sync_period for c in tuning.simulated if c.config.cv_fifo_size != 8} == {3}
    assert "cons_sync_period" not in {*tuning.grid.titles, *tuning.recommended.constants}
    assert check(tuning.unedited.config).upstream["run_sh"]


def test_the_best_without_an_edit_is_found_though_the_bound_rules_it_out_of_the_list(small_grid, without_pipe_hazards):
    shape = Attention(s0=32, s1=2048, head_size=32)
    tuning = tune(shape, CHIP, top=1)
    assert [c.needs_edit for c in tuning.listed] == [True, False]
    assert not tuning.unedited.tied
    assert tuning.unedited.config == tune(shape, CHIP, exhaustive=True, edits=False).best[0].config


def test_every_candidate_is_timed_or_counted_once(small_grid):
    own = SMALL.replace({"qk_preload": 5, "cv_fifo_size": 7})
    tuning = tune(own, CHIP)
    on_grid = len(list(tilings(own, CHIP))) * len(FEW_PIPELINES)
    assert len(tuning.simulated) + sum(tuning.dropped.values()) == on_grid + 1
    assert {own, SMALL} <= {candidate.config for candidate in tuning.simulated}
    assert {TOO_SLOW, "rejected (ub-overflow)", "wrong (never-normalised)"} <= tuning.dropped.keys()
    assert len({candidate.family for candidate in tuning.best}) == len(tuning.best)


def test_a_shape_that_the_default_tiling_cannot_serve(small_grid):
    tuning = tune(Attention(s0=48, s1=480), CHIP, top=2)
    assert tuning.default is None
    assert [(check(c.config).verdict, c.gain) for c in tuning.best] == [("ok", None)] * 2
    assert "no gain is given" in " ".join(tuning.summary())


def test_direct_paths_are_searched_but_their_race_is_not_proposed(small_grid):
    racing = Attention(s0=64, s1=384, cube_s0=64, tile_s1=128, qk_preload=2, fifo_mode=1)
    assert check(racing, "3510").verdict == "ok"
    tuning = tune(racing, "3510")
    assert tuning.dropped["race (l1-race)"] > 0
    assert {candidate.config.fifo_mode for candidate in tuning.simulated} == {0, 1, 2}
    assert not any(warning.rules_out for candidate in tuning.simulated for warning in candidate.warnings)


def outcome(*timed):
    """Of (time, changes, rules that warn), fastest first."""
    candidates = [
        Candidate(
            Attention(s1=8192).replace(changes),
            time,
            0,
            "extrapolated",
            tuple(Finding(rule, "ok", "Beware.") for rule in rules),
            tied=time <= timed[0][0] * (1 + TIE),
        )
        for time, changes, rules in timed
    ]
    return Tuning(Attention(), CHIP, 2, candidates, {}, None, len(candidates))


def test_of_tied_results_the_nearest_to_measured_ground_is_recommended_and_listed():
    far, farther, near = {"qk_preload": 6}, {"qk_preload": 6, "cube_s0": 64}, {"qk_preload": 3}
    tuning = outcome((100, farther, ()), (101, far, ()), (102, near, ()), (120, {}, ()))
    assert [candidate.time_us for candidate in tuning.best] == [100, 102]
    assert tuning.recommended.time_us == 102
    assert "3 of those that were timed are tied" in tuning.summary()[1]


def test_a_warning_keeps_a_result_from_being_recommended_but_not_from_the_list():
    tuning = outcome((100, {}, ["flag-counter"]), (120, {"qk_preload": 3}, ()))
    assert (tuning.best[0].time_us, tuning.recommended.time_us) == (100, 120)
    assert "Beware." in " ".join(outcome((100, {}, ["ub-library-scratch"])).summary())


def test_progress_can_cancel():
    def cancel(done, total):
        if done == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tune(SMALL, CHIP, progress=cancel)


def test_top_must_be_positive():
    with pytest.raises(InputError, match="top must be at least 1"):
        tune(SMALL, CHIP, top=0)


def test_json_has_the_keys_of_run_for_each_shape(small_grid, command, tmp_path):
    (tmp_path / "shapes.csv").write_text("name,s0,s1\nfirst,32,256\nsecond,64,256\n")
    tuned = command("tune --cases shapes.csv --top 2 --batch 2 --heads 8 --json")
    assert tuned.status == 0
    ranked = [(r["name"], r["rank"]) for r in tuned.records if r["rank"] <= 2 or not r["best_without_edit"]]
    assert ranked == [("first", 1), ("first", 2), ("second", 1), ("second", 2)]
    for record in tuned.records:
        constants = {name: value for name, value in record["config"].items() if name != "chip"}
        assert simulate(Attention(**constants)).to_dict().items() <= (record | {"notes": []}).items()
        assert record["layer_us"] == 16 * record["time_us"]
        assert record["needs_edit"] == (record["upstream"]["run_sh"] is None)
    assert [r["name"] for r in tuned.records if r["best_without_edit"]] == ["first", "second"]
    assert "16 launches back to back" in tuned.err
    assert "tune --kernel layer" in tuned.err


def test_the_table_shows_workspace_and_evidence(small_grid, command):
    status, out, _ = command("tune --s0 32 --s1 256 --top 1")
    _, titles, row, *sentences = out.splitlines()
    assert status == 0
    assert titles.split()[-3:] == ["workspace", "bytes", "evidence"]
    assert "extrapolated" in row
    assert any(sentence.startswith("Fastest") for sentence in sentences)
    assert "LaunchTFA<32, 128, 256, " in out
    assert "bash run.sh -r npu -v Ascend910B1 --cases 128,32,256," in out


def test_no_legal_candidate_names_the_nearest_problem(command):
    status, out, _ = command("tune --s0 100")
    assert status == 1
    assert "No tiling is ok" in out
    assert "Fix: S0 =" in out


@pytest.mark.parametrize("flag", ["--heads 0", "--batch x", "--top -1"])
def test_counts_are_checked(refusal, flag):
    assert "must be a whole number from 1" in refusal(f"tune {flag}")


@pytest.mark.parametrize(
    "config", [Attention(s0=512, s1=1024), Layer(heads=4, kv_heads=2, s0=600, s1=600, ragged=True)]
)
def test_the_records_that_a_search_keeps_are_those_of_a_run(config):
    tuning = tune(config, "910B2", top=3, records=True)
    kept = [each for each in tuning.listed if each.config in tuning.records]
    assert kept
    assert [*map(tuning.record_of, kept)] == [simulate(each.config, "910B2").to_dict() for each in kept]
