"""Upstream's forms that we read: case strings, run.sh, C++, generated_cases.json, report.csv and runTFA's name."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator

from sim.chips import Chip
from sim.kernels.attention import cpp_cases, upstream
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.run_lines import A5_DEFAULTS, COMMAND, RunLine, run_lines
from sim.kernels.attention.upstream import CASE_ORDER, TEMPLATE_ORDER
from sim.lang.config import Config, Value
from sim.offers.forms import Forms, OtherChip, Reading, RunReport, Spelt, within_limit
from sim.support.errors import InputError, at_line
from sim.support.files import lines_of
from sim.support.numerals import is_number, whole_number

_CASE_STRING = "HEAD_SIZE,S0,S1,CUBE_S0[,TILE_S1]"
_SYNTAX_REMINDER = re.compile(r"#.*HEAD_SIZE, ?S0, ?S1, ?CUBE_S0\W*(?:TILE_S1\W*)?\n")
_GENERATED_KEYS = {"name", "qk_preload", "cube_s1", *CASE_ORDER}  # of generated_cases.json, beside causal_mask
_A5_TILE_S1, _A5_PRESET = 128, "A5"
_SET_BY_RUN_SH = (*TEMPLATE_ORDER, "fifo_mode", "fused_update")  # by a flag, or by having none
_SHELL_LINE = re.compile(r"(?:\\\n|.)+")
_QUOTES = "\"'\u2018\u2019\u201c\u201d"


class UpstreamForms(Forms):
    aliases = {  # noqa: RUF012
        "head_size": ("HEAD", "head_dim"),
        "qk_preload": ("preload",),
        "cv_fifo_size": ("fifo_size",),
        "causal_mask": ("causal",),
    }
    case_syntax = "H,S0,S1,CUBE_S0[,TILE_S1]"
    case_files = "generated_cases.json or .h"
    device_function = "runTFA"
    report = RunReport(
        "report.csv",
        "duration_us",
        "duration_us is measured inside the kernel, so it leaves out the launch.",
        "result",
        "NOK",
    )
    tensor_files = {"k": ("kt.bin", "kt.npy", "k.npy")}  # noqa: RUF012
    unread_files = {"k.bin": ("k", "is its transpose, which the kernel does not read")}  # noqa: RUF012

    def suits(self, config: Config) -> bool:
        return _has_constants(config)

    def read_string(self, text: str, reading: Reading) -> list[Spelt]:
        """Several may be joined by ';'."""
        if COMMAND.search(text):
            return self.read_lines(text, reading, "--case")
        strings = within_limit(_split_cases(text), "--case")
        if not strings:
            raise InputError(f"the case is empty: expected {_CASE_STRING}")
        return [_string_case(string, reading) for string in strings]

    def read_lines(self, text: str, reading: Reading, origin: str) -> list[Spelt]:
        if COMMAND.search(text):
            return within_limit(self._read_script(text, reading, origin), origin)
        lines = itertools.dropwhile(lambda numbered: _is_title(numbered[1]), enumerate(lines_of(text), 1))
        strings = ((number, string) for number, line in lines for string in _split_cases(line.partition("#")[0]))
        cases = []
        for number, string in within_limit(strings, origin):
            with at_line(origin, number):
                cases.append(_string_case(string, reading))
        if not cases and text.strip():
            raise InputError(
                f"{origin}, line 1: found no cases. Expected {_CASE_STRING} strings, LaunchTFA<…> lines, "
                "JSON, generated_cases.h, or CSV whose header names constants"
            )
        return cases

    def _read_script(self, text: str, reading: Reading, origin: str) -> Iterator[Spelt]:
        """Its run.sh commands, and any other cases between them. Other commands, and prose, say nothing."""
        number, counted = 1, 0
        for match in _SHELL_LINE.finditer(text):
            number, counted = number + text.count("\n", counted, match.start()), match.start()
            line = unicodedata.normalize("NFKC", match[0])
            with at_line(origin, number):
                commands = list(run_lines(line)) if COMMAND.search(line) else []
            for command in commands:
                _check_chip(command, reading.chip, f"{origin}, line {number}")
            with at_line(origin, number):
                if commands:
                    yield from (case for command in commands for case in _run_cases(command, reading))
                elif source := self.source_in(line):
                    yield from self.read_source(source, reading.base, "its C++", reading.own_defaults)
                elif re.match(r"\s*\d+ *,", line):
                    yield from self.read_string(line.partition("#")[0], reading)

    def starts_lines(self, text: str) -> bool:
        return bool(_SYNTAX_REMINDER.match(text) or COMMAND.search(text))

    def source_in(self, text: str) -> str | None:
        is_cpp = cpp_cases.GENERATED.search(text) or cpp_cases.LAUNCH.search(text)
        return source if is_cpp and not COMMAND.search(source := cpp_cases.without_comments(text)) else None

    def read_source(self, source: str, base: Config, origin: str, own_defaults: bool) -> list[Spelt]:
        is_launch = not cpp_cases.GENERATED.search(source)
        entries = cpp_cases.launches(source, origin) if is_launch else cpp_cases.generated_cases(source, origin)
        cases = []
        for line, constants, name in entries:
            with at_line(origin, line):
                config = _upstream_base(base, own_defaults).replace(constants)
            notes, values = self.notes(config), config.as_dict()
            unstated = (key for key in TEMPLATE_ORDER[len(constants) :] if key in values)
            omitted = {key: values[key] for key in unstated if values[key] != getattr(Attention, key)}
            if is_launch and omitted:
                notes.append(f"The line omits {config.spell(omitted)}: C++ would use the template's default.")
            cases.append(Spelt(config, _settled(constants, own_defaults), name, tuple(notes)))
        return cases

    def json_base(self, keys: Collection[str], base: Config) -> Spelt | None:
        is_generated = set(keys) - {"causal_mask"} == _GENERATED_KEYS
        return Spelt(_upstream_base(base, True), TEMPLATE_ORDER) if is_generated else None

    def notes(self, config: Config) -> list[str]:
        return upstream.silent_rewrites(config) if isinstance(config, Attention) else []

    def op_name_constants(self, op_name: str) -> tuple[dict[str, Value], list[str]]:
        try:
            return cpp_cases.op_name_constants(op_name), []
        except InputError as error:
            return {}, [f"The op name's template arguments are not LaunchTFA's, and were not used: {error}."]

    def block_notes(self, config: Config, blocks: float) -> list[str]:
        if not isinstance(config, Attention) or blocks == config.blocks:
            return []
        return [f"The profile has {blocks:g} blocks, but S0 / CUBE_S0 is {config.blocks}: check those constants."]

    def launch_line(self, config: Config) -> str:
        return upstream.launch_line(config) if isinstance(config, Attention) else ""

    def run_command(self, config: Config, chip: Chip) -> tuple[str, list[str]]:
        return upstream.run_sh(config, chip) if isinstance(config, Attention) else ("", [])


def _has_constants(config: Config) -> bool:
    return config.constants().keys() >= set(CASE_ORDER)


def _settled(stated: Iterable[str], own_defaults: bool) -> set[str]:
    return {*stated, *(TEMPLATE_ORDER if own_defaults else ())}


def _upstream_base(base: Config, own_defaults: bool) -> Config:
    is_another_of_ours = base.is_builtin and not isinstance(base, Attention)
    if not _has_constants(base) or (own_defaults and is_another_of_ours):
        if not own_defaults:
            raise InputError(f"upstream's cases are for attention, not for {base.kernel}")
        return Attention()
    reset = [name for name in TEMPLATE_ORDER if own_defaults and name in base.constants()]
    return base.replace({name: getattr(Attention, name) for name in reset}) if reset else base


def _is_title(line: str) -> bool:
    """Words above the first case. Four or more fields are a header, whose order may not be upstream's."""
    fields = _fields(line)
    return len(fields) < 4 and not (fields and fields[0][0].isdecimal() and not re.search("[a-zA-Z]{3}", line))


