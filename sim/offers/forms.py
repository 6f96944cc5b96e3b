"""How the tools around a kernel's C++ spell its constants. The readers of users' files ask here."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from sim.chips import Chip, preset
from sim.lang.config import Changes, Config, Value
from sim.lang.declaring import declaration
from sim.offers.offer import Offered
from sim.offers.operators import Operator, Problem
from sim.support.errors import InputError

MAX_CASES = 100_000

_Item = TypeVar("_Item")


class OtherChip(InputError):
    """The text is a command for another kind of chip than the selected one."""

    def __init__(self, message: str, preset: str) -> None:
        super().__init__(message)
        self.preset = preset  # one for which it is


class Spelt(NamedTuple):
    """A case as it was read."""

    config: Config
    settled: Collection[str]  # the constants that did not come from the base
    name: str = ""
    notes: tuple[str, ...] = ()


class Reading(NamedTuple):
    """What decides the constants that a case omits."""

    base: Config
    own_defaults: bool = False  # those of the kernel's tools, and not the base's
    chip: Chip | None = None  # whose tools they are
    chosen: Collection[str] = ()  # the constants that the user has set, be it to their defaults


class RunReport(NamedTuple):
    """The CSV that a kernel's own driver writes."""

    file: str
    time_title: str
    time_note: str
    result_title: str
    failure: str  # the result of a run whose output was wrong


class Rival(NamedTuple):
    """A public kernel that may do the same work."""

    key: str
    title: str
    kernel: str
    constants: Mapping[str, Value] | None = None  # of its problem. None if it cannot do the work
    launches: int = 1
    edits: bool = True  # whether its source may be edited to tune it
    note: str = ""  # what differs; or why it cannot


class TilingStruct(NamedTuple):
    """The struct of int64 that a kernel's launch takes."""

    name: str
    fields: tuple[str, ...]  # the constants behind them, in order. Their labels are the fields' names
    in_force: Mapping[str, str]  # for a constant that may be automatic: the property to write in its place
    lacks: tuple[str, ...] = ()  # constants that a user would expect among the fields


class Forms(Offered):
    """This base has no spelling of its own.

    A reader is also asked when the base is of a kernel without forms. With `own_defaults`, it then yields its own
    kernel's configurations; with that flag, what a case omits is at its tools' defaults and not the base's.
    """

    aliases: Mapping[str, tuple[str, ...]] = {}  # further titles of the constants' columns
    later_constants: Collection[str] = ()  # that a released file lacks, and so has at their defaults
    earlier_defaults: Mapping[str, Value] = {}  # with which a released file was written
    case_syntax = ""  # of `--case`
    case_files = ""  # for help texts
    device_function = ""  # as a profile names it. By default, the kernel's name
    report: RunReport | None = None
    tensor_files: Mapping[str, tuple[str, ...]] = {}  # by tensor, where they are not NAME.bin and NAME.npy
    unread_files: Mapping[str, tuple[str, str]] = {}  # by file: the tensor that it seems to hold, and why it does not
    reads_models = False
    is_of_layers = False  # whether it has a model's table of lengths, and rivals
    tiling_struct: TilingStruct | None = None
    block_word = "block"  # what a listing's first line calls one
    listed_constants: Sequence[str] | None = None  # that this line always gives; by default all but the variants
    operator_types: re.Pattern[str] | None = None  # the vendor's operators whose shapes `problem_of` reads
    models_operators = False  # their times are the kernel's own, and not only a yardstick
    takes_only: Mapping[str, tuple[str, ...]] = {}  # in columns of a measurement that are no constants

    def problem_of(self, operator: Operator, given: Changes) -> Problem:
        """From a profile's shapes and the constants that the user gave. Raises Unmodelled."""
        return Problem({}, [])

    def takes_over(self, problem: Mapping[str, Any]) -> bool:
        """Whether this problem of a layer is better served by this kernel."""
        return False

    def implied_by(self, stated: Changes) -> Changes:
        """The constants that go without saying in a table of measurements that states these."""
        return {}

    def cores_at_work(self, config: Any) -> set[str]:
        """Of "cube" and "vector"."""
        if config.is_compiled:
            return declaration(config, preset(config.default_chip))._cores_at_work()  # type: ignore[no-any-return]
        return {name for name in ("cube", "vector") if config.body._defines(name)}

    def function_of(self, config: Config) -> str:
        """As a profile names it."""
        if config.is_compiled and not self.device_function:
            return declaration(config, preset(config.default_chip))._called_function()  # type: ignore[no-any-return]
        return self.device_function or config.kernel.removesuffix(".py")

    def suits(self, config: Config) -> bool:
        """Whether another kernel, such as a user's copy, has the constants that these forms spell."""
        return False

    def read_string(self, text: str, reading: Reading) -> list[Spelt]:
        """What `--case` takes."""
        raise InputError(f"{reading.base.kernel} has no case strings: use --set NAME=VALUE")

    def read_lines(self, text: str, reading: Reading, origin: str) -> list[Spelt]:
        """A file that is neither JSON, nor source, nor a table."""
        raise InputError(f"{origin}, line 1: found no cases. Expected JSON, or CSV whose header names constants")

    def starts_lines(self, text: str) -> bool:
        """Whether it is for `read_lines`, though it may seem to have a table's header."""
        return False

    def source_in(self, text: str) -> str | None:
        """The text without its comments, if it has this kernel's C++."""
        return None

    def read_source(self, source: str, base: Config, origin: str, own_defaults: bool) -> list[Spelt]:
        return []

    def json_base(self, keys: Collection[str], base: Config) -> Spelt | None:
        """The defaults that go with a JSON object, if its keys show that the kernel's own tools wrote it."""
        return None

    def notes(self, config: Config) -> list[str]:
        """Where those tools would build another kernel than the one asked for."""
        return []

    def op_name_constants(self, op_name: str) -> tuple[dict[str, Value], list[str]]:
        """What a profile's name for a launch says, and notes."""
        return {}, []

    def block_notes(self, config: Config, blocks: float) -> list[str]:
        """If a profile's count of blocks is not this configuration's."""
        return []

    def read_model(self, data: bytes, origin: str, chosen: Collection[str]) -> tuple[dict[str, Value], list[str]]:
        """From a model's config.json: the constants that the user has not chosen, and notes."""
        return {}, []

    def rivals(self, config: Config, chip: Chip) -> Iterator[Rival]:
        return iter(())

    def launch_line(self, config: Config) -> str:
        """The configuration in C++."""
        return ""

    def run_command(self, config: Config, chip: Chip) -> tuple[str, list[str]]:
        """The command that runs it on a board, and notes on whatever its flags cannot say."""
        return "", []


def within_limit(items: Iterable[_Item], origin: str) -> list[_Item]:
    taken = list(itertools.islice(items, MAX_CASES + 1))
    if len(taken) > MAX_CASES:
        raise InputError(f"{origin} is past the limit of {MAX_CASES:,} cases")
    return taken
