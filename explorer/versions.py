"""The versions of a served kernel's file. Each save that differs gives a new class of constants."""

import weakref
from collections.abc import Mapping
from typing import NamedTuple

from sim import InputError
from sim.lang.config import Config, Value


class Version(NamedTuple):
    number: int
    saved_at: str
    start: Mapping[str, Value]  # its defaults, with what the command line sets

    def __str__(self) -> str:
        return f"version {self.number}"


VERSIONS: weakref.WeakKeyDictionary[type[Config], Version] = weakref.WeakKeyDictionary()


def version_of(config: Config) -> Version | None:
    return VERSIONS.get(type(config))


def is_other_version(config: Config, other: Config) -> bool:
    return config.kernel == other.kernel and type(config) is not type(other)


def carried(config: Config, start: Config) -> tuple[Config, list[str]]:
    """`start` with the constants that were changed in another version's `config`, and a sentence for each it refuses.

    A constant that was left alone follows its default, so that an edit of the default shows.
    """
    before = version.start if (version := version_of(config)) else {}
    return with_what_fits(start, {name: value for name, value in config.as_dict().items() if before.get(name) != value})


def with_what_fits(config: Config, changes: Mapping[str, object]) -> tuple[Config, list[str]]:
    try:
        return config.replace(changes), []  # together, since one may be legal only with another
    except InputError:
        lost = []
    for name, value in changes.items():
        try:
            config = config.replace({name: value})
        except InputError as error:
            lost.append(
                f"{config.spell({name: value})} is not kept: {str(error).rstrip('.')}{'.' * ('?' not in str(error))}"
            )
    return config, lost
