"""Whatever Python a kernel holds, the program is the one that running every call gives."""

import itertools
import sys
from types import ModuleType

import pytest

from sim import InputError, check, load_kernel, record, simulate
from sim.frontends.python import recorder
from sim.kernels.registry import STARTING_POINTS
from tests.lang.test_recorder import plainly, streams

KERNEL = """
import collections, dataclasses, enum, functools, heapq, itertools, math, numbers, operator, random, types, typing
import numpy as np
from sim.lang import *
{module}

class Sizes(Constants):
    count: int = 3
    {constants}

class Marking(Kernel[Sizes]):
    {members}

    def declare(self):
        self.blocks, self.tile = range(self.cfg.count), self.buffer("UB", "tile", 8, 8)
        {declare}

    def vector(self, c):
        {opening}
        for t in range(70):
            {loop}
            self.mark(c, {given})
            {after}

    @stage("Mark")
    def mark(self, c, {parameters}):
        n = t
        {stage}
        c.adds(self.tile, self.tile, n)
"""
DEFAULTS = {"given": "t", "parameters": "t"}
COUNTER = "class Counter:\n def __init__(self): self.n = 0\n def step(self): self.n += 1; return self.n\n"
CLOSURE = "def counter():\n n = 0\n def step():\n  nonlocal n; n += 1; return n\n return step\n"

