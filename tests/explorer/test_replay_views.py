"""The inputs of a replay, from the page and the command line to the report, and the figures of the charts."""

import numpy as np
import pytest

from explorer.charts.buffer_map import BufferMap
from explorer.charts.numerics import TileSeries
from explorer.charts.overview import Overview
from explorer.cli import main
from explorer.inputs import Inputs
from explorer.links import Setup
from explorer.state import Store
from explorer.views.compare import CompareView
from explorer.views.numerics import NumericsView
from explorer.views.saved_report import page_report
from sim import Attention, InputError, Matmul, check, simulate, verify
from sim.chips import preset
from sim.formats.tensors import parse_tensors, with_files

SMALL = Attention(s0=32, cube_s0=32, s1=512, head_size=32, qk_preload=2)
FLAGS = ["--s0", "32", "--cube-s0", "32", "--s1", "512", "--head-size", "32", "--qk-preload", "2"]
FILES = {
    name: np.random.default_rng(seed).normal(size=size * 32).astype("<f2").tobytes()
    for seed, (name, size) in enumerate({"q.bin": 32, "kt.bin": 512, "v.bin": 512}.items())
}


def opened(kind):
    store = Store(Setup(SMALL, preset("910B2")))
    store.load()
    view = kind(store)
    view.open()
    return view


def error_line(**inputs):
    return f"largest error {verify(SMALL, **inputs).max_abs_error:.3g} "


def test_the_saved_report_replays_what_numerics_does():
    view = opened(NumericsView)
    view._seed.enter("5")
    view._inputs.value = "rising-max"
    report = page_report(view.store, "title")
    assert "pattern rising-max, seed 5" in report
    assert error_line(inputs="rising-max", seed=5) in report

    for name, data in FILES.items():
        view._receive({name: data})
    report = page_report(view.store, "title")
    assert "your files: q.bin, kt.bin, v.bin" in report
    assert error_line(inputs=parse_tensors(FILES, SMALL)) in report


def test_another_kernel_sets_the_files_aside():
    view = opened(NumericsView)
    view._receive(FILES)
    view.store.load(Matmul(m=128, n=256, k=256))
    assert (view._inputs.value, view.verification.passed) == ("normal", True)
    view.store.load(SMALL)
    assert view._inputs.value == "your files"


def test_a_replay_is_dropped_with_its_setup_even_in_a_closed_view():
    view = opened(NumericsView)
    view.close()
    view.store.change({"s1": 1024})
    assert view.verification is None
    view.open()
    assert view.verification.config.s1 == 1024


def test_compare_replays_the_chosen_inputs_and_drops_their_error():
    view = opened(CompareView)
    view.store.inputs = Inputs(files=FILES)
    view.store.pin(Setup(SMALL.replace({"s1": 1024}), preset("910B2")))
    assert "kt.bin has the wrong size" in view.errors.status.object
    view.store.pin(view.store.setup)
    assert view.errors.status.object == ""
    assert "your files: q.bin" in view._table.object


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
