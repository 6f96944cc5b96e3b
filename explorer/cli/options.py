"""The flags that commands share, and the configurations that they spell."""

import argparse
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.chips import Chip, load_chip
from sim.formats.cases import Case, parse_case_string, parse_cases
from sim.formats.listings import read_listing
from sim.formats.models import model_kinds, parse_model
from sim.frontends.cpp.source import LAUNCHES
from sim.frontends.recorded import Recorded
from sim.kernels.loading import is_kernel_file, load_kernel
from sim.kernels.registry import CONFIGS, FORMS, config_class
from sim.lang.config import Config, plain_name, spell_value
from sim.offers.rules import Rules
from sim.support.errors import InputError
from sim.support.files import decode, read_bytes

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

Handler = Callable[[argparse.Namespace], int]
_NO_CPP: dict[str, Any] = {"call": None, "blocks": None, "launch": "", "defines": [], "include_dirs": []}


class Job(NamedTuple):
    config: Config
    chip: Chip
    name: str = ""
    notes: tuple[str, ...] = ()


class Output(str):
    """The type of every flag that names a file to write, so that it can never replace an input."""


class _Chosen(argparse.Action):
    """A kernel or a listing names its own chip, which only a chip that the user chose replaces."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        namespace.chip, namespace.chip_chosen = values, True


class _ModelFile(argparse.Action):
    """Read once, as it may be a pipe, and not before the outputs are known."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        namespace.model = values, functools.cache(lambda: read_bytes(values))


