"""Configurations that teach the kernel, each with the baseline that makes its point."""

from typing import NamedTuple

from sim import Attention

DEFAULT_KERNEL = Attention


class Example(NamedTuple):
    config: Attention
    baseline: Attention | None
    tab: str
    lesson: str


_LONG_ROW = Attention(s1=4096)
_NARROW_TILES = Attention(s1=2048, tile_s1=128)
EXAMPLES = {
    "No preload": Example(
        _NARROW_TILES.replace({"qk_preload": 1}),
        _NARROW_TILES,
        "Compare",
        "With the least preload the cube and the vector cores wait for each other's data.",
    ),
    "Starved FIFO": Example(
        _LONG_ROW.replace({"cv_fifo_size": 5, "cons_sync_period": 5}),
        _LONG_ROW,
        "Compare",
        "A short ring that is freed all at once leaves its producers waiting for credits.",
    ),
    "Deadlock": Example(
        Attention(s1=6144, qk_preload=13), None, "Timeline", "The preload runs further ahead than the rings can hold."
    ),
    "Causal imbalance": Example(
        Attention(s0=4096, s1=4096, causal_mask=True),
        None,
        "Blocks",
        "Later blocks see more keys, and the longest ones start last.",
    ),
}
