import numpy as np
import pytest

from sim import Attention, Matmul, simulate
from sim.analysis.accesses import stays
from sim.analysis.lives import lives
from sim.program.instructions import LANES

CASES = [
    (Attention(s1=4096), "910B2"),
    (Attention(s0=512, causal_mask=True), "910B2"),
    (Attention(s1=512, tile_s1=128, qk_preload=2, fifo_mode=1), "3510"),
    (Matmul(epilogue="gelu"), "910B2"),
    (Matmul(m=200, n=300, k=256, split_k=2), "910B2"),
]


def of_region(trace, name):
    found = lives(trace)
    return found.where(found.region == [region.name for region in trace.program.regions].index(name))


@pytest.mark.parametrize(("config", "chip"), CASES)
def test_every_use_of_a_slot_lies_within_one_of_its_lives(config, chip):
    trace = simulate(config, chip).trace
    found, work, checked = lives(trace), trace.work, 0
    regions = {(r.space, r.name): (n, r) for n, r in enumerate(trace.program.regions) if n in found.region}
    for row, lane, begin, end in zip(work.row, work.lane, work.begin, work.end, strict=True):
        for operand in trace.instruction(row).operands:
            if (operand.space, operand.buffer) in regions and (operand.space, LANES[lane][0]) != ("UB", 2):
                number, region = regions[operand.space, operand.buffer]
                same = (found.region == number) & (found.slot == region.slot_at(operand.address))
                assert (same & (found.begin <= begin) & (end <= found.end)).any()
                checked += 1
    assert checked > len(found) > 5


def test_a_ring_slot_lives_as_long_as_its_tile_stays():
    trace = simulate(Attention(s1=4096)).trace
    for ring in trace.program.rings.values():
        found, held = of_region(trace, ring.region.name), stays(trace, ring)
        found = found.where(np.argsort(found.tile))
        assert found.slot.tolist() == [tile % 8 for tile in range(16)]
        assert (found.begin.tolist(), found.end.tolist()) == (held.begin.tolist(), held.end.tolist())


def test_q_is_loaded_once_and_the_keys_alternate():
    trace = simulate(Attention()).trace
    assert len(of_region(trace, "Q")) == 1
    keys = of_region(trace, "K")
    assert keys.slot[np.argsort(keys.begin)].tolist() == [0, 1] * 4


def test_what_a_hang_leaves_unread_lives_until_the_freeze():
    trace = simulate(Attention(s1=6144, qk_preload=13)).trace
    scores = of_region(trace, "qk_ring")
    assert scores.end[scores.tile == 15] == trace.window[1] > scores.end[scores.tile == 0]
