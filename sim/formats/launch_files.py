"""Writes a launch file for a C++ kernel. What it takes from the source is a guess, for the user to correct."""

import json
import keyword
import re
from typing import NamedTuple

from sim.frontends.cpp.snapshot import Snapshot
from sim.frontends.cpp.source import Call
from sim.kernels.registry import ENTRY_POINT
from sim.lang.kernel import Constants

_COMMENT_OR_DIRECTIVE = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\r?\n|[^\n])*", re.S | re.M)
_KERNEL = re.compile(
    r"(?:template\s*<(?P<template>[^;{}]*?)>\s*)?(?:[\w\"]+\s+)*?__global__\b[^;{}]*?\bvoid\s+(?P<name>\w+)\s*"
    r"\((?P<parameters>[^;{}]*)\)\s*\{",
    re.A,
)
_TYPES = {"float": "fp32", "half": "fp16", "bfloat16_t": "bf16"}
_FILE = '''"""How {file} is launched. Fill in what is marked TODO, and try: fa-explorer run --kernel THIS_FILE.py"""

from sim import CppKernel
from sim.lang import Constants, bf16, constant, fp16, fp32


class Settings(Constants):
    """Each constant gets a widget and a place in --set, sweep and tune."""
{constants}

class Launch(CppKernel[Settings]):
    source = {source}
    include_dirs = {folders}
    search_space = {{}}  # for tune, as in {{"tile": (64, 128, 256)}}

    def declare(self):
        cfg = self.cfg
{macros}        self.launch({call})

        # The rest is optional. A buffer that is not declared is as large as what is touched.
{tensors}
        # What the kernel reads as scalars must be supplied:
        # self.table("lengths", [1000, 24], "int32")
        # self.require(cfg.rows % 16 == 0, "ROWS must be a multiple of 16.")
        # self.assume("my-race", "a buffer's name in a finding", "a tile is read before the next but one arrives.")

    # With inputs, an output and this, the numbers are checked too:
    # def reference(self, rows, inputs):
    #     return 2 * inputs["x"][rows]
'''


class _Parameter(NamedTuple):
    kind: str
    name: str
    default: str

    @property
    def is_buffer(self) -> bool:
        return "*" in self.kind or "GM_ADDR" in self.kind


def launch_file(snapshot: Snapshot, source: str, folders: list[str], call: Call) -> str:
    """`source` and `folders` are as seen from the launch file. The call's text may be empty."""
    definitions = (each.partition("=") for each in snapshot.source.defines)
    macros = "".join(f"        self.define({_quoted(n)}, {_quoted(v if has else '1')})\n" for n, has, v in definitions)
    shared = {"source": _quoted(source), "folders": f"[{', '.join(map(_quoted, folders))}]", "macros": macros}
    shared["file"] = re.sub(r"[^\w.+ -]", "_", source.rpartition("/")[2])
    if not call.text and ENTRY_POINT.is_defined_in(snapshot):
        return ENTRY_POINT.LAUNCH_FILE.format(**shared)
    found = _KERNEL.search(_COMMENT_OR_DIRECTIVE.sub("", snapshot.text))
    template, parameters = (_parameters(found[each] or "" if found else "") for each in ("template", "parameters"))
    constants: list[str] = []
    if call.text:
        spelt, parameters = _quoted(call.text), []
    elif found:
        chosen = ", ".join(_argument(each, "Tiling", constants) for each in template)
        passed = ", ".join(_argument(each, "Problem", constants) for each in parameters)
        spelt = "f" * bool(constants) + _quoted(f"{found['name']}{chosen and f'<{chosen}>'}({passed})")
    else:
        spelt = '"TODO(x, out)"'
    buffers = [each for each in parameters if each.is_buffer] or [_Parameter("", name, "") for name in ("x", "out")]
    tensors = (
        f'        # self.{"output" if each is buffers[-1] else "input"}("{each.name}", ROWS, COLUMNS, {_dtype(each)})\n'
        for each in buffers
    )
    if call.blocks or not call.text:  # a host function has its own count
        constants.append(
            f'    blocks: int = constant({call.blocks or 1}, "BLOCKS", "Blocks of the launch.", "Problem")'
        )
        spelt += ", blocks=cfg.blocks"
    spelt += f', cores="{call.cores}"' * bool(call.cores)
    lines = "".join(f"{line}\n" for line in constants)
    return _FILE.format(constants=lines and f"\n{lines}", call=spelt, tensors="".join(tensors), **shared)


def _parameters(text: str) -> list[_Parameter]:
    found = []
    for number, part in enumerate(each for each in text.split(",") if each.strip() not in ("", "void")):
        declared, _, default = (each.strip() for each in part.partition("="))
        named = re.fullmatch(r"(.*[\s*&])(\w+)", declared, re.S | re.A)
        kind, name = named.groups() if named else (declared, f"argument{number}")
        found.append(_Parameter(kind, name, default))
    return found


def _argument(parameter: _Parameter, group: str, constants: list[str]) -> str:
    """As the call spells it. A whole number or a switch adds a constant."""
    kind, label, default = parameter
    if parameter.is_buffer:
        return label
    if re.search(r"\b(typename|class)\b", kind):
        return default or "half"
    if re.search(r"\b(float|double|half)\b", kind):
        return default or "1.0f"
    name = label.lower().lstrip("_")
    if keyword.iskeyword(name) or hasattr(Constants, name) or name in ("", "body", "blocks", "chip", "kernel", "model"):
        name += "_value"
    if "bool" in kind:
        constants.append(f'    {name}: bool = constant({default == "true"}, "{label}", "", "Variant")  # TODO')
        return f"{{int(cfg.{name})}}"
    value, limits = int(default) if default.isdecimal() else 128, "minimum=0, maximum=2**31 - 1"
    constants.append(f'    {name}: int = constant({value}, "{label}", "", "{group}", {limits})  # TODO: its value')
    return f"{{cfg.{name}}}"


def _dtype(parameter: _Parameter) -> str:
    return next((ours for word, ours in _TYPES.items() if re.search(rf"\b{word}\b", parameter.kind)), "fp16")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
