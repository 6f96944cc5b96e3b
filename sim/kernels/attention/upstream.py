"""A configuration as upstream spells it: a LaunchTFA<…> line, or a run.sh command."""

import re
import shlex

from sim.kernels.attention.attention import Attention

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

_GENERATOR_CUBE_S1 = 128
_A5_SOC = "Ascend910_9599"
_FALLBACK_SOC = "Ascend910B1"


def launch_line(config: Attention) -> str:
    arguments = (str(getattr(config, name)).lower() for name in TEMPLATE_ORDER)
    return f"LaunchTFA<{', '.join(arguments)}>"


def run_sh(config: Attention, chip_name: str, is_a5: bool) -> tuple[str, list[str]]:
    """The command, and notes on whatever its flags cannot say."""
    soc, notes = _soc_version(chip_name, is_a5)
    case = ",".join(str(getattr(config, name)) for name in CASE_ORDER)
    words = [
        "bash",
        "run.sh",
        "-r",
        "npu",
        "-v",
        soc,
        "--cases",
        case,
        "--qk-preload",
        str(config.qk_preload),
    ]
    if config.causal_mask:
        words.append("--mask")
    if config.intermediate_check:
        words.append("--intermediate")
    return shlex.join(words), notes + _source_edits(config, is_a5) + silent_rewrites(config)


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


def _soc_version(chip_name: str, is_a5: bool) -> tuple[str, list[str]]:
    named = f"Ascend{chip_name.removeprefix('Ascend')}"
    product = re.match(r"Ascend910B[\w-]*?(?=$| |-fitted)", named)  # an edited or fitted chip starts with its origin
    soc = _A5_SOC if is_a5 else product[0] if product else _FALLBACK_SOC
    if named == soc:
        return soc, []
    return soc, [f"run.sh accepts only Ascend910B* and {_A5_SOC}, so {soc} stands in for {chip_name}."]


def _source_edits(config: Attention, is_a5: bool) -> list[str]:
    def header_edit(name: str, variable: str) -> str:
        change = config.spell({name: getattr(config, name)})
        return f"{change} needs a source edit: set {variable} in fa_performance_kernel.h."

    notes = forced_cube_s1(config)
    if config.cv_fifo_size != Attention.cv_fifo_size:
        notes.append(header_edit("cv_fifo_size", "kFaCvFifoSize"))
    # The header derives the period from the FIFO's size, so it follows an edit of that.
    if config.cons_sync_period != config.cv_fifo_size // 2:
        notes.append(header_edit("cons_sync_period", "kFaCvFifoConsSyncPeriod"))
    if is_a5:
        notes.append(
            f"FIFO_MODE = {config.fifo_mode} is not in this command: set it in the A5 kernel's build. "
            "Its run script picks 1, and the source alone picks 2."
        )
    if config.fused_update:
        notes.append("The Fma update needs a source edit: upstream's kernel does not have it.")
    return notes
