"""A replay's inputs can take gigabytes, so it holds no more of them than it needs."""

import gc
import weakref

import psutil

from sim import check, load_kernel
from sim.answers import replay
from sim.interpreter.tensors import Tensor
from sim.kernels.loading import starting_text
from sim.program.program import GlobalTensor


def test_a_check_frees_each_patterns_inputs_before_it_makes_the_next(monkeypatch, request, tmp_path):
    inputs, alive, run = [], [], replay.replay

    def noting(trial, *arguments):
        alive.append(sum(each() is not None for each in inputs))
        inputs.extend(map(weakref.ref, [*trial.inputs.values(), *trial.nudged.inputs.values()]))
        return run(trial, *arguments)

    monkeypatch.setattr(replay, "replay", noting)
    gc.disable()  # a command collects too rarely to free them in time
    request.addfinalizer(gc.enable)
    (copy := tmp_path / "mine.py").write_bytes(starting_text("decode"))
    assert check(load_kernel(copy)(s1=256)).verdict == "ok"
    assert alive == [0] * 4


def test_scattered_rows_take_only_their_own_memory():
    tensor = Tensor("k", GlobalTensor(rows=2**17, cols=1024, pitch=1024, dtype="float16", role="input"), lambda _: 1)
    before = psutil.Process().memory_info().rss
    for top in range(0, tensor.form.rows, 1024):
        assert tensor.rows(top, top + 1).all()
    assert psutil.Process().memory_info().rss - before < tensor.form.nbytes / 4
