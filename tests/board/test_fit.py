from pathlib import Path

import numpy as np
import pytest

from sim import Attention, InputError, load_chip, simulate
from sim.board import fit_rows
from sim.board.fit import FIGURES, fit
from sim.checker import proof
from sim.chips.chip import FITTED_TO_USER
from sim.formats.measurements import Measurement, Measurements
from sim.search.sweep import grid

CHIP = load_chip("910B2")
SLOWER = CHIP.edited({"mhz": 0.8 * CHIP.mhz})
MEASURED = grid(Attention(), {"s0": [128, 1024], "s1": [1024, 2048, 4096]})
UNSEEN = [Attention(s1=512), Attention(s0=4096, s1=4096), Attention(s0=1024, head_size=64, causal_mask=True)]


def plain(rows):
    return Measurements(tuple(rows), "plain")


def made_by(board, configs=MEASURED):
    return plain(Measurement(config, measured_us=board(config)) for config in configs)


def slower_clock(config):
    return simulate(config, SLOWER).time_us


@pytest.mark.parametrize(
    ("board", "changed"),
    [(slower_clock, {"mhz"}), (lambda config: 1.2 * simulate(config).time_us, {"mhz", "launch_us"})],
)
def test_a_chip_a_fifth_slower_is_found(board, changed):
    fitted = fit(made_by(board), CHIP)
    assert fitted.changed.keys() == set(fitted.chip.marked(FITTED_TO_USER)) == changed
    assert set(fitted.left_alone) == set(FIGURES) - changed
    assert fitted.error_after < 0.005 < 0.1 < fitted.error_before
    for config in UNSEEN:
        assert simulate(config, fitted.chip).time_us == pytest.approx(board(config), rel=0.005)


def test_each_configuration_is_proved_once(monkeypatch):
    measurements, prove, proved = made_by(slower_clock), proof.prove, []
    monkeypatch.setattr(proof, "prove", lambda *args, **more: proved.append(1) or prove(*args, **more))
    assert fit(measurements, CHIP).changed
    assert len(proved) == len(MEASURED)


def test_noise_changes_no_further_figure():
    noise = iter(1 + 0.015 * np.random.default_rng(0).standard_normal(len(MEASURED)))
    fitted = fit(made_by(lambda config: slower_clock(config) * next(noise)), CHIP)
    assert fitted.changed.keys() <= {"mhz", "launch_us"}
    assert 0.002 < fitted.error_after < 0.03
    for config in UNSEEN:
        assert simulate(config, fitted.chip).time_us == pytest.approx(slower_clock(config), rel=0.03)


def test_a_slower_flag_server_is_told_from_a_slower_clock():
    board = CHIP.edited({"flag_service_cycles": 1.5 * CHIP.flag_service_cycles})
    configs = grid(Attention(cons_sync_period=1), {"s0": [128, 2560, 3072], "s1": [1024, 2048]})
    fitted = fit(made_by(lambda config: simulate(config, board).time_us, configs), CHIP)
    assert list(fitted.changed) == ["flag_service_cycles"]
    assert fitted.chip.flag_service_cycles == pytest.approx(board.flag_service_cycles, rel=0.02)


def test_kernel_times_leave_the_launch_alone():
    rows = (Measurement(c, measured_us=1.2 * simulate(c).kernel_us, includes_launch=False) for c in MEASURED)
    assert list(fit(plain(rows), CHIP).changed) == ["mhz"]


def test_a_model_that_is_right_stays_as_it_is():
    fitted = fit(made_by(lambda config: simulate(config).time_us), CHIP)
    assert (fitted.chip, fitted.changed, fitted.error_after) == (CHIP, {}, pytest.approx(0))


def test_one_configuration_changes_nothing_however_often_it_was_measured():
    fitted = fit(made_by(slower_clock, MEASURED[:1] * 10), CHIP)
    assert (fitted.chip, fitted.error_after) == (CHIP, fitted.error_before)
    assert "cannot be cross-validated" in " ".join(fitted.summary())


def test_rows_that_would_mislead_are_skipped_and_counted():
    misleading = [
        Measurement(Attention(s1=512), measured_us=1, failed=True),
        Measurement(Attention(s1=768)),
        Measurement(Attention(s0=100), measured_us=1),
    ]
    fitted = fit(plain([*made_by(slower_clock, MEASURED[:3]).rows, *misleading]), CHIP)
    assert fitted.chip.mhz == pytest.approx(SLOWER.mhz)
    assert fitted.notes == (
        "Skipped: 1 row marked NOK, 1 row without a time, 1 row with the verdict rejected.",
        "With only 3 configurations, the figures and the error are both rough.",
    )
    with pytest.raises(InputError, match="no measurement can be fitted: the file has 1 row marked NOK"):
        fit(plain(misleading), CHIP)


def test_a_long_file_is_thinned_over_its_whole_range(monkeypatch):
    monkeypatch.setattr(fit_rows, "MAX_RUNS", 3)
    rows = [Measurement(config, measured_us=10 + at) for at, config in enumerate(MEASURED[:5])]
    _, runs, notes = fit_rows.usable_runs(plain(rows), CHIP, lambda done, total: None)
    assert [run.measured_us for run in runs] == [10, 12, 14]
    assert notes == ["Of 5 configurations, 3 were used, from the shortest to the longest."]


def test_one_chip_is_fitted_at_a_time():
    rows = [Measurement(Attention(), chip=name, measured_us=20) for name in ("910B3", "910B4")]
    assert fit(plain(rows[1:]), CHIP).chip.name == "910B4"
    assert "1 row of another chip" in fit(plain(rows), "910B3").notes[0]
    with pytest.raises(InputError, match="several chips"):
        fit(plain(rows), CHIP)


def test_times_in_the_wrong_unit_are_called_a_poor_fit():
    fitted = fit(made_by(lambda config: simulate(config).time_us / 1000, MEASURED[:2]), CHIP)
    assert "Check that the times are in µs" in fitted.notes[-1]


def test_progress_can_cancel():
    def cancel(done, total):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(made_by(slower_clock, MEASURED[:2]), CHIP, cancel)


def test_the_command_writes_a_chip_that_other_commands_read(command):
    Path("slow.toml").write_text(f'base = "910B2"\nmhz = {SLOWER.mhz}\n')
    command("sweep --vary s0=128,512 s1=1024,2048 --chip slow.toml -o board.csv")
    status, out, _ = command("fit board.csv -o mine.toml")
    assert status == 0
    assert "after (cross-validated)" in out
    records = command("compare board.csv --chip mine.toml --json").records
    assert {(r["config"]["chip"], r["evidence"]) for r in records} == {("910B2-fitted", "extrapolated")}
    assert [r["error"] for r in records] == pytest.approx([0] * 4, abs=0.001)
    assert command("fit board.csv -o again.toml --json").records[0]["changed"]["mhz"]["after"] == SLOWER.mhz


@pytest.mark.parametrize(
    ("output", "cause"),
    [("board.csv", "it is an input"), ("no/chip.toml", "No such file"), ("a.ini", "is TOML")],
)
def test_a_bad_output_is_refused_first(refusal, output, cause):
    Path("board.csv").write_text("s0,time_us\n128,20\n")
    assert cause in refusal("fit board.csv -o", output)
    assert Path("board.csv").read_text() == "s0,time_us\n128,20\n"
