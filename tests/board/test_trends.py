"""Effects that upstream reports, or that follow from the hardware, without a timing to fit."""

import pytest

from sim import Attention, simulate


def time_us(**constants):
    return simulate(Attention(**constants)).time_us


def test_the_causal_mask_saves_35_to_55_percent():
    assert 0.35 <= 1 - time_us(s0=16384, s1=16384, causal_mask=True) / time_us(s0=16384, s1=16384) <= 0.55


@pytest.mark.parametrize(("groups", "least", "most"), [(24, 1.5, 1.9), (1, 0.99, 1.01)])
def test_period_1_is_slow_only_when_many_groups_share_the_flag_server(groups, least, most):
    every_tile, every_fourth = (time_us(s0=128 * groups, s1=16384, cons_sync_period=period) for period in (1, 4))
    assert least <= every_tile / every_fourth <= most


def test_a_period_as_long_as_the_fifo_is_slower_than_half_of_it():
    whole, half = (time_us(s0=3072, s1=32768, tile_s1=512, cons_sync_period=period) for period in (8, 4))
    assert 1.02 <= whole / half <= 1.2


def test_large_tiles_on_every_group_run_at_the_shared_bandwidth():
    result = simulate(Attention(s0=3072, s1=32768, tile_s1=512))
    at_full_rate = sum(result.gm_bytes.values()) / result.chip.pool_rate / result.chip.mhz
    assert at_full_rate <= result.kernel_us <= 1.05 * at_full_rate


def test_global_traffic_on_a5_falls_from_mode_0_to_2_to_1():
    results = [simulate(Attention(tile_s1=128, qk_preload=2, fifo_mode=mode), "A5") for mode in (0, 2, 1)]
    all_global, p_global, direct = (sum(result.gm_bytes.values()) for result in results)
    assert all_global > p_global > direct


@pytest.mark.parametrize(("chip", "waves"), [("910B2", 1), ("910B3", 2)])
def test_3072_rows_take_one_wave_on_24_groups_and_two_on_20(chip, waves):
    groups = simulate(Attention(s0=3072, s1=4096), chip).trace.launch.blocks.group.tolist()
    assert max(map(groups.count, groups)) == waves
