"""A listing's file, of our kernels or of the user's."""

import dataclasses
from collections.abc import Mapping

from sim.frontends.listing import reader
from sim.kernels.registry import CONFIGS
from sim.lang.config import Config
from sim.program.program import Program
from sim.support.files import PathLike, as_text, decode, read_bytes


def read_listing(path: PathLike, kernel: type[Config] | None = None) -> Program:
    """`kernel` is the user's own that it was written from, which has the reference."""
    return listing_in(read_bytes(path), as_text(str(path)), kernel)


def listing_in(
    data: bytes, name: str, kernel: type[Config] | None = None, *, known: Mapping[str, type[Config]] = CONFIGS
) -> Program:
    return dataclasses.replace(parse_listing(decode(data, name), name, kernel, known=known), file_bytes=data)


def parse_listing(
    text: str, name: str = "listing", kernel: type[Config] | None = None, *, known: Mapping[str, type[Config]] = CONFIGS
) -> Program:
    """Raises InputError with the number of a bad line.

    Without `kernel`, the one that the header names is looked up in `known`. That name never runs a file.
    """
    return reader.parse(text, name, lambda named: kernel or known.get(named))
