"""Each kind of waste is named where it is, at its line, and gains what really making the change does."""

import functools
from pathlib import Path

import pytest

from sim import Attention, Layer, Matmul, load_kernel, record, simulate
from sim.answers.waste import waste_of
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.kernels.loading import starting_text
from sim.kernels.registry import STARTING_POINTS

Minimal = load_kernel(STARTING_POINTS["minimal"])
EXAMPLE = Path(STARTING_POINTS["attention"]).with_name("example.cpp")
CAUSAL = {"heads": 4, "kv_heads": 4, "s0": 1024, "s1": 1024, "causal_mask": True, "groups": 3}


@functools.cache
def waste(config):
    return {each.kind: each for each in waste_of(simulate(config))}


def text_at(frame):
    return Path(frame.path).read_text(encoding="utf-8").splitlines()[frame.line - 1]


def test_explain_names_three_gains_on_a_causal_layer(command):
    outcome = command("explain --kernel layer --heads 32 --kv-heads 8 --s0 4096 --s1 4096 --causal-mask --json")
    (found,) = outcome.records
    *named, together = found["waste"]
    assert sorted(each["kind"] for each in named) == ["bandwidth", "draining", "masked"]
    assert [each["time_us"] for each in named] == sorted(each["time_us"] for each in named)
    for each in named:
        assert 0.01 < each["gain"] == pytest.approx(1 - each["time_us"] / found["time_us"])
        assert each["sites"][0].startswith("layer.py:")
    assert next(each["buffers"] for each in named if each["buffers"]) == ["qk_ring", "p_ring", "pv_ring"]
    assert together["kind"] == "together"
    assert together["gain"] > sum(each["gain"] for each in named)  # the vector unit and L2 bind together


def test_the_text_gives_the_gain_and_the_line(command):
    out = " ".join(command("explain --set slots=1 --kernel", STARTING_POINTS["minimal"]).out.split())
    assert "waste MTE2 waits for MTE3 to free a slot of tile. Add one more slot, for 16,384 bytes of UB." in out
    assert f"See {waste(Minimal(slots=1))['slot'].sites[0]}." in out


def edited(name, folder, changes):
    text = starting_text(name).decode()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (path := folder / "edited.py").write_text(text, encoding="utf-8")
    return load_kernel(path)


def test_a_mask_that_selects_is_found(tmp_path):
    lines = [
        "bits = self.bits.part(scores.rows, scores.cols // 8)",
        "c.cmp(bits, mask, -1, mode='gt')",
        "self.drain(c)",
        "c.select(scores, bits, scores, MASKED)",
    ]
    changes = {
        "c.add(scores, scores, mask)": "; ".join(lines),
        'self.buffer("UB", "reduce scratch", 1, rows * n // 8)': (
            'self.bits = self.buffer("UB", "bits", self.slice_rows, cfg.tile_s1 // 8, "uint8")'
        ),
    }
    assert "384 of a tile's 512 keys" in waste(edited("layer", tmp_path, changes)(**CAUSAL))["masked"].message


def test_a_slot_that_the_events_leave_idle_needs_no_memory(tmp_path):
    found = waste(edited("minimal", tmp_path, {"range(cfg.slots))": "[0])"})(slots=2))["slot"]
    assert "give each slot an event of its own" in found.message
    assert found.time_us == pytest.approx(simulate(Minimal(slots=2)).time_us, rel=0.002)


def test_trimming_the_masked_tiles_gains_what_was_simulated(tmp_path):
    changes = {
        "self.cut(cfg.tile_s1, t, sight.s1 - sight.first_key)": "int(min(cfg.tile_s1, sight.keys - t * cfg.tile_s1))",
        "x[done : done + rows], last_seen, after": "x[:, x.cols - 128 :], last_seen - (x.cols - 128), after",
    }
    found, real = waste(Layer(**CAUSAL))["masked"], simulate(edited("layer", tmp_path, changes)(**CAUSAL))
    assert real.verdict == "ok"
    assert found.gain > 0.05
    assert found.time_us == pytest.approx(real.time_us, rel=0.005)
    assert "c.add(scores, scores, mask)" in text_at(found.frames[0])
    assert "384 of a tile's 512 keys" in found.message


