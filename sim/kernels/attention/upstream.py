"""A configuration as upstream spells it: a LaunchTFA<…> line, or a run.sh command."""

import shlex
from collections.abc import Iterator

from sim.chips import Chip
from sim.kernels.attention import rules
from sim.kernels.attention.attention import Attention
from sim.lang.declaring import declaration

TEMPLATE_ORDER = (
    "s0",
    "head_size",
    "s1",
    "cube_s0",
    "cube_s1",
    "tile_s1",
    "qk_preload",
    "cv_fifo_size",
    "intermediate_check",
    "causal_mask",
    "cons_sync_period",
)
CASE_ORDER = ("head_size", "s0", "s1", "cube_s0", "tile_s1")

# run.sh lets other names through, but its CMake knows only these two.
A2_SOC, A2_FOLDER = "Ascend910B1", "kernels/manual/common/flash_atten"
A5_SOC, A5_FOLDER = "Ascend910_9599", "kernels/manual/a5/flash_atten"

_GENERATOR_CUBE_S1 = 128


def launch_line(config: Attention) -> str:
    arguments = (str(getattr(config, name)).lower() for name in TEMPLATE_ORDER)
    return f"LaunchTFA<{', '.join(arguments)}>"


def run_sh(config: Attention, chip: Chip) -> tuple[str, list[str]]:
    """The command and notes on it, or no command and what stands in its way."""
    if obstacles := [*_source_edits(config, chip), *silent_rewrites(config), *_refusals(config, chip)]:
        return "", obstacles
    soc, folder, parts = (A5_SOC, A5_FOLDER, "A5") if chip.direct_paths else (A2_SOC, A2_FOLDER, "A2 and A3")
    notes = [f"Run it in pto-isa's {folder}. There, {soc} stands for every {parts} part."]
    words = ["bash", "run.sh", "-r", "npu", "-v", soc]
    words += ["--cases", ",".join(str(getattr(config, name)) for name in CASE_ORDER)]
    words += ["--qk-preload", str(config.qk_preload), *["--mode", str(config.fifo_mode)] * chip.direct_paths]
    return shlex.join(words + ["--mask"] * config.causal_mask + ["--intermediate"] * config.intermediate_check), notes


def _refusals(config: Attention, chip: Chip) -> Iterator[str]:
    """What would make the script stop."""
    kernel, edit = declaration(config, chip), "Edit its check, or add the case to generated_cases.h yourself."
    if not chip.split or kernel.declared.failures or any(rules.memory_limits(kernel)):
        yield "These constants do not compile."
    if config.s1 % config.tile_s1:
        yield f"generate_cases.py refuses S1 = {config.s1}, which TILE_S1 = {config.tile_s1} does not divide. {edit}"
    elif config.tile_s1 % _GENERATOR_CUBE_S1:
        yield f"generate_cases.py refuses TILE_S1 = {config.tile_s1}, no multiple of {_GENERATOR_CUBE_S1}. {edit}"
    m, n, h, rows = config.cube_s0, config.cube_s1, config.head_size, config.vector_rows
    l1 = 2 * m * h + 8 * n * h + 2 * (config.qk_preload + 1) * m * n
    ub = 12 * rows * (n + h) + 32 * rows + 2 * (config.slice_rows + 1) * n
    for space, needed, room in (("L1", l1, 524_288), ("UB", ub, 262_144)) if kernel.new_a5 else ():
        if needed > room:
            yield f"run.sh stops at a sum of its own for {space}, {needed:,} of {room:,} bytes. Edit that check out."


def silent_rewrites(config: Attention) -> list[str]:
    """Where upstream's generator would build another kernel than the one asked for, and not say so."""
    if config.s0 % config.cube_s0 == 0:
        return []
    return [
        f"CUBE_S0 = {config.cube_s0} does not divide S0 = {config.s0}: upstream's generate_cases.py would "
        f"silently rewrite it to {config.s0}. It stays {config.cube_s0} here."
    ]


def forced_cube_s1(config: Attention) -> list[str]:
    if config.cube_s1 == _GENERATOR_CUBE_S1:
        return []
    return [f"CUBE_S1 = {config.cube_s1} needs a source edit: generate_cases.py forces {_GENERATOR_CUBE_S1}."]


def _source_edits(config: Attention, chip: Chip) -> list[str]:
    def header_edit(name: str, variable: str) -> str:
        change = config.spell({name: getattr(config, name)})
        return f"{change} needs a source edit: set {variable} in fa_performance_kernel.h."

    notes = forced_cube_s1(config)
    if config.cv_fifo_size != Attention.cv_fifo_size:
        notes.append(header_edit("cv_fifo_size", "kFaCvFifoSize"))
    # The header derives the period from the FIFO's size, so it follows an edit of that.
    if config.cons_sync_period != config.cv_fifo_size // 2:
        notes.append(header_edit("cons_sync_period", "kFaCvFifoConsSyncPeriod"))
        if not rules.period_matters(declaration(config, chip)):
            notes[-1] += f" It changes nothing here, so you can leave it at {config.cv_fifo_size // 2}."
    if config.fused_update:
        notes.append("The Fma update needs a source edit: upstream's kernel does not have it.")
    return notes
