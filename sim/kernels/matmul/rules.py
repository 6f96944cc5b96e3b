"""What cannot be built, what is worth a warning, and how large a problem can be simulated."""

from collections.abc import Iterator

from sim.checker.findings import OK, REJECTED, Finding
from sim.chips import Chip
from sim.kernels.matmul.constants import BASIC_BLOCK, MDL, OUTPUT_TYPES, Matmul
from sim.kernels.matmul.matmul import FusedMatmul
from sim.kernels.matmul.plan import pieces
from sim.numerics.quant import supports
from sim.program.instructions import ON_CHIP, STRIP
from sim.program.memory_map import itemise, placed_bytes
from sim.support.errors import InputError

MAX_TASKS, MAX_VECTOR_LOADS_A_CORE = 2**18, 2**16
MAX_MMADS, MAX_MMADS_A_CORE, MAX_MMADS_A_PANEL = 2**23, 2**18, 2**9
MAX_L1_LOAD_STRIDE = 65535  # elements; pto-isa's tload_common.hpp at 3186c381 asserts it

Broken = Iterator[tuple[str, str]]  # a rule's name, and the message


def rejections(kernel: FusedMatmul) -> Iterator[Finding]:
    for rules in (_launch, _tiles, _panels, _memory):
        yield from (Finding(rule, REJECTED, message) for rule, message in rules(kernel))


def warnings(kernel: FusedMatmul) -> Iterator[Finding]:
    config = kernel.cfg
    if (kernel.plan.m, kernel.plan.n, kernel.plan.k) != (config.m, config.n, config.k):
        extra = kernel.plan.m * kernel.plan.n * kernel.plan.k / (config.m * config.n * config.k) - 1
        message = (
            f"basic-block has no tails, so the caller must pad {config.m} × {config.n} × {config.k} with zeros to "
            f"{kernel.plan.m} × {kernel.plan.n} × {kernel.plan.k}. "
            f"The time includes that {extra:.1%} more work, not the copying."
        )
        yield Finding("no-tails", OK, message)
    if config.mode != MDL and (config.step_ka or config.step_kb):
        yield Finding("unused-steps", OK, f"stepKa and stepKb shape mdl's panels, and do nothing in {config.mode}.")
    for name in "xy":
        if (stride := kernel.declared.tensors[name].pitch) > MAX_L1_LOAD_STRIDE:
            message = (
                f"The rows of {name} are {stride:,} elements apart, and pto-isa asserts at most "
                f"{MAX_L1_LOAD_STRIDE:,} for a row-major load into L1. The time assumes that one load takes them."
            )
            yield Finding("long-stride", OK, message)


def offered_outputs(chip: Chip) -> list[str]:
    return [name for name, output in OUTPUT_TYPES.items() if supports(chip.fixpipe_arch, output.quant)]


def dense_strides(config: Matmul) -> dict[str, int]:
    """The strides that are shorter than a row, and the length of that row."""
    rows = {"stride_x": config.k, "stride_y": config.k, "stride_v": config.n, "stride_o": config.n}
    return {name: length for name, length in rows.items() if 0 < getattr(config, name) < length}


def _spell(config: Matmul, name: str) -> str:
    return config.spell({name: getattr(config, name)})


def _launch(kernel: FusedMatmul) -> Broken:
    config, chip = kernel.cfg, kernel.chip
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
    for name, length in dense_strides(config).items():
        yield "short-stride", f"{_spell(config, name)} is less than a row of {length} elements."


