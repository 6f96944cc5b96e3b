import json
from typing import NamedTuple

import pytest

from explorer.cli import main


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
    monkeypatch.chdir(tmp_path)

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
