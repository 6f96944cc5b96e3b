"""What we know of the layer kernel beyond its file."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sim.checker.findings import OK, WRONG, Finding, Overwrite
from sim.chips import Chip
from sim.kernels.layer import layer  # noqa: F401  (its kernel binds itself to the constants)
from sim.kernels.layer.direct import Direct
from sim.kernels.layer.fork import what_ifs
from sim.kernels.layer.forms import LayerForms
from sim.kernels.layer.heads import ITEM_OVERHEAD, Layer, blocks_of, work_lists
from sim.kernels.layer.splitting import idle_notes, split_keys
from sim.kernels.layer.tilings import DirectGrid, LayerGrid
from sim.lang.config import Changes, Config
from sim.lang.declaring import declaration
from sim.offers.facts import Facts
from sim.offers.numerics import Numerics
from sim.offers.rules import Rules
from sim.offers.search import Fusion, Remedy, Search, combinations, other_values
from sim.program.instructions import padded
from sim.support.errors import InputError

_OF_A_HEAD, _FEWEST_FUSED = ("s0", "s1", "head_size", "causal_mask"), 8
_SPARE_BYTES = 4096  # of each group's workspace
_TILING = ("cube_s0", "cube_s1", "tile_s1")
_FIX_VALUES = {
    "qk_preload": range(2, 15),
    "cv_fifo_size": (2, 4, 8, 12, 16),
    "cons_sync_period": (1, 2, 4, 8),
    "cube_s0": (16, 32, 64, 128),
    "cube_s1": (32, 64, 128),
    "tile_s1": (64, 128, 256, 512, 1024),
}


class LayerRules(Rules[Layer]):
    cover_the_numbers = True

    def hazards(self) -> list[Finding]:
        config, chip = self.cfg, self.chip
        of_the_fork = [] if Direct.is_for(chip) else [*_overwrites(config), *_stale_columns(config)]
        return [*of_the_fork, *_unread_keys(config), *_beyond_the_fork(config, chip), *_waves(config, chip)]

    def notes(self, verdict: str, fix: Changes | None) -> Iterator[str]:
        config = self.cfg
        if verdict == OK:
            yield from idle_notes(config, self.chip)
        ignored = _in_force(config, self.chip)
        if idle := {name: value for name, value in config.changes_from(Layer()).items() if name in ignored}:
            why = "a tile is CUBE_S1 keys, and no ring lies in global memory"
            yield f"On {self.chip.name}, {config.spell(idle)} changes nothing: {why}."
        if fix and fix.get("ragged") and not (config.pack_heads or fix.get("pack_heads")):
            sizes = {"s0": padded(config.s0, config.cube_s0), "s1": padded(config.s1, config.tile_s1)}
            grown = {name: size for name, size in sizes.items() if size != getattr(config, name)}
            hidden = config.causal_mask and config.mask_align == "top-left" and config.s0 <= config.s1
            is_exact = hidden or ("s1" not in grown and not (config.causal_mask and config.mask_align != "top-left"))
            yield (
                f"The fix is a what-if. For the fork as it is, pad to {config.spell(grown)}: that is "
                f"{sizes['s0'] * sizes['s1'] / (config.s0 * config.s1) - 1:.1%} more scores, and "
                f"{'exact' if is_exact else 'not exact, since rows would see other keys than they should'}."
            )
        if fix and {"head_size", "v_head_size"} & fix.keys():
            yield f"Padding a head with zeros is exact only with the old scale, 1/sqrt({config.head_size})."
        if fix and "heads" in fix:
            yield "The fix adds query heads, whose output is to be dropped. Check KV_HEADS first."


class LayerSearch(Search[Layer]):
    def grid(self) -> LayerGrid:
        return (DirectGrid if Direct.is_for(self.chip) else LayerGrid)(self.cfg, self.chip)

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        """A shape that the fork rejects gets `ragged`, which keeps the problem. Heads can only be padded."""
        config = self.cfg
        sizes = {"heads": padded(config.heads, config.kv_heads), "head_size": max(padded(config.head_size), 64)}
        sizes["v_head_size"] = config.v_head_size and max(padded(config.v_head_size), 64)
        grown: Changes = {name: size for name, size in sizes.items() if size != getattr(config, name)}
        if max(sizes["head_size"], sizes["v_head_size"]) > 256 or config.has_blind_rows:
            return
        shape = config.replace(grown)
        values = {name: each for name, each in _FIX_VALUES.items() if name not in _in_force(config, self.chip)}
        others, takes_any_shape = other_values(config, values), config.is_ragged or Direct.is_for(self.chip)
        packs = config.may_pack(config.cube_s0) and not config.pack_heads

        def variants(changes: Changes) -> Iterator[Changes]:
            for packing in ({}, {"pack_heads": True}) if packs else ({},):
                with suppress(InputError):
                    tiled = shape.replace(changes | packing)
                    is_whole = takes_any_shape or tiled.is_whole
                    yield grown | changes | packing | ({} if is_whole else {"ragged": True})

        for count in range(3):
            yield (each for changes in combinations(others, count) for each in variants(changes))
        # Then every tiling, with the pipeline as it is and with the fork's.
        of_tiles = {name: list(values[name]) for name in _TILING if name in values}
        tilings = list(combinations(of_tiles, len(of_tiles)))
        pipelines: list[Changes] = [{}, {name: getattr(Layer, name) for name in values if name not in _TILING}]
        fresh = (
            {name: new for name, new in (tiling | pipeline).items() if new != getattr(config, name)}
            for tiling in tilings
            for pipeline in pipelines
        )
        yield (each for changes in fresh for each in variants(changes))

    def neighbours(self) -> Iterator[Changes]:
        config, chip = self.cfg, self.chip
        for name in ("cube_s1" if Direct.is_for(chip) else "tile_s1", "cube_s0", "qk_preload"):
            yield from ({name: new} for new in (2 * getattr(config, name), getattr(config, name) // 2))
        if config.group_count(chip) != min(chip.cube_cores, config.item_count):
            yield {"groups": chip.cube_cores}
        if config.heads > config.kv_heads:
            yield {"pack_heads": not config.pack_heads}

    def for_idle_groups(self) -> Remedy | None:
        return split_keys(self.cfg, self.chip)

    @classmethod
    def fusion_of(cls, other: Config, chip: Chip) -> Fusion | None:
        """The fork on enough heads to give each group an item. It is for A2/A3 alone."""
        given = other.as_dict()
        if "heads" in given or not given.keys() >= {*_OF_A_HEAD, "qk_preload"} or chip.direct_paths:
            return None
        head = Layer(groups=chip.cube_cores).replace({name: given[name] for name in _OF_A_HEAD})
        heads = max(_FEWEST_FUSED, -(-chip.cube_cores // head.item_count))
        return Fusion(head.replace({"heads": heads, "kv_heads": heads, "ragged": not head.is_whole}), heads, "head")


class LayerFacts(Facts[Layer]):
    title = "Attention for a layer"
    caveat = "Models pto-kernels' multi-head fork at abe6ecbd, or on A5 our own design. Neither has a published timing."

    def workspace_bytes(self) -> int:
        return 0 if Direct.is_for(self.chip) else len(self.kernel.blocks) * (self.private_bytes + _SPARE_BYTES)

    def in_force(self) -> Changes:
        return _in_force(self.cfg, self.chip)

    def derived(self) -> dict[str, Any]:
        config, chip = self.cfg, self.chip
        groups = len(self.kernel.blocks)
        return {
            "items": config.item_count,
            "groups": groups,
            "waves": -(-groups // chip.cube_cores),
            "tiles in the longest item": config.replace(self.in_force()).most_tiles,
        }


class LayerNumerics(Numerics[Layer]):
    def yardstick(self) -> Changes | None:
        return {"dtype": "fp16"} if self.cfg.dtype != "fp16" else None


CONSTANTS, OFFERS = Layer, (LayerRules, LayerSearch, LayerFacts, LayerNumerics, LayerForms)


def _in_force(config: Layer, chip: Chip) -> Changes:
    """The direct paths hand over each matmul's result, through two slots."""
    return {"tile_s1": config.cube_s1, "cv_fifo_size": 2, "cons_sync_period": 1} if Direct.is_for(chip) else {}


