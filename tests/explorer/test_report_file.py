import socket

import pytest

from explorer.cli import main


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize(
    ("flags", "verdict", "shows"),
    [
        ("--s0 16384 --s1 16384", "ok", "Timeline of block 127"),
        ("--s1 256", "wrong", "time, for a wrong result"),
        ("--cube-s0 48", "rejected", "must divide"),
        ("--m 256 --n 512 --k 256 --epilogue add --baseline mode=norm", "ok", "A reconstruction"),
    ],
)
def test_every_verdict_gets_a_report_under_10_mb(flags, verdict, shows, tmp_path):
    path = tmp_path / "report.html"
    assert main(["report", "-o", str(path), *flags.split()]) == 0
    text = path.read_text(encoding="utf-8")
    assert f'class="fa-verdict fa-{verdict}">{verdict}<' in text
    assert shows in text
    assert path.stat().st_size < 10e6


def test_a_bad_baseline_leaves_the_old_report(tmp_path, capsys):
    path = tmp_path / "report.html"
    path.write_text("old")
    assert main(["report", "-o", str(path), "--baseline", "s1=abc"]) == 2
    assert "s1 must be a whole number" in capsys.readouterr().err
    assert path.read_text() == "old"


def test_serve_names_a_port_that_is_taken(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--no-browser", "--port", str(taken.getsockname()[1])]) == 2
    assert "choose another with --port" in capsys.readouterr().err