def _split_cases(text: str) -> Iterator[str]:
    # NFKC turns the commas and semicolons of a Chinese keyboard into ASCII.
    return (string for string in re.split("[;\n]", unicodedata.normalize("NFKC", text)) if _fields(string))


def _fields(string: str) -> list[str]:
    return [text for part in re.split("[,\t]", string) if (text := part.strip().strip(_QUOTES))]


def _string_case(string: str, reading: Reading) -> Spelt:
    fields = _fields(string)
    shown = repr(string.strip()[:60])
    if not any(map(is_number, fields)):
        raise InputError(f"expected {_CASE_STRING}, or a header that names constants, not {shown}")
    if len(fields) not in (4, 5):
        raise InputError(f"a case is {_CASE_STRING}, 4 or 5 numbers, but {shown} has {len(fields)}")
    if any(re.fullmatch(r"0\d\d", text) for text in fields):
        raise InputError(f"{shown} is ambiguous: a comma seems to group thousands. Write 1024, not 1,024")
    values = {name: whole_number(name, text) for name, text in zip(CASE_ORDER, fields, strict=False)}
    base = _upstream_base(reading.base, reading.own_defaults)
    implied, notes = _on_a5(base, values, reading) if reading.chip and reading.chip.direct_paths else ({}, [])
    config = base.replace(values | implied)
    if isinstance(config, Attention):
        notes += [*upstream.silent_rewrites(config), *upstream.forced_cube_s1(config)]
    return Spelt(config, _settled(values | implied, reading.own_defaults), notes=tuple(notes))