# What the note must name, and the kernel.
PLAIN = [
    ("self.n", {"declare": "self.n = 0", "stage": "self.n += 1; n = self.n // 100"}),
    ("self.n", {"declare": "self.n = [0]", "stage": "self.n[0] += 1; n = self.n[0] // 100"}),
    ("self.n", {"declare": "self.n = {'a': [0]}", "stage": "self.n['a'][0] += 1; n = self.n['a'][0] // 100"}),
    ("self.n", {"declare": "self.n = []", "stage": "mine = self.n; mine += [1]; n = len(mine) // 100"}),
    ("self.n", {"declare": "self.n = []", "stage": "self.n.insert(0, t); n = len(self.n) // 100"}),
    ("self.n", {"declare": "self.n = set()", "stage": "n = t in self.n; self.n.add(t)"}),
    ("self.n", {"declare": "self.n = collections.deque([0, 1, 2])", "stage": "self.n.rotate(); n = self.n[0]"}),
    ("self.n", {"declare": "self.n = collections.defaultdict(int)", "stage": "self.n[t]; n = len(self.n)"}),
    ("self.n", {"declare": "self.n = np.zeros(1)", "stage": "np.add(self.n, 1, out=self.n); n = self.n[0] // 100"}),
    ("self.n", {"declare": "self.n = types.SimpleNamespace(i=0)", "stage": "self.n.i += 1; n = self.n.i // 100"}),
    ("keeps", {"declare": "self.last = 0", "stage": "n = self.last; self.last = t"}),
    ("keeps", {"declare": "self.last = [0]", "stage": "n = self.last[0]; self.last[0] = t"}),
    ("self.push", {"declare": "self.n = []; self.push = self.n.append", "stage": "self.push(1); n = t"}),
    ("c.n", {"stage": "c.n = n = (c.n if t else 0) + 2"}),
    ("self.tile", {"loop": "self.tile = self.tile.moved(256 if t % 2 else -256)"}),
    ("N", {"module": "N = 0", "stage": "global N; N += 1; n = N // 100"}),
    ("SEEN", {"module": "SEEN = []", "stage": "n = len(SEEN); SEEN[:] = [1]"}),
    ("globals", {"module": "N = 0", "stage": "globals()['N'] += 1; n = N // 100"}),
    ("setattr", {"stage": "setattr(self, 'n', n := getattr(self, 'n', 0) + 1)"}),
    ("Marking.n", {"members": "n = 0", "stage": "Marking.n += 1; n = self.n // 100"}),
    ("seen", {"members": "seen = []", "stage": "self.seen.append(t); n = len(self.seen) // 100"}),
    ("seen", {"constants": "seen = []", "stage": "self.cfg.seen.append(t); n = len(self.cfg.seen) // 100"}),
    ("reused", {"parameters": "t, seen=[]", "stage": "seen.append(t); n = len(seen) // 100"}),
    ("step.n", {"module": "def step(): step.n += 1; return step.n\nstep.n = 0", "stage": "n = step() // 100"}),
    ("n changes", {"module": CLOSURE + "step = counter()", "stage": "n = step() // 100"}),
    ("n changes", {"module": CLOSURE, "opening": "f = counter()", "given": "f", "stage": "n = t() // 69"}),
    (".n", {"module": COUNTER, "declare": "self.it = Counter()", "stage": "n = self.it.step() // 100"}),
    (".n", {"module": COUNTER + " __slots__ = ('n',)\nIT = Counter()", "stage": "n = IT.step() // 100"}),
    (".n", {"module": COUNTER + " __call__ = step\nIT = Counter()", "stage": "n = IT() // 100"}),
    (".n", {"module": COUNTER + " now = property(step)\nIT = Counter()", "stage": "n = IT.now // 100"}),
    (".n", {"module": COUNTER, "opening": "it = Counter()", "loop": "it.step()", "given": "it", "stage": "n = t.n"}),
    ("self.n", {"members": "n = functools.cached_property(lambda _: [0])", "stage": "self.n[0] += 1; n = self.n[0]"}),
    ("cache", {"module": "box = functools.cache(lambda: [0])", "stage": "box()[0] += 1; n = box()[0] // 100"}),
    ("iterator", {"declare": "self.n = itertools.count()", "stage": "n = next(self.n) // 100"}),
    ("iterator", {"declare": "self.n = itertools.count().__next__", "stage": "n = self.n() // 100"}),
    ("iterator", {"module": "N = itertools.count()", "stage": "n = next(N) // 100"}),
    ("iterator", {"module": "N = {0: iter(range(999))}", "declare": "self.n = N[0]", "stage": "n = next(self.n)"}),
    ("iterator", {"module": "N = (i // 100 for i in range(999))", "given": "next(N)"}),
    ("iterator", {"opening": "it = itertools.cycle([0, 1, 2])", "given": "it", "stage": "n = next(t)"}),
    ("random", {"module": "R = random.Random(1)", "stage": "n = R.randrange(9)"}),
    ("random", {"module": "R = np.random.default_rng(1)", "stage": "n = R.integers(9)"}),
    ("random", {"module": "random.seed(1)", "stage": "n = random.randrange(9)"}),
    ("random", {"module": "np.random.seed(1)", "given": "np.random.randint(9)"}),
    ("random", {"module": "random.seed(1)", "stage": "from random import random as draw; n = draw()"}),
    # The loops change what a stage reads, and leave it as it was.
    ("self.late", {"declare": "self.late = False", "loop": "self.late = t == 68", "stage": "n = self.late"}),
    ("self.on", {"declare": "self.on = []", "loop": "self.on.extend([1] * (t == 68))", "after": "self.on.clear()",
                 "stage": "n = len(self.on)"}),
    ("ON", {"module": "ON = np.zeros(1, int)", "loop": "on = ON; on += t == 68", "after": "on -= t == 68",
            "stage": "n = ON[0]"}),
    ("self.late", {"declare": "self.late = 0", "stage": "n = getattr(self, 'la' + 'te')",
                   "loop": "try: self.late = t == 68; self.mark(c, t)\n            except Exception: pass"}),
    # What tells a symbol from a number.
    ("looks at", {"stage": "n = isinstance(t, int)"}),
    ("looks at", {"stage": "n = isinstance(c.block + 1, numbers.Integral)"}),
    ("looks at", {"stage": "n = hasattr(t, 'bit_length') + getattr(t, 'value', 5)"}),
    ("looks at", {"stage": "n = np.isscalar(t)"}),
    ("looks at", {"stage": "n = np.array([t]).dtype.kind == 'i'"}),
    ("looks at", {"stage": "match t:\n         case int(): n = 1"}),
    ("looks at", {"module": "f = functools.singledispatch(lambda x: 0); f.register(int, lambda x: 1)",
                  "stage": "n = f(t)"}),
    ("looks at", {"stage": "try: n = t.bit_length()\n        except AttributeError: n = -1"}),
    ("type", {"stage": "n = type(t) == int"}),
    ("type", {"given": "t, lambda x: type(x) == int", "parameters": "t, f", "stage": "n = f(t)"}),
    ("`is`", {"module": "FIVE = 5", "stage": "n = t is FIVE"}),
    ("`is`", {"given": "True if t else 1", "stage": "n = t is True"}),
    ("vector_function", {"stage": "c.apply(vector_function(9)(lambda x: x + t), [self.tile], [self.tile])"}),
    ("reused", {"stage": "n = np.minimum(t, 3)"}),
    ("reused", {"given": "[t]", "stage": "n = t[0]"}),
    ("reused", {"stage": "if t == 68: raise KeyError",
                "loop": "try: self.mark(c, t)\n            except KeyError: break"}),
    ("returns", {"stage": "if t == 68: return 1"}),
]  # fmt: skip

