"""`tune` on a kernel that has only a search space."""

import pytest

from sim import InputError, Matmul, check, load_kernel, simulate, verify
from sim.kernels.registry import STARTING_POINTS
from sim.search.ranking import UNLISTED
from sim.search.sweep import grid
from sim.search.tune import tune

SPACE = '{"block_rows": (32, 64, 128, 256), "tile_rows": (8, 16, 32), "slots": (1, 2, 3)}'
LOOP = "range(self.cfg.block_rows // (2 * self.cfg.tile_rows))"


@pytest.fixture
def edited(tmp_path):
    """The minimal kernel with this search space, and these replacements."""

    def load(space, *replacements):
        text = STARTING_POINTS["minimal"].read_text(encoding="utf-8")
        for old, new in [(SPACE, str(space)), *replacements]:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "mine.py").write_text(text, encoding="utf-8")
        return load_kernel(tmp_path / "mine.py")

    return load


def test_the_fastest_of_the_grid_is_found_and_every_point_is_counted(edited):
    space = {"block_rows": (32, 64, 256), "tile_rows": (16, 32), "slots": (1, 2)}
    config = edited(space)(rows=256, cols=64)
    tuning = tune(config, "910B2", top=2)
    results = [simulate(point) for point in grid(config, space)]
    assert tuning.best[0].time_us == min(result.time_us for result in results if result.verdict == "ok")
    assert tuning.best[0].constants.keys() == space.keys()
    assert len(tuning.simulated) + sum(tuning.dropped.values()) == 12
    assert tuning.dropped["rejected (assertion)"] == 2
    assert tuning.dropped[UNLISTED] > 0


def test_a_point_that_is_fast_because_it_is_wrong_is_never_returned(edited):
    exp = "c.exp(self.tiles[slot], self.tiles[slot])"
    config = edited({"slots": (1, 2, 3)}, (exp, f"if cfg.slots != 3 or t < 2: {exp}"))()
    assert simulate(config.replace({"slots": 3})).trace.launch.duration < simulate(config).trace.launch.duration
    tuning = tune(config, "910B2")
    assert {candidate.config.slots for candidate in tuning.simulated} == {2}
    assert tuning.dropped["wrong (replay-failed)"] == 1
    assert "the numbers" not in " ".join(tuning.summary())


def test_a_dropped_tail_is_never_returned(edited):
    unchecked = ("cfg.block_rows % (2 * cfg.tile_rows) == 0", "True")
    tuning = tune(edited({"tile_rows": (16, 32, 80)}, unchecked)(), "910B2")
    assert tuning.dropped["wrong (output-incomplete)"] == 1
    assert [check(candidate.config).verdict for candidate in tuning.best] == ["ok"] * len(tuning.best) != []


def test_the_problem_is_not_searched(edited):
    tuning = tune(edited({"rows": (256, 1024), "slots": (1, 2)})(), "910B2")
    assert {candidate.config.rows for candidate in tuning.simulated} == {1024}


def test_a_slip_drops_a_point_but_stops_the_search_if_the_given_one_has_it(edited):
    kind = edited({"slots": (1, 2)}, (LOOP, f"({LOOP} if self.cfg.slots > 1 else 1 / 0)"))
    assert "ZeroDivisionError" in tune(kind(), "910B2").summary()[-1]
    with pytest.raises(InputError, match=r"mine.py, line \d+: ZeroDivisionError"):
        tune(kind(slots=1), "910B2")


def test_a_kernel_without_a_reference_says_that_its_numbers_were_not_checked(edited):
    tuning = tune(edited({"slots": (1, 2)}, ("def reference", "def unused"))(), "910B2")
    assert any(line.startswith("Not checked: the numbers") for line in tuning.summary())


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "mine.py has no search space for tune"),
        ({"slots": ()}, "no values of slots"),
        ({"slot": (1, 2)}, "no constant 'slot'. Did you mean slots?"),
        ({"block_rows": range(1, 100), "tile_rows": range(1, 100)}, "9,801 points, past the limit of 2,000"),
    ],
)
def test_a_search_space_that_will_not_do(edited, refusal, space, message):
    edited(space)
    assert message in refusal("tune --kernel mine.py")


def test_the_table_has_the_searched_constants(edited, command):
    edited({"tile_rows": (16, 32), "slots": (1, 2)})
    status, out, _ = command("tune --kernel mine.py --set rows=512")
    assert status == 0
    assert out.splitlines()[1].split()[:3] == ["TILE_ROWS", "SLOTS", "time"]


def test_the_matmul_has_a_search_space():
    tuning = tune(Matmul(m=256, n=256, k=512), "910B2", top=1)
    assert tuning.best[0].gain > 0
    assert verify(tuning.best[0].config).passed
