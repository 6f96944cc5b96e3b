"""The program computes the right numbers, whatever its constants."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError, Matmul, check, load_chip, record, simulate, verify
from sim.kernels.matmul.constants import MODES, OUTPUT_TYPES
from sim.offers.numerics import Numerics
from sim.program.program import Template

RAGGED = Matmul(m=97, n=70, k=150, tile_m=32, tile_n=48, tile_k=64, process_k=32, cores=2, swizzle_count=2)
SMALL = Matmul(m=33, n=40, k=70, tile_m=32, tile_n=32, tile_k=32, cores=2)
A5 = "3510"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("epilogue", ["none", "add", "gelu"])
@pytest.mark.parametrize(("split_k", "swizzle_dir"), list(itertools.product((1, 3), (0, 1))))
def test_ragged_shapes_pass(mode, epilogue, split_k, swizzle_dir):
    config = RAGGED.replace({"mode": mode, "epilogue": epilogue, "split_k": split_k, "swizzle_dir": swizzle_dir})
    replayed = verify(config)
    assert (replayed.verdict, replayed.passed, replayed.experiment.share) == ("ok", True, 1)
    assert 0 < replayed.max_abs_error <= replayed.replay.tolerance < 0.02


def test_the_users_tensors_give_numpys_product():
    random = np.random.default_rng(0)
    x, y, v = (random.integers(-3, 4, shape) for shape in ((33, 70), (40, 70), (33, 40)))
    config = SMALL.replace({"epilogue": "add", "relu": True, "stride_x": 75, "offset_y": 3, "stride_o": 41})
    assert np.array_equal(verify(config, inputs={"x": x, "y": y, "v": v}).output, np.maximum(x @ y.T, 0) + v)
    with pytest.raises(InputError, match="the inputs have no v"):
        verify(config, inputs={"x": x, "y": y})


@pytest.mark.parametrize("out_dtype", OUTPUT_TYPES)
@pytest.mark.parametrize("path", [{}, {"quant_per_column": True}, {"epilogue": "gelu"}, {"split_k": 2}], ids=str)
def test_every_output_type_passes_from_fixpipe_and_from_the_vector_cores(out_dtype, path):
    assert verify(SMALL.replace({"out_dtype": out_dtype, "quant_scale": 1000, "quant_divisor": 7, **path}), A5).passed


@pytest.mark.parametrize(
    "changes",
    [
        {"mode": "ib-share", "out_dtype": "int8"},
        {"epilogue": "gelu", "shuffle_k": 1},
        {"epilogue": "add", "split_k": 2},
    ],
    ids=str,
)
def test_its_program_passes_without_its_rules(changes):
    ours = RAGGED.replace(changes)
    copy = record(ours)
    result = simulate(copy)
    assert (result.verdict, verify(copy).passed) == ("ok", True)
    assert result.trace.program.instruction_count == simulate(ours).trace.program.instruction_count


def test_output_errors_follow_the_type_and_the_arch():
    errors = {error.out_dtype: error for error in Numerics.of(Matmul(), load_chip(A5)).output_errors()}
    assert all(error.tolerance / 50 < error.max_abs_error <= error.tolerance for error in errors.values())
    by_error = sorted(["int8", "fp16", "fp8", "fp32", "bf16"], key=lambda name: errors[name].max_abs_error)
    assert by_error == ["fp32", "fp16", "bf16", "int8", "fp8"]
    on_a2 = Numerics.of(Matmul(quant_per_column=True), load_chip("910B2")).output_errors()
    assert [error.quant_mode for error in on_a2] == ["F322F16", "F322BF16", "NoQuant", "VQF322B8_PRE", "VQF322B8_PRE"]


@pytest.mark.thorough
def test_a_large_problem_replays_a_spread_of_tiles():
    replayed = verify(Matmul(m=4000, n=4000, k=2048, epilogue="add"))
    assert replayed.passed
    assert 0 < replayed.experiment.share < 0.5
    assert len(np.unique(replayed.experiment.rows // 1000)) == 4


@pytest.mark.parametrize(
    "dropped",
    [("wait", ("MTE1", "MTE2")), ("wait", ("M", "MTE1")), ("wait", ("FIX", "M")), ("xwait", ("", ""))],
    ids=["L1", "L0", "L0C", "workspace"],
)
def test_the_replay_catches_a_missing_wait(dropped):
    program = record(RAGGED.replace({"epilogue": "add"}))

    def without_the_wait(template):
        kept = [not template.on_cube or (i.op, i.event) != dropped for i in template.instructions]
        lines = (tuple(itertools.compress(each, kept)) for each in template[2:])
        return Template(*template[:2], *lines)

    assert verify(program).passed
    assert not verify(dataclasses.replace(program, templates=list(map(without_the_wait, program.templates)))).passed


CONSTANTS = st.fixed_dictionaries(
    {
        **dict.fromkeys(("m", "n", "k"), st.integers(1, 100)),
        **dict.fromkeys(("tile_m", "tile_n", "tile_k"), st.sampled_from([16, 32, 48, 64])),
        "mode": st.sampled_from(MODES),
        "epilogue": st.sampled_from(["none", "add", "gelu"]),
        "cores": st.integers(1, 4),
    },
    optional={
        **dict.fromkeys(("process_m", "process_n", "process_k"), st.sampled_from([16, 32])),
        **dict.fromkeys(("step_ka", "step_kb", "split_k", "swizzle_count"), st.integers(1, 4)),
        **dict.fromkeys(("depth_a1", "depth_b1", "workspace_buffers"), st.integers(1, 12)),
        **dict.fromkeys(("swizzle_dir", "shuffle_k", "p_tiles"), st.integers(0, 1)),
        **dict.fromkeys(("l0_ping_pong", "workspace_reuse", "relu", "quant_per_column"), st.booleans()),
        **dict.fromkeys(("single_core_m", "single_core_n"), st.integers(20, 100)),
        **dict.fromkeys(("stride_x", "stride_y", "stride_v", "stride_o"), st.integers(100, 200)),
        **dict.fromkeys(("offset_x", "offset_y", "offset_v", "offset_o"), st.integers(0, 9)),
        "unit_flag": st.sampled_from(["on", "off"]),
        "shared_operand": st.sampled_from(["a", "b"]),
        "out_dtype": st.sampled_from(["fp32", "int8", "uint8"]),
        "ub_max_bits": st.integers(1, 100_000),
    },
)


@settings(max_examples=25)
@given(CONSTANTS)
def test_any_constants_once_fixed_finish_and_pass(constants):
    config = Matmul(**constants)
    config = config.replace(check(config).fix or {})
    timed = simulate(config)
    assert timed.verdict == "ok"
    assert timed.time_us > 0
    assert verify(config).passed


@pytest.mark.parametrize(("out_dtype", "scale"), [("fp32", 1), ("int8", 16)])
def test_all_of_a_given_output_is_compared(out_dtype, scale):
    random = np.random.default_rng(0)
    x, y = ((0.2 * random.standard_normal((rows, 32))).astype(np.float16) for rows in (600, 520))
    board = x.astype(np.float64) @ y.astype(np.float64).T
    board[550, 7] += 2
    result = verify(Matmul(m=600, n=520, k=32, out_dtype=out_dtype), inputs={"x": x, "y": y, "o_out": board * scale})
    assert result.given_errors == {"o_out": pytest.approx(2)}
    assert (result.given["o_out"].row, result.given["o_out"].column) == (550, 7)
    assert result.differences["o_out"] == pytest.approx(2, abs=result.replay.tolerance)  # all of it is replayed too
