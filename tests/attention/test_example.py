"""The flash attention in C++ that `new` writes."""

import pytest

from sim import check, load_kernel, record, verify
from sim.kernels.registry import CPP_EXAMPLE

pytestmark = pytest.mark.usefixtures("compiler")

# More tiles than slots, so that credits matter.
SMALL = {"s0": 512, "s1": 512, "head_size": 64, "cube_s0": 64, "cube_s1": 32, "tile_s1": 64, "cv_fifo_size": 4}


@pytest.mark.parametrize("chip", ["910B2", "950PR_9589"])
@pytest.mark.parametrize(
    "constants",
    [{}, SMALL | {"causal_mask": True, "revision": "2026-03"}],
    ids=["the defaults", "causal"],
)
def test_it_has_no_finding_and_agrees_with_fp64(chip, constants):
    result = verify(load_kernel(CPP_EXAMPLE)(**constants), chip)
    assert (result.verdict, list(result.findings), result.passed) == ("ok", [], True)
    assert 0 < result.max_abs_error < 1e-3


def test_its_functions_are_the_stages_and_its_rings_the_fifos():
    rings = record(load_kernel(CPP_EXAMPLE)(), "910B2").rings
    assert {name: (ring.producer, ring.consumer) for name, ring in rings.items()} == {
        "qk_tile_fifo": ("qk", "softmax"),
        "p_tile_fifo": ("softmax", "pv"),
        "pv_tile_fifo": ("pv", "update"),
    }


def test_running_far_ahead_of_short_fifos_hangs():
    assert check(load_kernel(CPP_EXAMPLE)(**SMALL | {"cv_fifo_size": 2, "qk_preload": 6})).verdict == "deadlock"
