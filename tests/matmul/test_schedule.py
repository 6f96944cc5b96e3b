import numpy as np
import pytest

from sim import Matmul, load_chip
from sim.lang.declaring import declared
from sim.offers.facts import Facts

CHIP = load_chip("910B2")


def tile_map(config, chip):
    return Facts.of(config, chip).tile_map()


def all_tasks(config):
    return [task for tasks in declared(config, CHIP).plan.tasks for task in tasks]


@pytest.mark.parametrize(("count", "busiest", "rows"), [(3, [1, 2, 5, 6], 288), (4, [12, 13, 14, 15], 256)])
def test_the_swizzle_loads_the_cores_as_in_the_catlass_guide(count, busiest, rows):
    config = Matmul(m=160, n=6144, k=2048, cores=20, swizzle_dir=1, swizzle_count=count)
    tasks = all_tasks(config)
    loads = np.bincount([task.core for task in tasks], [task.rows.size for task in tasks])
    assert (np.flatnonzero(loads == loads.max()).tolist(), loads.max()) == (busiest, rows)
    owners = tile_map(config, CHIP).owners
    assert all(owners[task.rows.start // 128, task.cols.start // 256] == task.core for task in tasks)


def test_odd_bands_run_backwards_and_the_last_is_narrow():
    config = Matmul(m=3 * 128, n=3 * 256, swizzle_count=2, cores=4, split_k=2)
    order = [[0, 2, 4], [1, 3, 5], [8, 7, 6]]
    assert tile_map(config, CHIP).order.tolist() == order
    assert tile_map(config.replace({"swizzle_dir": 1}), CHIP).order.T.tolist() == order
    assert np.array_equal(tile_map(config, CHIP).owners, np.array(order) % 4)


def test_single_core_shares_replace_the_swizzle_and_have_their_own_edges():
    config = Matmul(m=256, n=600, single_core_m=256, single_core_n=300)
    assert tile_map(config, CHIP).owners.tolist() == [[0, 0, 1, 1], [0, 0, 1, 1]]
    assert [task.cols.size for task in all_tasks(config)] == [256, 256, 44, 44] * 2


def test_the_last_slice_of_k_takes_the_remainder():
    assert [task.k for task in all_tasks(Matmul(m=1, n=1, k=101, split_k=3))] == [(0, 33), (33, 33), (66, 35)]