def _overwrites(config: Layer) -> Iterator[Finding]:
    slots = config.cv_fifo_size
    if config.qk_preload == slots and config.most_tiles > slots + 1:
        clash = Overwrite("exp_max ring", 1, "P", slots + 1, "GU", 1)
        message = (
            f"QK_PRELOAD = {slots} is not below the {slots} slots of rescale factors in UB, which no flag protects. "
            f"In every item of {slots + 2} tiles or more, {clash}."
        )
        yield Finding("exp-max-overwritten", WRONG, message, 0, overwrite=clash)


def _stale_columns(config: Layer) -> Iterator[Finding]:
    if config.is_masked and config.tile_s1 > config.cube_s1:
        message = (
            "With the mask, P does not load the panels that QK skipped, and masks whatever UB held there: nothing yet, "
            "or another item's values. That is harmless unless they are NaN, infinite or far above 1e9."
        )
        yield Finding("stale-columns", OK, message, space="UB", explains="unwritten-read")


def _unread_keys(config: Layer) -> Iterator[Finding]:
    is_top_left = config.is_masked and config.mask_align == "top-left" and not config.lengths
    if is_top_left and config.s1 > padded(config.s0, config.tile_s1):
        message = (
            f"The mask is aligned top-left, so the keys from {config.s0} on are never used. Chunked prefill and "
            "decoding need mask_align = bottom-right."
        )
        yield Finding("keys-never-read", OK, message, unavoidable=True)


def _beyond_the_fork(config: Layer, chip: Chip) -> Iterator[Finding]:
    if changed := {name: new for name, new in what_ifs(config).items() if name not in _in_force(config, chip)}:
        message = f"No public source builds this: {config.spell(changed)} is our own design, beyond the fork."
        yield Finding("what-if", OK, message, unavoidable=True)
    if chip.direct_paths:
        message = f"No public source builds this: the fork is for A2/A3, and the variant for {chip.name} is our own."
        yield Finding("what-if-chip", OK, message, unavoidable=True)


def _loads(config: Layer, groups: int) -> list[int]:
    blocks = blocks_of(config)
    return [sum(blocks[b][block].tiles + ITEM_OVERHEAD for b, _, block in each) for each in work_lists(config, groups)]


def _waves(config: Layer, chip: Chip) -> Iterator[Finding]:
    if len(declaration(config, chip).blocks) <= chip.cube_cores:
        return
    config = config.replace(_in_force(config, chip))
    lists, ends = _loads(config, config.group_count(chip)), [0] * chip.cube_cores
    for load in lists:
        heapq.heapreplace(ends, ends[0] + load)
    ratio = max(ends) / max(_loads(config, chip.cube_cores))
    message = (
        f"The launch starts {len(lists)} groups, and {chip.name} has {chip.cube_cores} cores, so "
        f"{len(lists) - chip.cube_cores} of them wait for others to end. By the work list, the busiest core has "
        f"{ratio:.2f} times the load that it has with groups = {chip.cube_cores}."
    )
    yield Finding("more-groups-than-cores", OK, message)
