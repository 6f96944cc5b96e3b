import json
import struct

import pytest

from explorer.cli import main
from sim import InputError, Matmul
from sim.formats.tiling import parse_tiling, tiling_json, tiling_struct

SUGGESTED = struct.pack("<15q", 300, 128, 256, 256, 128, 256, 64, 1, 0, 3, 0, 1, 2, 4, 1572864)
UNUSUAL = struct.pack("<15q", 123, 64, 96, 128, 32, 48, 16, 2, 1, 5, 7, 0, 3, 6, 800000)


def test_the_default_is_the_suggested_struct():
    assert tiling_struct(Matmul()) == SUGGESTED


def test_both_forms_round_trip_and_keep_the_problem():
    config = parse_tiling(UNUSUAL, Matmul(m=77), "t.bin")
    assert (config.m, config.tile_n, config.swizzle_count, config.workspace_reuse) == (77, 96, 5, False)
    assert tiling_struct(config) == UNUSUAL
    assert parse_tiling(tiling_json(config).encode(), Matmul(m=77), "t.json") == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plain_json_may_lack_fields_and_use_either_name(encoding):
    text = '{"format_version": 1.0, "mTile": 64.0, "tile_n": "128", "workspaceReuse": false}'.ljust(120)
    expected = Matmul(tile_m=64, tile_n=128, tile_k=64, workspace_reuse=False)
    assert parse_tiling(text.encode(encoding), Matmul(tile_k=64), "t") == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds 0 bytes; a tiling is the 120-byte"),
        (SUGGESTED[:96], "holds 96 bytes"),
        (SUGGESTED + b"\n", "holds 121 bytes"),
        (bytes(120), "mTile must be at least 1, not 0"),
        (b"\xff" * 8 + SUGGESTED[8:], "key must be at least 0, not -1"),
        (struct.pack(">15q", *struct.unpack("<15q", SUGGESTED)), "past the limit"),
        (b"mTile = 128", "text that starts with 'mTile = 128'"),
        (b'{"mTile": 128', "broken JSON"),
        (b"{}", "no field of FusionTilingData"),
        (b'{"mTiles": 128}', "Did you mean mTile"),
        (b'{"mTile": 128, "tile_m": 64}', "mTile is given twice"),
        (b'{"mTile": 12.5}', "mTile must be a whole number"),
        (b'{"swizzleDir": 2}', "swizzleDir = 2 is past the limit of 1"),
        (b'{"new": 1, "format_version": 2}', "a newer release wrote it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_clear_line(data, message):
    with pytest.raises(InputError, match=f"^bad.bin.*{message}"):
        parse_tiling(data, Matmul(), "bad.bin")


def matmul(capsys, *flags):
    status = main(["matmul", "--m", "100", "--n", "90", "--k", "80", *map(str, flags)])
    return status, *capsys.readouterr()


def test_verify_prints_one_object_with_the_keys_of_run_and_verify(capsys):
    status, out, _ = matmul(capsys, "--epilogue", "gelu", "--verify", "--json")
    record = json.loads(out)
    assert (status, record["verdict"], record["passed"], record["tiles"]) == (0, "ok", True, "all 1")
    assert record["time_us"] > record["kernel_us"] > 0
    assert record["gm_bytes"] == {"read": 2 * (100 + 90) * 80 + 2 * 100 * 90, "written": 2 * 2 * 100 * 90}


def test_people_are_told_that_it_is_a_reconstruction(capsys):
    status, out, _ = matmul(capsys, "--verify")
    assert status == 0
    assert all(words in out for words in ("reconstruction", "GetKIter = 2", "passed: largest error"))


@pytest.mark.parametrize("name", ["tiling.bin", "tiling.json"])
def test_the_command_reads_the_tiling_that_it_wrote(capsys, tmp_path, name):
    _, written, _ = matmul(capsys, "--tile-m", 32, "--split-k", 2, "--write-tiling", tmp_path / name, "--json")
    status, read, notes = matmul(capsys, "--tiling", tmp_path / name, "--tile-m", 64, "--json")
    assert (status, json.loads(read)["time_us"]) == (0, json.loads(written)["time_us"])
    assert "--tile-m is ignored" in notes
    assert ((tmp_path / name).stat().st_size == 120) == name.endswith(".bin")


def test_exit_status_tells_a_rejection_from_bad_input(capsys, tmp_path):
    status, out, _ = matmul(capsys, "--tile-k", 4096, "--verify", "--json")
    assert (status, json.loads(out)["time_us"], json.loads(out)["passed"]) == (1, None, False)
    status, out, error = matmul(capsys, "--tiling", tmp_path / "missing")
    assert (status, out, error.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("file", ["t.bin", "t.json"])
def test_notes_say_what_a_tiling_freezes_and_lacks(command, file):
    saved = command(f"matmul --m 128 --mode norm --write-tiling {file}").err
    assert "written as numbers: processM = 128, processN = 256, processK = 64" in saved
    assert "mode = norm is no part" in saved
    frozen, mode = command(f"matmul --m 128 --tiling {file} --json").records[0]["notes"]
    assert "automatic fields into numbers, which no longer follow the tile: processM = 128, processN = 256" in frozen
    assert "mode is no part of a tiling, so mode = mdl" in mode
