import json
import os
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and tests run side by side

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the long sweeps that are marked so")


def pytest_collection_modifyitems(config, items):
    """Leaves out what is marked `thorough`, but for one case in `one_in`."""
    seen, left_out = Counter(), set()
    for item in () if config.option.thorough else items:
        if mark := item.get_closest_marker("thorough"):
            if "one_in" not in mark.kwargs or seen[item.function] % mark.kwargs["one_in"]:
                left_out.add(item)
            seen[item.function] += 1
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def shared():
    """The reference material beside the checkout, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference material (../shared) is not here")
    return folder


@pytest.fixture(scope="session")
def compiler():
    """For tests of C++. With REQUIRE_COMPILER=1 they fail without one."""
    wanted = os.environ.get("CXX", "").split()[:1] or ["g++", "clang++"]
    if not any(map(shutil.which, wanted)) and os.environ.get("REQUIRE_COMPILER") != "1":
        pytest.skip("there is no C++ compiler")


@pytest.fixture
def without_pipe_hazards(monkeypatch):
    """For tests of other things, on tiles that are tiny only to be quick."""
    monkeypatch.setattr("sim.checker.races.settled", lambda graph, clocks: (graph.lane * 0) + 2**30)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    from explorer.cli import main  # loads NumPy, which must find the environment as it is set above

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FA_EXPLORER_TRACEBACK", "1")  # so that a bug cannot pass for a refusal

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def refusal(command):
    """The one line with which a command refuses bad input."""

    def run(line, *more):
        status, _, err = command(line, *more)
        assert status == 2
        assert "Traceback" not in err
        return err.splitlines()[-1]

    return run
