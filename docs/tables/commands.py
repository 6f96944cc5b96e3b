"""Tables of the commands, their flags and our kernels' constants."""

import argparse
import functools
import re
from collections.abc import Callable

from docs.tables.markdown import code, table
from explorer.cli import _parser
from explorer.cli.options import flag_of
from sim.kernels.registry import CONFIGS
from sim.lang.config import Config, plain_name, spell_value

_CONSTANTS = {flag_of(name) for kind in CONFIGS.values() for name in kind.constants()}


def _commands() -> dict[str, argparse.ArgumentParser]:
    (chooser,) = (each for each in _parser()._actions if isinstance(each, argparse._SubParsersAction))
    return dict(chooser.choices)


def _flags(parser: argparse.ArgumentParser) -> dict[str, str]:
    """Each with its help, but for constants and --help itself."""
    found = {}
    for action in parser._actions:
        if not {"--help", *_CONSTANTS} & {*action.option_strings}:
            value = action.metavar or "|".join(action.choices or [action.dest.upper()] * (action.nargs != 0))
            found[f"{'/'.join(action.option_strings)} {value}".strip()] = (action.help or "").replace("%%", "%")
    return found


def _shared() -> dict[str, str]:
    """The flags of every command that takes a kernel."""
    takers = [_flags(parser) for parser in _commands().values() if "--kernel" in parser._option_string_actions]
    return {flag: text for flag, text in takers[0].items() if all(flag in each for each in takers)}


def commands() -> str:
    shared, rows = _shared().keys(), []
    for name, parser in _commands().items():
        flags = _flags(parser)
        own = [flag.split()[0].split("/")[0] for flag in flags if flag not in shared or not shared <= flags.keys()]
        rows.append([code(name) + " †" * (shared <= flags.keys()), parser.description, code(*own)])
    return table(["Command", "Does", "Its own arguments"], rows)


def shared_flags() -> str:
    rows = ([code(flag), re.sub(r"__\w+__", r"`\g<0>`", text)] for flag, text in _shared().items())
    return table(["Flag", "Meaning"], rows)


def constants(kind: type[Config]) -> str:
    """Those that an earlier kernel has with the same meaning are only named."""
    earlier = list(CONFIGS.values())[: list(CONFIGS.values()).index(kind)]
    told = {(name, spec.doc) for each in earlier for name, spec in each.constants().items()}
    rows, repeated = [], []
    for name, spec in kind.constants().items():
        default = spell_value(spec.default)
        if (name, spec.doc) in told:
            repeated.append(f"`{name}={default}`")
        else:
            label = f" ({spec.label})" * (plain_name(spec.label) != plain_name(name))
            others = f" One of {code(*spec.choices)}." * bool(spec.choices)
            rows.append([code(name) + label, default, spec.doc + others])
    also = f"\n\nAs above, with these defaults: {', '.join(repeated)}." * bool(repeated)
    return table(["Constant", "Default", "Meaning"], rows) + also


TABLES: dict[str, Callable[[], str]] = {
    "commands": commands,
    "shared-flags": shared_flags,
    **{f"constants-{name}": functools.partial(constants, kind) for name, kind in CONFIGS.items()},
}
