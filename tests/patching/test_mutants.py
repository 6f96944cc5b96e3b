"""Our kernels, with needless barriers added and needed events deleted at random. The patch must undo the harm."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import sim
from sim.kernels.loading import starting_text, texts_of, with_texts
from sim.kernels.registry import CPP_EXAMPLE, STARTING_POINTS

pytestmark = pytest.mark.skipif(not shutil.which("patch"), reason="there is no patch")

ONLY_BARRIERS = [pytest.param(name, 0, marks=pytest.mark.thorough) for name in ("minimal", "attention")]
SEEDS = range(1)
KERNELS = {
    "minimal": {},
    "attention": {"s1": 2048},
    "layer": {"s0": 256, "causal_mask": True},
    "lite": {},
    "matmul": {"epilogue": "gelu", "m": 256, "n": 256, "k": 1024},
    "example": {},
}
HAND_OVER = re.compile(r"\s*(c\.(sync|hand_over)|HAND_OVER)\(")


def source_of(kernel):
    if kernel == "matmul":
        return next(iter(texts_of(with_texts(sim.Matmul(), {})).values())).decode()
    return starting_text(kernel).decode() if kernel in STARTING_POINTS else CPP_EXAMPLE.read_text(encoding="utf-8")


def mutants(lines, result, barrier, rng, deletions):
    """With barriers before statements that do work; and besides without some hand-overs that run."""
    program, name = result.proof.program, result.config.kernel
    issued = [(each, site[0].line) for each, site in program.lines() if Path(site[0].path).name == name]
    is_statement = re.compile(r"\s*(c\.\w+|T[A-Z_]+)\(.*\);?$").match
    work = sorted({line for each, line in issued if each.dst and is_statement(lines[line - 1])})
    events = sorted({line for _, line in issued if HAND_OVER.match(lines[line - 1])})
    lines = list(lines)
    for line in rng.sample(work, rng.randint(1, 3)):
        lines[line - 1] = re.match(r"\s*", lines[line - 1])[0] + barrier + "\n" + lines[line - 1]
    slowed = "".join(lines)
    for line in rng.sample(events, deletions):
        lines[line - 1] = re.sub(r"\S.*", ";" if ";" in barrier else "pass", lines[line - 1])
    return slowed, "".join(lines)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("kernel", "deletions"), [*ONLY_BARRIERS, *((name, 2) for name in KERNELS)])
def test_the_patch_applies_is_ok_and_recovers_the_time(request, tmp_path, monkeypatch, kernel, deletions, seed):
    is_cpp = kernel == "example"
    if is_cpp:
        request.getfixturevalue("compiler")
    monkeypatch.chdir(tmp_path)
    file, text = Path("mine.cpp" if is_cpp else "mine.py"), source_of(kernel)

    def loaded(text=None):
        if text:
            file.write_text(text, encoding="utf-8")
        return sim.load_kernel(file)().replace(KERNELS[kernel])

    clean = sim.simulate(loaded(text))
    barrier, lines = "pipe_barrier(PIPE_ALL);" if is_cpp else "c.barrier()", text.splitlines(keepends=True)
    rng = random.Random(f"{kernel} {deletions} {seed}")
    for _ in range(20):  # until the barriers cost time, and the events are missed
        slowed, harmed = mutants(lines, clean, barrier, rng, deletions)
        lost = (sim.simulate(loaded(slowed)).time_us or 0) - clean.time_us
        if lost > 0.01 * clean.time_us and sim.check(loaded(harmed)).verdict == ("wrong" if deletions else "ok"):
            break
    else:
        pytest.fail("no mutant is slower")

    patch = sim.sync(loaded()).patch
    assert patch.data, patch.by_hand
    subprocess.run(["patch", "-p1", "--fuzz=0"], input=patch.data, check=True, capture_output=True)
    mended = sim.simulate(loaded())
    assert (clean.verdict, mended.verdict) == ("ok", "ok")
    assert mended.time_us == pytest.approx(patch.time_us)
    assert mended.time_us - clean.time_us <= 0.1 * lost, patch.diff