def _tiles(kernel: FusedMatmul) -> Broken:
    config = kernel.cfg
    for axis in "mnk":
        tile, process = f"tile_{axis}", f"process_{axis}"
        for name in (tile, process):
            if getattr(config, name) % STRIP:
                yield "fractal", f"{_spell(config, name)} must be a multiple of {STRIP}, the cube's fractal."
        if getattr(config, process) > getattr(config, tile):
            yield "base-past-tile", f"{_spell(config, process)} is larger than its L1 tile, {_spell(config, tile)}."
    if config.mode == BASIC_BLOCK:
        bases = {"m": config.base_m, "n": config.base_n}
        for name in ("tile_m", "tile_n", "single_core_m", "single_core_n"):
            if getattr(config, name) % (base := bases[name[-1]]):
                yield "no-tails", f"basic-block has no tails, so {_spell(config, name)} must be a multiple of {base}."


def _panels(kernel: FusedMatmul) -> Broken:
    config = kernel.cfg
    for feed, name in ((kernel.plan.a, "depth_a1"), (kernel.plan.b, "depth_b1")):
        if 0 < getattr(config, name) < feed.blocks_a_slot and feed.name != kernel.plan.shared:
            yield (
                "shallow-l1",
                f"{_spell(config, name)} is less than the {feed.blocks_a_slot} base blocks of a panel of {feed.name}.",
            )
    if kernel.plan.long_panel % kernel.plan.step:
        yield (
            "uneven-panels",
            f"A's panels take {kernel.plan.a.panel} of K and B's take {kernel.plan.b.panel}: "
            "stepKa and stepKb must make one a multiple of the other.",
        )


def _memory(kernel: FusedMatmul) -> Broken:
    config, chip, regions = kernel.cfg, kernel.chip, kernel.declared.regions.values()
    for space in ON_CHIP:
        needed, room = placed_bytes(regions, space), chip.capacity(space)
        if needed > room:
            why = (
                f" ib-share keeps all of K for {kernel.plan.shared} there."
                if space == "L1" and kernel.plan.shared
                else ""
            )
            sizes = f"{space} needs {needed:,} bytes and has {room:,}: {itemise(regions, space)}."
            yield f"{space.lower()}-overflow", sizes + why
    if config.mode != MDL and (needed := 2 * (config.tile_m + config.tile_n) * config.tile_k) > chip.l1_bytes:
        yield (
            "l1-tile",
            f"One L1 tile of ({config.tile_m} + {config.tile_n}) × {config.tile_k} needs {needed:,} bytes, "
            f"and L1 has {chip.l1_bytes:,}.",
        )
    if config.ub_max_bits and (needed := placed_bytes(regions, "UB")) > config.ub_max_bits // 8:
        yield (
            "ub-budget",
            f"A pass of one row needs {needed:,} bytes of UB, and ubMaxBitSize = {config.ub_max_bits} bits allows "
            f"{config.ub_max_bits // 8:,}: {itemise(regions, 'UB')}.",
        )


def check_size(kernel: FusedMatmul) -> None:
    """Arithmetic only, so that a refusal comes at once."""
    config = kernel.cfg
    rows, cols = min(config.tile_m, kernel.plan.m), min(config.tile_n, kernel.plan.n)
    across = pieces(rows, config.base_m) * pieces(cols, config.base_n)
    a_panel = across * pieces(min(kernel.plan.step, kernel.plan.last_slice_k), config.base_k)
    a_core = kernel.plan.most_tasks * pieces(kernel.plan.last_slice_k, kernel.plan.step) * a_panel
    _refuse_past(kernel.plan.most_tasks * kernel.plan.cores, MAX_TASKS, "tasks")
    _refuse_past(a_panel, MAX_MMADS_A_PANEL, "base blocks in one L1 tile")
    _refuse_past(a_core, MAX_MMADS_A_CORE, "base blocks on one core")
    _refuse_past(a_core * kernel.plan.cores, MAX_MMADS, "base blocks")
    if kernel.plan.reduces or kernel.plan.hands_over:
        loads = kernel.plan.most_tasks * pieces(rows, 2 * kernel.plan.pass_rows)
        _refuse_past(loads, MAX_VECTOR_LOADS_A_CORE, "loads on one vector core")


def _refuse_past(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are past the size limit of {limit:,}")
