import csv
from pathlib import Path

import pytest

from sim.formats.sweep_file import locked
from sim.search import sweep as sweep_module

SWEEP = "sweep --vary qk_preload=1,2,4 --cases cases.csv -o rows.csv"
ROWS = Path("rows.csv")


@pytest.fixture
def finished(command):
    Path("cases.csv").write_text('name,s1\n"=1+1 预\n填",512\n', encoding="utf-8")
    assert command(SWEEP).status == 0
    return ROWS.read_bytes()


@pytest.fixture
def simulated(monkeypatch):
    """The preload of each point that is run from here on."""
    preloads, row_of = [], sweep_module.row_of
    monkeypatch.setattr(
        sweep_module, "row_of", lambda p, exact: preloads.append(p.config.qk_preload) or row_of(p, exact)
    )
    return preloads


def test_the_file_is_versioned_safe_in_a_spreadsheet_and_read_back(finished, command):
    rows = list(csv.DictReader(finished.decode().splitlines()))
    assert {(row["format_version"], row["kernel"], row["name"]) for row in rows} == {("2", "attention", "'=1+1 预 填")}
    again = command("run --cases rows.csv --json").records
    assert [record["name"] for record in again] == ["=1+1 预 填"] * 3
    assert [(r["verdict"], str(r["time_us"] or "")) for r in again] == [(r["verdict"], r["time_us"]) for r in rows]


def test_a_file_cut_anywhere_resumes_to_the_same_bytes(finished, command):
    header, in_a_character = finished.index(b"\n"), finished.rindex("填".encode()) + 1
    for cut in (0, 9, header, header + 1, header + 2, in_a_character, len(finished) - 1):
        ROWS.write_bytes(finished[:cut])
        assert command(SWEEP).status == 0
        assert ROWS.read_bytes() == finished, cut


def test_only_missing_rows_are_run_and_order_is_restored(finished, command, simulated):
    header, first, _, last = finished.splitlines(keepends=True)
    ROWS.write_bytes((header + last + b"\n" + first + last).replace(b"\n", b"\r\n"))
    assert "has 2 of 3 rows" in command(SWEEP).err
    assert (simulated, ROWS.read_bytes()) == ([2], finished)


def test_a_wider_grid_keeps_the_rows_of_a_narrower(finished, command, simulated):
    command(SWEEP.replace("1,2,4", "1,2,3,4"))
    assert simulated == [3]
    assert set(finished.splitlines()) < set(ROWS.read_bytes().splitlines())


def test_json_has_every_line_after_a_resume(finished, command):
    assert command(f"{SWEEP} --json").records == command(SWEEP.replace("-o rows.csv", "--json")).records
    assert ROWS.read_bytes() == finished


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"my notes", "not this sweep's header"),
        (lambda data: b"s0,time_us\n128,20\n", "not this sweep's header"),
        (lambda data: b"\x89PNG\x01\n\x02", "not a text file"),
        (lambda data: data + b"my notes", "last line is not a sweep's row"),
        (lambda data: data + b"my notes\n", "line 5 is not as a sweep wrote it"),
        (lambda data: data.replace(b",ok,", b",wrong,"), "line 3 is not as a sweep wrote it"),
    ],
)
def test_a_file_with_anything_else_is_left_alone(finished, refusal, spoil, cause):
    ROWS.write_bytes(spoil(finished))
    assert cause in refusal(SWEEP)
    assert ROWS.read_bytes() == spoil(finished)


def test_rows_of_another_grid_or_other_chip_figures_are_not_mixed_in(finished, command, refusal):
    assert "line 3 is not in this grid" in refusal(SWEEP.replace("1,2,4", "1,4"))
    assert ROWS.read_bytes() == finished

    ROWS.unlink()
    Path("mine.toml").write_text('base = "910B2"\nname = "mine"\nmhz = 1500\n')
    assert command(f"{SWEEP} --chip mine.toml").status == 0
    before = ROWS.read_bytes()
    Path("mine.toml").write_text('base = "910B2"\nname = "mine"\nmhz = 1400\n')
    assert "other chip figures" in refusal(f"{SWEEP} --chip mine.toml")
    assert ROWS.read_bytes() == before


def test_a_second_sweep_into_the_same_new_file_is_refused(command, monkeypatch):
    seconds, row_of = [], sweep_module.row_of

    def start_another(*point):
        monkeypatch.setattr(sweep_module, "row_of", row_of)
        seconds.append(command("sweep --vary s0=256 -o", ROWS.resolve()))
        return row_of(*point)

    monkeypatch.setattr(sweep_module, "row_of", start_another)
    assert command("sweep --vary s0=128 -o rows.csv").status == 0
    assert [(second.status, "another sweep is writing" in second.err) for second in seconds] == [(2, True)]
    assert [row["s0"] for row in csv.DictReader(ROWS.read_text(encoding="utf-8").splitlines())] == ["128"]
    assert list(Path().iterdir()) == [ROWS]


def test_a_lock_is_for_one_file(command):
    with locked("other.csv"):
        assert command("sweep --vary s0=128 -o rows.csv").status == 0


def test_a_write_protected_file_is_not_resumed(finished, refusal):
    ROWS.chmod(0o444)
    assert "write-protected" in refusal(SWEEP.replace("1,2,4", "1,2,3,4"))
    assert ROWS.read_bytes() == finished


def test_a_last_row_without_its_line_ending_counts(finished, command, refusal, simulated):
    ROWS.write_bytes(finished.rstrip())
    assert "line 4 is not in this grid" in refusal(SWEEP.replace("1,2,4", "1,2"))
    assert "has 3 of 3 rows" in command(SWEEP).err
    assert (simulated, ROWS.read_bytes()) == ([], finished)
