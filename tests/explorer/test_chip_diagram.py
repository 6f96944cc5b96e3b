"""The chip diagram's figures and its film, against the run that they show."""

import itertools
import json
import re

import numpy as np
import pytest

from explorer.charts.film import Film
from explorer.markup.diagram import ROUTES, diagram, path_key, size_words
from sim import Attention, Layer, Matmul, simulate
from sim.analysis.paths import GLOBAL, legs, path_bytes
from sim.program.instructions import Instruction, Operand
from sim.program.operations import OPERATIONS
from tests.explorer.page import words

A5 = "950DT_9571"


def moved(trace):
    return {path_key(path): nbytes for path, nbytes in path_bytes(trace).items()}


def drawn(trace):
    return dict(re.findall(r'<g class="fa-path[^"]*" data-path="(.*?)">(.*?)</g>', diagram(trace)))


def whole(trace, **options):
    return Film(trace).cut((0, trace.window[1] - trace.window[0]), **options)


def rows_at(table, time):
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    return [row for row in rows if row["begin"] <= time < row["end"]]


def key_of(trace, name):
    program = trace.program
    return str(program.regions.index(program.rings[name].region if name in program.rings else program.region(name)))


def test_each_path_carries_the_bytes_that_the_problem_needs():
    result = simulate(Attention(s0=128, s1=1024))
    scores, keys, tile, paths = 128 * 1024, 1024 * 128, 128 * 128, moved(result.trace)
    assert paths["global memory to L1"] == 2 * (tile + 2 * keys + scores)
    assert paths["Fixpipe to global memory"] == paths["global memory to UB"] == 4 * (scores + 4 * tile)
    assert paths["UB to global memory"] == 2 * scores + 4 * tile
    assert sum(n for path, n in path_bytes(result.trace).items() if GLOBAL in path) == sum(result.gm_bytes.values())
    assert all(size_words(paths[key]) in words(label) for key, label in drawn(result.trace).items())


def test_the_direct_paths_are_drawn_where_they_are_used():
    through_memory, direct = (simulate(Attention(s1=1024, qk_preload=2, fifo_mode=mode), A5).trace for mode in (0, 1))
    assert set(drawn(direct)) - set(drawn(through_memory)) == {"Fixpipe to UB", "UB to L1"}
    assert moved(direct)["Fixpipe to UB"] == moved(through_memory)["Fixpipe to global memory"]
    assert moved(direct)["UB to L1"] == 2 * 128 * 1024
    assert "unused" in drawn(direct)["Fixpipe to global memory"]


def test_every_path_that_an_operation_can_take_has_an_arrow():
    taken = set()
    for (name, operation), on_cube in itertools.product(OPERATIONS.items(), (True, False)):
        pipe, *places = ((operation.on_cube if on_cube else operation.on_vector) or "S").split()
        for spaces in itertools.product(*(each.split("|") for each in places or ["UB", "UB"])) if pipe != "S" else ():
            dst, *sources = (Operand(space, 0, 16, 16, "float32", 16) for space in spaces)
            taken |= set(legs(Instruction(name, pipe, dst, tuple(sources)), on_cube))
    assert taken == set(ROUTES)


@pytest.mark.parametrize(
    ("config", "binding"),
    [
        (Attention(), ["V"]),
        (Matmul(), ["MTE2"]),
        (Attention(s0=4096, s1=4096), ["L2", "Flag", "V"]),
        (Attention(s1=256), []),
    ],
)
def test_what_binds_stands_out_with_the_figure_of_the_headline(config, binding):
    result = simulate(config)
    marked = [words(each) for each in re.findall(r'fa-binding">(.*?busy)</span>', diagram(result.trace))]
    limit = result.bottleneck.rpartition("imited by")[2]
    assert [each.split()[0] for each in marked] == binding
    assert sorted(each.split()[-2] for each in marked) == sorted(re.findall(r"\d+%", limit) if binding else [])
    assert ("no path binds" in diagram(result.trace)) == ("waiting" in result.bottleneck) == (not binding)


def test_a_busy_resource_that_does_not_bind_is_explained():
    idle, bound = (words(diagram(simulate(each).trace)) for each in (Layer(heads=48, s0=512, s1=512), Attention()))
    assert ("Though busier, L2 bandwidth delays no pipe much" in idle, "Though" in bound) == (True, False)


def test_a_hang_has_bytes_and_no_shares_and_its_tiles_stay():
    result = simulate(Attention(s1=6144, qk_preload=13))
    assert result.verdict == "deadlock"
    text, freeze = words(diagram(result.trace)), result.trace.window[1] - result.trace.window[0]
    assert ("%" in text, "up to the hang" in text) == (False, True)
    film = json.loads(json.dumps(whole(result.trace), allow_nan=False))
    assert any(rows_at(film["slots"][key_of(result.trace, name)], freeze + 1) for name in result.rings)


def test_the_film_follows_tiles_and_credits():
    result = simulate(Attention(s1=4096, cons_sync_period=2))
    trace, film = result.trace, whole(result.trace)
    times = np.linspace(0, trace.window[1] - trace.window[0], 100)
    assert max(len(rows_at(film["slots"][key_of(trace, "qk")], time)) for time in times) == result.rings["qk"]["peak"]
    counts = film["credits"][key_of(trace, "pv")]["count"]
    assert (counts[0], min(counts), counts[-1]) == (0, 0, 0)
    assert max(counts) >= 3
    assert max(film["slots"][key_of(trace, "K")]["tile"]) == 15
    (first,) = (film["lines"][row["line"]] for row in rows_at(film["work"], 0.1))
    assert (first["op"], first["into"], first["paths"]) == ("load", "Q", ["global memory to L1"])


@pytest.mark.parametrize(("ring", "slots"), [("qk", [0, 1, 2] * 3), ("pv", [*range(8), 0])])
def test_each_tile_is_in_the_slot_that_it_is_written_to(ring, slots):
    trace = simulate(Layer(heads=3, s1=1536, groups=1)).trace
    held = whole(trace)["slots"][key_of(trace, ring)]
    assert (held["tile"], held["slot"]) == ([*range(9)], slots)


def test_a_long_stretch_has_stills_that_are_exact():
    trace = simulate(Attention(s1=4096)).trace
    full, stills = whole(trace), whole(trace, also=[7.25], most=100)
    assert (full["stills"], 7.25 in stills["stills"]) == (None, True)
    assert len(stills["work"]["begin"]) < len(full["work"]["begin"])
    for time in (7.25, *stills["stills"][::25]):
        seen = [
            [row | {"line": film["lines"][row["line"]]} for row in rows_at(film["work"], time)]
            + [row for table in film["slots"].values() for row in rows_at(table, time)]
            for film in (full, stills)
        ]
        assert seen[0] == seen[1]
