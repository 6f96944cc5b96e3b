"""Reads upstream's run.sh commands, as a shell and the script would."""

import getopt
import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.kernels.attention.upstream import A2_FOLDER, A2_SOC, A5_SOC
from sim.lang.config import Value
from sim.support.errors import InputError
from sim.support.numerals import whole_number

# Not in a comment or a cell of a table.
COMMAND = re.compile(r"""^[ \t]*+(?!["'\d]|//)(?:[^\n,#\t]*[ /;])?run\.sh(?:[ \t]|\\\n)++-""", re.MULTILINE)
A5_DEFAULTS = {"fifo_mode": 1, "qk_preload": 2}

_FLAGS = {
    "r:": "run-mode=",
    "v:": "soc-version=",
    "n:": "npu=",
    "c:": "case=",
    "a:": "cases=",
    "p:": "qk-preload=",
    "m:": "mode=",
    "i": "intermediate",
    "d": "debug",
    "k": "mask",
}
_LONG_OF = {f"-{short[0]}": f"--{long.removesuffix('=')}" for short, long in _FLAGS.items()}
_NUMBERS = {"--qk-preload": "qk_preload", "--mode": "fifo_mode"}
_SWITCHES = {"--mask": "causal_mask", "--intermediate": "intermediate_check"}
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class RunLine(NamedTuple):
    is_a5: bool
    cases: str  # case strings, joined by ';'
    stated: dict[str, Value]
    notes: list[str]


def run_lines(line: str) -> Iterator[RunLine]:
    """Each run.sh among the commands of one line."""
    lexer = shlex.shlex(line.replace("\\\n", " ").translate(_STRAIGHT_QUOTES), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError as error:
        raise InputError(f"the run.sh command cannot be read: {str(error).lower()}") from None
    for _, command in itertools.groupby(tokens, lambda token: token[:1] in tuple(lexer.punctuation_chars)):
        words = list(command)
        if re.match(r"\d+,", words[0]):
            raise InputError("the shell ends the command at ';': put the cases in quotes")
        if scripts := [at for at, word in enumerate(words) if word.rpartition("/")[2] == "run.sh"]:
            yield _run_line(words[scripts[-1] + 1 :], A2_FOLDER in line)


def _run_line(arguments: Sequence[str], in_a2_folder: bool) -> RunLine:
    try:
        pairs, _ = getopt.gnu_getopt(list(arguments), "".join(_FLAGS), [*_FLAGS.values(), "mode_dn"])
    except getopt.GetoptError as error:
        raise InputError(f"run.sh: {error.msg[:80]}") from None
    flags = {_LONG_OF.get(flag, flag): value for flag, value in pairs}
    soc, only = flags.get("--soc-version", ""), flags.get("--case", "")
    if not (is_a5 := soc == A5_SOC) and not soc.startswith("Ascend910B"):
        raise InputError(f"run.sh needs -v {A2_SOC}, or for A5 -v {A5_SOC}")
    if "--mode_dn" in flags or (is_a5 and in_a2_folder):
        raise InputError(f"{'--mode_dn' if '--mode_dn' in flags else f'on A5, {A2_FOLDER}'} builds another kernel")
    if "--mode" in flags and not is_a5:
        raise InputError(f"only A5's run.sh has --mode, and this command is for {soc[:40]}")
    if not (cases := flags.get("--cases") or only * ("," in only)):
        raise InputError("the run.sh command names no sizes: add --cases")
    stated: dict[str, Value] = {name: True for flag, name in _SWITCHES.items() if flag in flags}
    stated |= {name: whole_number(name, flags[flag]) for flag, name in _NUMBERS.items() if flag in flags}
    notes = [f"Upstream's CMake refuses -v {soc[:40]}: write {A2_SOC}."] * (soc not in (A2_SOC, A5_SOC))
    notes += [f"run.sh builds all of its cases, and runs only {only[:60]}."] * (only not in ("", cases))
    return RunLine(is_a5, cases, stated, notes)