QUICK = [
    {"stage": "mine = []; mine.append(t); n = mine.pop()"},
    {"stage": "mine = {}; mine['a'] = t; n = sum(each for _, each in mine.items())"},
    {"declare": "self.table = [3, 1, 2]", "stage": "n = self.table[t % 3]"},
    {"declare": "self.table = np.arange(70) // 9", "given": "self.table[t]"},
    {"declare": "self.table = {0: 4, 1: 7}", "stage": "n = self.table[t & 1] + (t >> 1) + (t << 2) + (t % 2 ^ 1)"},
    {"module": "twice = functools.cache(lambda x: 2 * x)", "stage": "n = twice(t % 2) + twice(c.block)"},
    {"members": "side = functools.cached_property(lambda self: self.cfg.count)", "stage": "n = t * self.side"},
    {"module": COUNTER, "opening": "it = Counter()", "given": "it.step()"},
    {"module": COUNTER, "stage": "n = t + Counter().step()"},
    {"module": "Tile = dataclasses.make_dataclass('Tile', ['i'], frozen=True)", "given": "Tile(t % 2)",
     "stage": "n = t.i"},
    {"module": "class At(typing.NamedTuple):\n i: int\n def twice(self): return 2 * self.i", "given": "At(t)",
     "stage": "n = t.twice()"},
    {"module": "Mode = enum.Enum('Mode', 'A B')", "given": "Mode.A if t else Mode.B", "stage": "n = t is Mode.A"},
    {"given": "None if t % 9 == 5 else t", "stage": "n = -1 if t is None else t"},
    {"stage": "n = t + isinstance(self.tile, Matrix) + math.ceil(c.block / 2) + round(t % 2 * 1.2)"},
    {"stage": "getattr(c, 'muls')(self.tile, self.tile, 2)"},
    {"stage": "c.sync('V', 'MTE3', t % 2); c.set(Event('V', 'MTE2', t % 3), Flag(t % 2, 'done', 'V'))"},
    {"opening": "pending = collections.deque()", "loop": "pending.append(t)", "given": "pending.popleft()"},
    # Only the loops keep state, so no block and no vector core may be skipped.
    {"declare": "self.n = 0", "loop": "self.n += 1", "given": "self.n // 100"},
    {"module": "FLIP = [0]", "opening": "FLIP[0] ^= 1", "given": "FLIP[0]"},
    {"module": "todo = functools.cache(lambda: list(range(999)))", "given": "todo().pop()"},
]  # fmt: skip

_numbers = itertools.count()


def text_of(parts):
    names = ("module", "constants", "members", "declare", "opening", "loop", "after", "stage")
    return KERNEL.format_map(dict.fromkeys(names, "") | DEFAULTS | parts)


@pytest.fixture
def loaded(tmp_path):
    """Each time as a new module."""

    def load(parts):
        (path := tmp_path / "mine.py").write_text(f"{text_of(parts)}# {next(_numbers)}\n", encoding="utf-8")
        return load_kernel(path)

    return load