def _check_chip(command: RunLine, chip: Chip | None, place: str) -> None:
    if chip and not (chip.split and chip.direct_paths == command.is_a5):
        kind, other = ("A5", _A5_PRESET) if command.is_a5 else ("A2 or A3", Attention.default_chip)
        raise OtherChip(f"{place}: the command is for {kind}, not for {chip.name}. Choose the chip {other}", other)


def _run_cases(command: RunLine, reading: Reading) -> Iterator[Spelt]:
    """What the command builds. Only a constant that the user has chosen replaces a default of the script's."""
    base = _upstream_base(reading.base, reading.own_defaults)
    implied = {name: getattr(Attention, name) for name in _SET_BY_RUN_SH}
    implied |= A5_DEFAULTS | {"tile_s1": _A5_TILE_S1} if command.is_a5 else {}
    implied = {name: value for name, value in implied.items() if name in base.constants().keys() - {*reading.chosen}}
    base = base.replace(implied | command.stated)
    if not (strings := list(_split_cases(command.cases))):
        raise InputError(f"the case is empty: expected {_CASE_STRING}")
    for string in strings:
        case = _string_case(string, Reading(base))
        yield case._replace(settled={*case.settled, *implied, *command.stated}, notes=(*command.notes, *case.notes))


def _on_a5(base: Config, stated: Collection[str], reading: Reading) -> tuple[dict[str, int], list[str]]:
    """A5's scripts have defaults of their own: those that apply, and notes."""
    if not base.constants().keys() >= A5_DEFAULTS.keys():
        return {}, []
    implied, notes = {}, []
    if "tile_s1" not in (*stated, *reading.chosen) and getattr(base, "tile_s1") == Attention.tile_s1:  # noqa: B009
        implied["tile_s1"] = _A5_TILE_S1
        notes.append(f"On A5 a case of four fields has TILE_S1 = {_A5_TILE_S1}, as in upstream's generator.")
    unset = {name: value for name, value in A5_DEFAULTS.items() if name not in reading.chosen}
    if reading.own_defaults:
        implied |= unset
        notes += [f"Assumed, as the defaults of A5's run.sh: {base.spell(unset)}."] * bool(unset)
    elif ours := {name: getattr(base, name) for name, value in unset.items() if getattr(base, name) != value}:
        theirs = base.spell({name: unset[name] for name in ours})
        notes.append(f"Assumed: {base.spell(ours)}. Without flags, A5's run.sh would build {theirs}.")
    return implied, notes
