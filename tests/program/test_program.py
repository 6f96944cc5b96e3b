"""A program stands alone."""

import pickle

import numpy as np
import pytest

from sim import Attention, InputError, Layer, Matmul, check, record, simulate, verify
from sim.program.builder import Builder, Flat, Issued
from sim.program.instructions import Operand
from sim.program.spelling import listing
from tests.checker.programs import program_of
from tests.instructions import load


@pytest.mark.parametrize(
    "config", [Attention(s0=512, s1=512, causal_mask=True), Layer(heads=2, s0=256), Matmul(split_k=2)], ids=str
)
def test_a_program_is_plain_data_with_its_kernels_answers(config):
    program = pickle.loads(pickle.dumps(record(config)))
    assert (check(program).verdict, simulate(program).time_us) == ("ok", simulate(config).time_us)
    assert verify(program).passed


def test_a_program_is_judged_without_its_kernels_rules():
    config = Attention(s1=1152)
    assert [finding.rule for finding in check(config).findings] == ["tail-dropped"]
    assert [finding.rule for finding in check(record(config)).findings] == ["replay-failed"]


def test_what_does_not_compile_has_no_program():
    with pytest.raises(InputError, match="must divide"):
        record(Attention(s0=100))


def test_an_instruction_knows_its_line_and_its_callers():
    sites = {site for instruction, site in record(Attention()).lines() if instruction.op == "exp"}
    assert len(sites) == 3
    assert {tuple(frame.function for frame in site) for site in sites} == {("online_softmax", "p")}
    assert {str(site[0]).partition(":")[0] for site in sites} == {"softmax.py"}


def test_a_flat_stream_that_differs_only_in_global_addresses_takes_one_template():
    tile = Operand("UB", 0, 1, 8, "float32", 8)
    line, offsets, builder = Issued(load(tile, tile._replace(space="x")), (), False), 32 * np.arange(99), Builder("q")
    starts = np.arange(0, 99, 3)
    builder.flat(Flat([line], 0 * offsets, offsets, starts, ["A"] * 33, np.stack([starts, 0 * starts], axis=1)))
    kept = ("chip", "flags", "rings", "regions", "tensors", "capacities", "groups", "unit_flag")
    program = builder.program([], np.array([[[0, 0], [0, 33], [0, 0]]]), **{k: getattr(program_of(), k) for k in kept})
    assert len(program.templates) == 1
    assert list(listing(program, 0))[2:-1] == [f"load UB@0:1x8 x@{offset}" for offset in offsets]