def named(case):
    return "; ".join(case.values())[-60:] if isinstance(case, dict) else ""


@pytest.mark.parametrize(("cause", "parts"), PLAIN, ids=named)
def test_what_cannot_be_reused_is_run_plainly_and_says_why(loaded, cause, parts):
    expected, config = streams(plainly(loaded(parts)())), loaded(parts)()
    for program in (record(config), record(config)):
        assert streams(program) == expected
        assert cause in program.notes[0]


@pytest.mark.parametrize("parts", QUICK, ids=named)
def test_ordinary_python_stays_quick(loaded, parts):
    expected, config = streams(plainly(loaded(parts)())), loaded(parts)()
    for program in (record(config), record(config)):
        assert (streams(program), program.notes) == (expected, ())


@pytest.mark.parametrize("start", STARTING_POINTS)
def test_a_starting_point_stays_quick(edited, start):
    assert record(edited(start)()).notes == ()


def test_state_runs_on_through_the_cores_and_the_blocks(loaded):
    program = record(loaded({"module": "N = 0", "stage": "global N; n = N; N += 1"})())
    numbers = [each.scalar for block in range(3) for core in (1, 2) for each in program.stream(block, core)]
    assert numbers == list(range(3 * 2 * 70))


def test_a_notebooks_state_is_put_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    parts = {"module": "SEEN, N = [], itertools.count()", "stage": "SEEN.append(t); n = next(N) + len(SEEN)"}
    exec(compile(text_of(parts), "<cell>", "exec"), vars(notebook))
    assert streams(record(notebook.Sizes())) == streams(record(notebook.Sizes()))
    assert (notebook.SEEN, next(notebook.N)) == ([], 0)


def test_state_that_cannot_be_put_back_is_refused(loaded):
    with pytest.raises(InputError, match=r"step would run on .* make it in declare"):
        record(loaded({"module": "step = itertools.count().__next__", "stage": "n = step()"})())


def test_the_reason_is_a_note_of_the_result_and_part_of_a_refusal(edited, monkeypatch):
    config = edited("minimal", "c.wait(self.free[slot])", "c.wait(self.free[slot * isinstance(t, int)])")()
    result = check(config)
    assert result.verdict == "ok"
    assert "the stage exp looks at what one of its numbers is (mine.py:" in result.to_dict()["notes"][0]
    monkeypatch.setattr(recorder, "MAX_PLAIN", 500)
    with pytest.raises(InputError, match=r"pass the limit of 500.*since the stage exp looks"):
        check(config)


def test_a_subclass_of_one_of_our_kernels_is_watched_too(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from sim.kernels.attention.attention import Attention, Kernel, LaunchTFA\n"
        "class Mine(Attention): pass\n"
        "SEEN = []\n"
        "class Counting(LaunchTFA, Kernel[Mine]):\n"
        "    def pass_on(self, *given): SEEN.append(1); super().pass_on(*given)\n"
    )
    assert "SEEN changes" in record(load_kernel(path)()).notes[0]


@pytest.mark.parametrize(
    "parts",
    [
        {"declare": "self.n = [0]", "stage": "self.n[0] += c.block == 7; c.barrier('V'); n = self.n[0]"},
        {"declare": "self.n = 0", "opening": "self.n += c.block == 7", "given": "self.n", "stage": "c.barrier('V')"},
    ],
)
def test_a_launch_that_keeps_state_is_not_sampled(loaded, monkeypatch, parts):
    monkeypatch.setattr("sim.steady.plan.LEAST_INSTRUCTIONS", 0)
    monkeypatch.setattr("sim.steady.plan.SAMPLE_INSTRUCTIONS", 1000)
    sized = {"members": "size = lambda self, block: 1"}
    result = simulate(loaded(parts | sized)(count=144))
    assert result.shortcut is None
    assert [next(e.scalar for e in result.proof.program.stream(b, 2) if e.dst) > 0 for b in (6, 143)] == [False, True]
    assert simulate(loaded(QUICK[0] | sized)(count=144)).shortcut
