import json
import tomllib

import pytest

from explorer.cli import main
from explorer.cli.commands import calibrate as command
from sim import load_chip
from sim.board import a5, hbm
from sim.board.calibration import PRIORS, calibrate, predictor
from sim.board.published import LOOSE, predictions, published_rows

SHORT = [row for row in published_rows() if row.config.s0 <= 256 and row.config.s1 <= 4096]


@pytest.fixture
def short_rows(monkeypatch):
    monkeypatch.setattr(command, "published_rows", lambda: SHORT)
    shortened = [r._replace(config=r.config.replace({"s0": 128, "s1": 2048}), measured_us=35) for r in a5.a5_rows()]
    monkeypatch.setattr(a5, "a5_rows", lambda: shortened)


@pytest.mark.thorough
def test_the_command_reproduces_the_constants_of_the_presets(tmp_path, capsys):
    assert main(["calibrate", "-o", str(tmp_path / "fit.toml")]) == 0
    constants, chip = tomllib.loads((tmp_path / "fit.toml").read_text(encoding="utf-8")), load_chip("910B2")
    on_a5, p_cycles = load_chip("A5"), a5.a5_rows()[0].config.p_cycles
    fitted = {name: getattr(on_a5, name) for name in on_a5.marked("fitted to published")}
    assert constants.pop("archs") == {"3510": pytest.approx(fitted, rel=0.03)}
    remark = (tmp_path / "fit.toml").read_text(encoding="utf-8").splitlines()[-1]
    assert float(remark.rpartition("p_cycles = ")[2]) == pytest.approx(p_cycles, rel=0.01)
    assert set(constants) == set(chip.marked("fitted to published"))
    assert (len(constants.keys() - set(hbm.FIGURES)), len(hbm.FIGURES)) == (6, 2)
    assert [constants[name] for name in hbm.FIGURES] == [getattr(chip, name) for name in hbm.FIGURES]
    # Another processor may round differently, and the rows barely fix the last constants.
    assert constants == pytest.approx({name: getattr(chip, name) for name in constants}, rel=0.1)
    assert "20 calibrate rows: mean error 2." in capsys.readouterr().out


def test_the_fit_predicts_as_simulate_does():
    assert predictor(SHORT)({}).tolist() == [time for row, time in predictions() if row in SHORT]


def test_the_fit_follows_the_measurements():
    truth = {name: prior.centre for name, prior in PRIORS.items()} | {"vector_cycles": 30}
    rows = [row._replace(measured_us=time) for row, time in zip(SHORT, predictor(SHORT)(truth), strict=True)]
    assert calibrate(rows) == pytest.approx(truth, rel=0.1)


def test_loose_rows_do_not_move_the_fit():
    spoilt = [row._replace(measured_us=1.0) if row.use == LOOSE else row for row in SHORT]
    assert spoilt != SHORT
    assert calibrate(spoilt) == calibrate(SHORT)


def test_json_is_one_object_with_the_constants_and_the_rows(short_rows, capsys):
    assert main(["calibrate", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["constants"].keys() == PRIORS.keys()
    assert (list(record["a5"]["constants"]), len(record["a5"]["rows"])) == ([*a5.FIGURES, "p_cycles"], 21)
    assert (list(record["hbm"]["constants"]), len(record["hbm"]["rows"])) == (["2201", "3510"], len(hbm.rates()))
    assert [row["measured_us"] for row in record["rows"]] == [row.measured_us for row in SHORT]
    assert all(row["predicted_us"] == pytest.approx(row["measured_us"], rel=0.1) for row in record["rows"])


def test_a_file_that_cannot_be_written_is_bad_input(short_rows, tmp_path, capsys):
    assert main(["calibrate", "-o", str(tmp_path / "missing" / "fit.toml")]) == 2
    assert "cannot write" in capsys.readouterr().err
