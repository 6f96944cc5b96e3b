"""What to do about a layer whose few items leave core groups idle: split their keys, as the decode kernel does."""

from collections.abc import Iterator

from sim.chips import Chip
from sim.kernels.layer.heads import Layer
from sim.offers.search import Remedy

_WAVES = 4  # with more items for each core than this, little is left to even out
_KEYS_TO_SPLIT = 2048  # with fewer, combining the splits would cost about what they save
_MOST_ROWS = 64  # of a head, in the decode kernel


def split_keys(config: Layer, chip: Chip) -> Remedy | None:
    """None if the decode kernel cannot state the problem, or there are items enough."""
    if config.lengths or config.item_count > _WAVES * chip.cube_cores:
        return None
    same = ("batch", "heads", "kv_heads", "s0", "s1", "head_size", "v_head_size", "dtype", "window")
    constants = {name: getattr(config, name) for name in same}
    if not config.is_masked:  # its rows all see the same keys, as further heads of one row would
        constants |= {"heads": config.heads * config.s0, "s0": 1}
    elif config.diagonal != config.s1 - config.s0:
        return None
    return Remedy("Split the keys, in the decode kernel", "decode", constants) if config.s0 <= _MOST_ROWS else None


def idle_notes(config: Layer, chip: Chip) -> Iterator[str]:
    """Where the decode kernel cannot show the gain."""
    idle = chip.cube_cores - config.item_count
    if 2 * idle < chip.cube_cores or split_keys(config, chip):
        return
    if (keys := max(block.keys for shape in config.shapes for block in config.blocks(*shape))) >= _KEYS_TO_SPLIT:
        yield (
            f"{idle} of the {chip.cube_cores} core groups get no item, and an item has up to {keys:,} keys. Split the "
            f"keys across groups and combine the parts, as the decode kernel does for up to {_MOST_ROWS} rows."
        )
