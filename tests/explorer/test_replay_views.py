"""The inputs of a replay, from the page and the command line to the report, and the figures of the charts."""

import asyncio

import numpy as np
import pytest

from explorer.charts.buffer_map import BufferMap
from explorer.charts.numerics import TileSeries
from explorer.charts.overview import Overview
from explorer.cli import main
from explorer.links import Setup
from sim import Attention, InputError, Matmul, check, simulate, verify
from sim.chips import preset
from sim.formats.tensors import parse_tensors, with_files
from tests.explorer.page import Page

SMALL = Attention(s0=32, cube_s0=32, s1=512, head_size=32, qk_preload=2)
FLAGS = ["--s0", "32", "--cube-s0", "32", "--s1", "512", "--head-size", "32", "--qk-preload", "2"]
TENSORS = "Add your tensors, as .bin or .npy"
FILES = {
    name: np.random.default_rng(seed).normal(size=size * 32).astype("<f2").tobytes()
    for seed, (name, size) in enumerate({"q.bin": 32, "kt.bin": 512, "v.bin": 512}.items())
}


def error_line(**inputs):
    return f"largest error {verify(SMALL, **inputs).max_abs_error:.3g} "


def test_the_saved_report_replays_what_numerics_does():
    page = Page(SMALL, "numerics")
    page.enter("Seed", 5)
    page.enter("Inputs", "rising-max")
    report = page.show("files").save("Save report")
    assert "pattern rising-max, seed 5" in report
    assert error_line(inputs="rising-max", seed=5) in report

    for name, data in FILES.items():
        page.show("numerics").upload(TENSORS, {name: data})
    report = page.show("files").save("Save report")
    assert "your files: q.bin, kt.bin, v.bin" in report
    assert error_line(inputs=parse_tensors(FILES, SMALL)) in report


def test_another_kernel_sets_the_files_aside():
    page = Page(SMALL, "numerics")
    page.upload(TENSORS, FILES)
    page.store.load(Matmul(m=128, n=256, k=256))
    assert (page.widget("Inputs").value, "replaypassed" in page.text) == ("normal", True)
    page.store.load(SMALL)
    assert page.widget("Inputs").value == "your files"


def test_a_replay_is_dropped_with_its_setup_even_in_a_closed_view():
    page = Page(SMALL, "numerics")
    page.show("files").enter("S1", 1024)

    async def reopen():
        assert "largest error" not in page.show("numerics").text
        while "largest error" not in page.text:
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(reopen(), 60))
    assert f"largest error {verify(SMALL.replace({'s1': 1024})).max_abs_error:.3g} " in page.text


def test_compare_replays_the_chosen_inputs_and_drops_their_error():
    page = Page(SMALL, "numerics")
    page.upload(TENSORS, FILES)
    page.show("compare").store.pin(Setup(SMALL.replace({"s1": 1024}), preset("910B2")))
    assert "kt.bin has the wrong size" in page.text
    page.store.pin(page.store.setup)
    assert "wrong size" not in page.text
    assert "your files: q.bin" in page.text


def test_an_added_file_is_checked_and_replaces_its_tensors_other_file():
    assert list(with_files({"q.npy": b"", "v.bin": b""}, {"Q.BIN": FILES["q.bin"]}, SMALL)) == ["q.bin", "v.bin"]
    for name, cause in (("q.bin", "wrong size"), ("k.bin", "its transpose"), ("x.txt", "no tensor is read from x.txt")):
        with pytest.raises(InputError, match=cause):
            with_files({}, {name: b"12"}, SMALL)


def test_the_report_command_reads_a_folder_and_refuses_a_wrong_one(tmp_path, capsys):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    path = tmp_path / "report.html"
    command = ["report", "-o", str(path), "--inputs", str(tmp_path)]
    assert main(command) == 2
    assert "q.bin has the wrong size" in capsys.readouterr().err
    assert not path.exists()
    assert main([*command, *FLAGS]) == 0
    assert error_line(inputs=parse_tensors(FILES, SMALL)) in path.read_text(encoding="utf-8")


def test_a_series_says_what_its_axis_cannot_show():
    series = TileSeries("Error", "error", y_axis_type="log")
    series.show(np.array([0, 0.25, np.inf, np.nan]))
    assert series.source.data["said"] == ["0", "0.25", "infinity", "NaN"]
    scale = series.figure.y_range
    assert all(scale.start < dot < scale.end for dot in series.source.data["dot"])


def test_only_the_part_past_the_capacity_is_marked():
    chart, checked = BufferMap(), check(Attention(cube_s0=128, head_size=256))
    chart.show(checked)
    excess = checked.ub_bytes - checked.chip.capacity("UB")
    assert any(text.startswith("UB overflows") for text in chart.overflows.data["text"])
    assert chart.overflows.data["right"][-1] == pytest.approx(100 + 100 * excess / checked.chip.capacity("UB"), abs=0.2)
    chart.show(check(Attention()))
    assert not chart.overflows.data["text"]


def test_the_longest_block_is_marked_and_a_hang_has_none():
    chart, trace = Overview(), simulate(Attention(s0=512, causal_mask=True)).trace
    chart.show(trace)
    us = trace.launch.blocks.end - trace.launch.blocks.start
    assert chart.labels.data["text"] == [f"block {block}: {us[block]:.2f} µs" for block in range(4)]
    assert chart.longest.data["end"] == [trace.launch.blocks.end[us.argmax()]]
    chart.show(simulate(Attention(s1=6144, qk_preload=13)).trace)
    assert (chart.figure.title.text, chart.longest.data["end"]) == ("No block ends", [])
