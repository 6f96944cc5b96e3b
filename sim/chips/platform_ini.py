"""The vendor's platform_config/<SoC>.ini files. They give sizes; the rates come from a preset."""

import configparser
import re
from pathlib import PurePath
from typing import Any

from sim.chips.catalog import archs, find_preset
from sim.chips.chip import ESTIMATE, Chip
from sim.support.errors import InputError

MAX_LINES = 10_000  # the vendor's have a few hundred

# figure: (section, key)
_NUMBERS = {
    "l2_bytes": ("SoCInfo", "l2_size"),
    "mhz": ("AICoreSpec", "cube_freq"),
    "l1_bytes": ("AICoreSpec", "l1_size"),
    "l0a_bytes": ("AICoreSpec", "l0_a_size"),
    "l0b_bytes": ("AICoreSpec", "l0_b_size"),
    "l0c_bytes": ("AICoreSpec", "l0_c_size"),
    "ub_bytes": ("AICoreSpec", "ub_size"),
}
# For files without NpuArch.
_ARCH_OF_TARGET = {"dav-m200": "2002", "dav-c220-cube": "2201", "dav-c310-cube": "3510"}
_SECTION = re.compile(r"^[ \t]*\[(version|SoCInfo|AICoreSpec)\]", re.MULTILINE | re.IGNORECASE)


class _Ini:
    """Values by section and key, in any letter case. An empty value counts as absent."""

    def __init__(self, text: str) -> None:
        lines = text.splitlines()
        if len(lines) > MAX_LINES:
            raise InputError(f"the file is past the limit of {MAX_LINES:,} lines")
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        try:
            # Stripped, because configparser takes an indented line for more of the value above it,
            # and takes quadratic time over a run of spaces.
            parser.read_file(" ".join(line.split()) for line in lines)
        except configparser.Error as error:
            raise InputError(_describe(error)) from None
        self._sections = {name.strip().lower(): section for name, section in parser.items()}

    def get(self, section: str, key: str) -> str:
        values = self._sections.get(section.lower())
        return values.get(key, "").strip("\"'") if values else ""

    def require(self, section: str, key: str) -> str:
        if not (value := self.get(section, key)):
            raise InputError(f"the key {key} in section [{section}] is missing or empty")
        return value

    def number(self, figure: str, section: str, key: str) -> Any:
        text = self.require(section, key)
        # No more than two decimals: 1.800 could as well be 1800.
        if not re.fullmatch(r"-?\d{1,18}(\.\d{1,2})?", text):
            raise InputError(f"{key} in section [{section}] must be a plain number, not {text[:40]!r}")
        return Chip.figures()[figure].parse(key, float(text) if "." in text else int(text))


def looks_like_platform_ini(text: str) -> bool:
    return _SECTION.search(text) is not None


def parse_platform_ini(text: str, file: PurePath) -> Chip:
    ini = _Ini(text)
    name = ini.get("version", "SoC_version") or file.stem
    base = _base(ini, name)
    cores_key = "cube_core_cnt" if ini.get("SoCInfo", "cube_core_cnt") else "ai_core_cnt"
    changes: dict[str, Any] = {"cube_cores": ini.number("cube_cores", "SoCInfo", cores_key)}
    for figure, (section, key) in _NUMBERS.items():
        # The Kirin files state no clock and no L2, so what the preset lacks a file may lack too.
        unpublished = figure in base.marked(ESTIMATE) or not getattr(base, figure)
        if ini.get(section, key) or not unpublished:
            changes[figure] = ini.number(figure, section, key)
    changes["split"] = _is_split(ini, base)
    return base.edited(changes, source=file.name, name=name.removeprefix("Ascend"))


def _base(ini: _Ini, name: str) -> Chip:
    """The preset that supplies what the file lacks: its own product if we know it, else its arch's."""
    arch = ini.get("version", "NpuArch") or _ARCH_OF_TARGET.get(ini.get("version", "CCEC_AIC_version"))
    arch = arch or ini.require("version", "NpuArch")
    typical = find_preset(arch)
    if typical is None:
        known = ", ".join(map(str, archs()))
        raise InputError(f"NpuArch {arch[:40]!r} is not one of {known}. Describe the chip in a .toml file.")
    product = find_preset(name)
    if product and product.arch == typical.arch:
        return product
    return typical.edited({"hbm_gb_s": typical.hbm_gb_s}, source=f"{ESTIMATE}: that of the {typical.name}")


def _is_split(ini: _Ini, base: Chip) -> bool:
    # Coupled parts omit this key. On a split arch that would silently reject every kernel.
    text = (ini.require if base.split else ini.get)("SoCInfo", "cube_vector_combine")
    modes = set(text.lower().replace(",", " ").split())
    if not modes <= {"split", "fuse"}:
        raise InputError(f"cube_vector_combine must be split, fuse or both, not {text[:40]!r}")
    return modes == {"split"}


def _describe(error: configparser.Error) -> str:
    match error:
        case configparser.DuplicateOptionError():
            return f"line {error.lineno} gives {error.option} a second time in section [{error.section}]"
        case configparser.DuplicateSectionError():
            return f"line {error.lineno} opens section [{error.section}] a second time"
        case configparser.MissingSectionHeaderError():
            return f"line {error.lineno} comes before any [section], so this is not a platform .ini file"
        case configparser.ParsingError():
            return f"line {error.errors[0][0]} is neither a [section] nor key=value"
    return "not a platform .ini file"
