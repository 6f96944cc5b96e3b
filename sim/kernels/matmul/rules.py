"""What cannot be built, and what is worth a warning."""

from collections.abc import Iterator

from sim.checker.findings import OK, REJECTED, Finding
from sim.kernels.matmul.config import BASIC_BLOCK, MDL
from sim.kernels.matmul.layout import Layout
from sim.kernels.matmul.output_types import offered_outputs
from sim.kernels.placement import unsplit_chip
from sim.program.instructions import ON_CHIP, STRIP
from sim.program.memory_map import itemise, placed_bytes

Broken = Iterator[tuple[str, str]]  # a rule's name, and the message


def rejections(layout: Layout) -> Iterator[Finding]:
    yield from unsplit_chip(layout.chip)
    for rules in (_launch, _tiles, _panels, _memory):
        yield from (Finding(rule, REJECTED, message) for rule, message in rules(layout))


def warnings(layout: Layout) -> Iterator[Finding]:
    config = layout.config
    if (layout.m, layout.n, layout.k) != (config.m, config.n, config.k):
        extra = layout.m * layout.n * layout.k / (config.m * config.n * config.k) - 1
        message = (
            f"basic-block has no tails, so the caller must pad {config.m} × {config.n} × {config.k} with zeros to "
            f"{layout.m} × {layout.n} × {layout.k}. The time includes that {extra:.1%} more work, not the copying."
        )
        yield Finding("no-tails", OK, message)
    if config.mode != MDL and (config.step_ka or config.step_kb):
        yield Finding("unused-steps", OK, f"stepKa and stepKb shape mdl's panels, and do nothing in {config.mode}.")


def dense_strides(layout: Layout) -> dict[str, int]:
    """The strides that are shorter than a row, and the length of that row."""
    config = layout.config
    rows = {"stride_x": config.k, "stride_y": config.k, "stride_v": config.n, "stride_o": config.n}
    return {name: length for name, length in rows.items() if 0 < getattr(config, name) < length}


def _spell(layout: Layout, name: str) -> str:
    return layout.config.spell({name: getattr(layout.config, name)})


def _launch(layout: Layout) -> Broken:
    config, chip = layout.config, layout.chip
    if config.cores > chip.cube_cores:
        yield "too-many-cores", f"cores = {config.cores}, and {chip.name} has {chip.cube_cores} core groups."
    if config.out_dtype not in (offered := offered_outputs(chip)):
        yield (
            "output-type",
            f"Fixpipe on arch {chip.arch} has no {config.output.quant} for {config.out_dtype}; "
            f"it writes {', '.join(offered)}.",
        )
    if config.split_k > config.k:
        yield "empty-slice", f"splitKSlices = {config.split_k} leaves slices of K = {config.k} empty."
    for name, length in dense_strides(layout).items():
        yield "short-stride", f"{_spell(layout, name)} is less than a row of {length} elements."


def _tiles(layout: Layout) -> Broken:
    config = layout.config
    for axis in "mnk":
        tile, process = f"tile_{axis}", f"process_{axis}"
        for name in (tile, process):
            if getattr(config, name) % STRIP:
                yield "fractal", f"{_spell(layout, name)} must be a multiple of {STRIP}, the cube's fractal."
        if getattr(config, process) > getattr(config, tile):
            yield "base-past-tile", f"{_spell(layout, process)} is larger than its L1 tile, {_spell(layout, tile)}."
    if config.mode == BASIC_BLOCK:
        bases = {"m": config.base_m, "n": config.base_n}
        for name in ("tile_m", "tile_n", "single_core_m", "single_core_n"):
            if getattr(config, name) % (base := bases[name[-1]]):
                yield "no-tails", f"basic-block has no tails, so {_spell(layout, name)} must be a multiple of {base}."


def _panels(layout: Layout) -> Broken:
    config = layout.config
    for feed, name in ((layout.a, "depth_a1"), (layout.b, "depth_b1")):
        if 0 < getattr(config, name) < feed.blocks_a_slot and feed.name != layout.shared:
            yield (
                "shallow-l1",
                f"{_spell(layout, name)} is less than the {feed.blocks_a_slot} base blocks of a panel of {feed.name}.",
            )
    if layout.long_panel % layout.short_panel:
        yield (
            "uneven-panels",
            f"A's panels take {layout.a.panel} of K and B's take {layout.b.panel}: "
            "stepKa and stepKb must make one a multiple of the other.",
        )


def _memory(layout: Layout) -> Broken:
    config, chip, regions = layout.config, layout.chip, layout.on_chip
    for space in ON_CHIP:
        needed, room = placed_bytes(regions, space), chip.capacity(space)
        if needed > room:
            why = f" ib-share keeps all of K for {layout.shared} there." if space == "L1" and layout.shared else ""
            sizes = f"{space} needs {needed:,} bytes and has {room:,}: {itemise(regions, space)}."
            yield f"{space.lower()}-overflow", sizes + why
    if config.mode != MDL and (needed := 2 * (config.tile_m + config.tile_n) * config.tile_k) > chip.l1_bytes:
        yield (
            "l1-tile",
            f"One L1 tile of ({config.tile_m} + {config.tile_n}) × {config.tile_k} needs {needed:,} bytes, "
            f"and L1 has {chip.l1_bytes:,}.",
        )
    if config.ub_max_bits and (needed := placed_bytes(regions, "UB")) > layout.ub_budget:
        yield (
            "ub-budget",
            f"A pass of one row needs {needed:,} bytes of UB, and ubMaxBitSize = {config.ub_max_bits} bits allows "
            f"{layout.ub_budget:,}: {itemise(regions, 'UB')}.",
        )