def add_command(commands: Commands, name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(handler=handler)
    return parser


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_constants(parser: argparse.ArgumentParser, *kinds: type[Config]) -> None:
    """A flag for each constant of these kernels, by default all of ours, and the flags that go with them."""
    kinds, flagged = kinds or tuple(CONFIGS.values()), set[str]()
    parser.set_defaults(kinds=kinds, kernel=None, model=None, listing=[], chip_chosen=False, **_NO_CPP)
    for kind in kinds:
        constants = parser.add_argument_group(f"constants of {kind.kernel}")
        for name, spec in (each for each in kind.constants().items() if each[0] not in flagged):
            text = f"{spec.label}: {spec.doc} Default: {spell_value(spec.default)}.".replace("%", "%%")
            if isinstance(spec.default, bool):
                constants.add_argument(flag_of(name), action=argparse.BooleanOptionalAction, help=text)
            else:
                form = "N,N,…" if spec.is_list else "|".join(spec.choices) or "N"
                constants.add_argument(flag_of(name), metavar=form, help=text)
            flagged.add(name)
    if len(kinds) > 1:
        names = "|".join(kind.kernel for kind in kinds)
        text = "one of ours, or a file of yours, which is run. Default: the one whose constants are given."
        parser.add_argument("--kernel", metavar=f"{names}|FILE.py|FILE.cpp", help=text)
        add_cpp_flags(parser, "for a C++ file (--revision chooses the library's, by default the newest)")
        readers = " or ".join(kind.kernel for kind in model_kinds())
        text = f"a Hugging Face model's heads, sizes, type, mask and window, for {readers}. Flags win."
        parser.add_argument("--model", action=_ModelFile, metavar="config.json", help=text)
    text = "set any of the kernel's constants by name"
    parser.add_argument("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help=text)
    parser.add_argument(
        "--chip",
        default=Config.default_chip,
        action=_Chosen,
        help=f"a preset, an arch number, a .toml or a platform .ini. Default: the kernel's, or {Config.default_chip}.",
    )
    start = parser.add_mutually_exclusive_group()
    text = "start with nothing in L2. Default: the inputs, if they fit, but for a kernel's cache"
    start.add_argument("--cold", action="store_true", help=text)
    text = "start with a kernel's cache in L2 too, if it fits, as a repeated benchmark does"
    start.add_argument("--warm", action="store_true", help=text)
    parser.add_argument("--exact", action="store_true", help="simulate every instruction, also of a large launch")
    add_json(parser)


def add_cpp_flags(parser: argparse.ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title)
    text = "of a __global__ function, or of a host function that launches one. A bare, undeclared name is a buffer."
    group.add_argument("--call", metavar="'NAME<…>(ARGUMENTS)'", help=text)
    group.add_argument("--blocks", type=int, metavar="N", help="on which a __global__ function runs. Default: 1.")
    text = "the cores that run a block. Default: those whose pipes it uses."
    group.add_argument("--launch", choices=LAUNCHES, default="", help=text)
    group.add_argument("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    group.add_argument("-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="find headers there")


def add_cases(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many configurations (flags supply what these lack)")
    group.add_argument(
        "--case",
        action="append",
        default=[],
        metavar=FORMS[0].case_syntax,
        help="upstream's case string",
    )
    group.add_argument("--cases", metavar="FILE", help=f"CSV, {FORMS[0].case_files}, or a saved configuration")


def add_listings(parser: argparse.ArgumentParser) -> None:
    text = "judge what program --full wrote, edited or not, in place of constants"
    parser.add_argument("--listing", nargs="+", action="extend", default=[], metavar="FILE", help=text)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def kinds_of(args: argparse.Namespace) -> Sequence[type[Config]]:
    """The kernel that `--kernel` names, or else all that the command takes."""
    if own := _own_kernel(args):
        return [own]
    if args.kernel is None:
        return model_kinds() if args.model else tuple(args.kinds)
    return [config_class(args.kernel)]


def _own_kernel(args: argparse.Namespace) -> type[Config] | None:
    """If `--kernel` names a file."""
    for_cpp = {name: getattr(args, name) for name in _NO_CPP}
    if args.kernel is not None and is_kernel_file(args.kernel):
        return load_kernel(args.kernel, **for_cpp)
    if for_cpp != _NO_CPP:
        raise InputError("--call, --blocks, --launch, -D and -I go with --kernel FILE.cpp")
    return None


def assignments(words: Iterable[str], kinds: Sequence[type[Config]], flag: str) -> Iterator[tuple[str, str]]:
    """From NAME=VALUE. A name may be spelt as a flag or a label is."""
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not {word[:60]!r}")
        yield next(filter(None, (kind.constant_named(name) for kind in kinds)), plain_name(name)), value


def given_constants(args: argparse.Namespace) -> dict[str, object]:
    names = (name for kind in args.kinds for name in kind.constants())
    given: dict[str, object] = {name: value for name in names if (value := getattr(args, name)) is not None}
    for name, value in assignments(args.set, kinds_of(args) if args.set else (), "--set"):
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is set twice, to {given[name]} and to {value[:40]}")
    return given


def flagged_case(args: argparse.Namespace, also_named: Iterable[str] = ()) -> Case:
    """Of the kernel that `--kernel` names, else of the one that has most of the constants named."""
    given = given_constants(args)
    named = {*given, *also_named}
    base = max(kinds_of(args), key=lambda kind: _fit(kind, named))()
    case = parse_model(args.model[1](), base, args.model[0], given) if args.model else Case(base.replace(given))
    replaced = case.config.replaced().items()
    ignored = (f"{name} is ignored, as {by} stands in for it." for name, by in replaced if name in named)
    return dataclasses.replace(case, notes=(*case.notes, *ignored))


def _fit(kind: type[Config], named: set[str]) -> tuple[int, int]:
    """How many of these constants it has, and then how few of them a list would stand in for."""
    specs = {name: spec for name, spec in kind.constants().items() if name in named}
    return len(specs), -sum(name in specs for spec in specs.values() for name in spec.replaces)


def flagged_config(args: argparse.Namespace, also_named: Iterable[str] = ()) -> Config:
    return flagged_case(args, also_named).config


def flagged_chip(args: argparse.Namespace, config: Config) -> Chip:
    return as_started(args, load_chip(args.chip if args.chip_chosen else config.default_chip))


def as_started(args: argparse.Namespace, chip: Chip) -> Chip:
    return chip.started(args.warm, "--warm" if args.warm else "--cold") if args.warm or args.cold else chip


def read_text(path: str) -> str:
    return decode(read_bytes(path), path)


def jobs(args: argparse.Namespace, also_named: Iterable[str] = (), chip: Chip | None = None) -> list[Job]:
    """Every configuration asked for. Bad input in any of them is refused before work starts."""
    if args.listing:
        return _listed_jobs(args)
    flagged = flagged_case(args, also_named)
    base = flagged.config
    chip, chosen = chip or flagged_chip(args, base), {*given_constants(args), *also_named}
    cases = [case for text in args.case for case in parse_case_string(text, base, chip, chosen)]
    if args.cases is not None:
        cases += parse_cases(read_text(args.cases), base, args.cases, chip=chip, chosen=chosen)
    look_up = functools.cache(lambda name: as_started(args, load_chip(name)))
    found = [
        Job(case.config, case.chip_for(chip, look_up), case.name, (*flagged.notes, *case.notes))
        for case in cases or [Case(base)]
    ]
    for job in found:
        Rules.of(job.config, job.chip).check_size()
    return found


def _listed_jobs(args: argparse.Namespace) -> list[Job]:
    own = _own_kernel(args)
    refused = ("case", "cases", "model", *(() if own else ("kernel",)))
    for name in [*given_constants(args), *(name for name in refused if getattr(args, name))]:
        raise InputError(f"a listing has no constants, so --listing cannot go with {flag_of(name)}")
    listings = [read_listing(path, own) for path in args.listing]
    chosen = load_chip(args.chip) if args.chip_chosen else None
    return [Job(Recorded(program=each), as_started(args, chosen or each.chip), each.file) for each in listings]


def only_job(args: argparse.Namespace, reason: str) -> Job:
    first, *others = jobs(args)
    if others:
        raise InputError(f"{reason} takes one configuration, not {1 + len(others)}")
    Rules.of(first.config, first.chip).rejections()  # raises what a compiler says
    return first