def test_one_more_slot_gains_what_was_simulated():
    found = waste(Minimal(slots=1))["slot"]
    assert found.time_us == pytest.approx(simulate(Minimal(slots=2)).time_us, rel=0.002)
    assert found.buffers == ("tile",)
    assert "c.wait(self.free[slot])" in text_at(found.frames[0])


def test_one_more_slot_of_a_ring_gains_what_was_simulated():
    tight = Layer(s1=8192, qk_preload=2, cv_fifo_size=2, cons_sync_period=2)
    slots = [each for each in waste_of(simulate(tight)) if each.kind == "slot" and "_ring" in each.buffers[0]]
    assert slots
    assert simulate(tight.replace({"cv_fifo_size": 4})).time_us <= 1.01 * slots[0].time_us


def test_a_slot_that_does_not_fit_is_not_proposed():
    assert "slot" in waste(Minimal(slots=1, cols=1024))
    assert waste(Minimal(slots=1, cols=2048)) == {}


def test_draining_is_named_between_items_and_between_blocks():
    assert "between items" in waste(Layer(**CAUSAL))["draining"].message
    assert "between blocks" in waste(Attention(s0=8192, s1=1024))["draining"].message


def test_inputs_that_are_loaded_again_and_again_are_named():
    assert "times over" in waste(Matmul())["bandwidth"].message


@pytest.mark.parametrize(
    ("config", "absent"),
    [
        (Minimal(slots=4), {"masked", "draining", "bandwidth", "slot"}),
        (Matmul(), {"masked", "draining"}),
        (Attention(), {"masked", "draining"}),  # one block, and no mask
        (Layer(heads=24, s1=2048), {"masked", "draining"}),  # one item for each group
        (Layer(**CAUSAL, tile_s1=128), {"masked"}),  # the diagonal crosses all of its tile
    ],
)
def test_it_is_silent_where_there_is_no_such_waste(config, absent):
    assert not absent & waste(config).keys()


@pytest.mark.parametrize("changes", [{"s1": 6144, "qk_preload": 13}, {"qk_preload": 1}])
def test_without_a_time_there_is_no_waste(changes):
    result = simulate(Attention(**changes))
    assert result.time_us is None
    assert waste_of(result) == []


def test_a_bare_program_shows_the_same_waste():
    found = waste_of(simulate(record(Layer(**CAUSAL))))
    assert {each.kind: each.time_us for each in found} == {k: w.time_us for k, w in waste(Layer(**CAUSAL)).items()}


def test_a_listing_shows_waste_at_its_own_lines():
    lines = list(full_listing(record(Layer(**CAUSAL)), 0))
    found = {each.kind: each for each in waste_of(simulate(parse_listing("\n".join(lines))))}
    assert lines[found["masked"].frames[0].line - 1].split()[0] == "add"
    assert "xwait" in lines[found["draining"].frames[0].line - 1]


@pytest.mark.thorough
def test_a_sampled_launch_gains_about_what_the_whole_does():
    config = Layer(heads=32, kv_heads=8, s0=12800, s1=12800, causal_mask=True)
    sampled, whole = simulate(config), simulate(config, exact=True)
    assert sampled.trace.launch.shortcut
    gains = [{each.kind: each.gain for each in waste_of(result)} for result in (sampled, whole)]
    assert gains[0] == pytest.approx(gains[1], abs=0.02)


def test_waste_in_cpp_stands_at_its_lines(compiler):
    found = waste(load_kernel(EXAMPLE)(s0=4096, s1=4096, tile_s1=512, causal_mask=True))
    assert "TADD(x, x, scratch)" in text_at(found["masked"].frames[0])
    assert {text_at(frame).strip().partition("(")[0] for frame in found["draining"].frames} == {
        "work.pv",
        "work.update",
    }
