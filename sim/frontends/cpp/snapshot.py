"""One version of a C++ kernel's files. It can be built after they have changed, and on a machine that lacks them."""

import dataclasses
import functools
import itertools
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sim.frontends.cpp.source import Source, last_read
from sim.support.errors import PastLimit
from sim.support.files import read_bytes

SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".cce", ".hpp", ".h")
MAX_FILES, MAX_FILE_BYTES = 2_000, 16 * 2**20
# Whatever the conditions around it, since those differ by chip. Any other header's name may reach a macro's #include.
_NAMED = re.compile(
    rb'include(?:_next)?[ \t(]*(?:"(?P<near>[^"\n]+)"|<(?P<far>[^>\n]+)>)|"(?P<maybe>[\w./+-]+\.(?:h|hh|hpp|inc|inl))"'
)


@dataclass(frozen=True)
class Snapshot:
    source: Source  # with absolute paths
    files: tuple[tuple[str, bytes], ...] = dataclasses.field(repr=False)  # the file itself first
    absent: tuple[str, ...] = dataclasses.field(repr=False)  # where an included file was looked for in vain

    @classmethod
    def of(cls, source: Source, texts: Mapping[str, bytes]) -> Self:
        """From the disk, but for the files in `texts`."""
        path = absolute(source.path)
        files = {path: texts[path] if path in texts else read_bytes(source.path, MAX_FILE_BYTES)}
        source = Source(path, source.defines, tuple(map(absolute, source.include_dirs)))
        named = functools.partial(_places, folders=source.include_dirs)
        unread = [named(path, files[path]), named(path, os.fsencode("\n".join(source.defines)))]
        absent: dict[str, None] = {}
        for places in itertools.chain(unread, [iter(read_by_builds(path))]):
            for place in places:
                if place in files or place in absent:
                    continue
                if place not in texts and not os.path.isfile(place):  # noqa: PTH113
                    absent[place] = None
                    continue
                if len(files) == MAX_FILES:
                    raise PastLimit(f"{Path(path).name} includes more files than the limit of {MAX_FILES:,}")
                files[place] = texts[place] if place in texts else read_bytes(place, MAX_FILE_BYTES)
                unread.append(named(place, files[place]))
        return cls(source, tuple(files.items()), tuple(absent))

    @functools.cached_property
    def text(self) -> str:
        """Of all its files, to search in."""
        return "\n".join(text.decode(errors="replace") for _, text in self.files)

    def is_on_disk(self) -> bool:
        try:
            is_same = all(Path(path).read_bytes() == text for path, text in self.files)
        except OSError:
            return False
        return is_same and not any(map(os.path.isfile, self.absent))


class Copy:
    """A snapshot's files in a temporary folder, which lasts as long as this does."""

    def __init__(self, snapshot: Snapshot) -> None:
        root, source = tempfile.mkdtemp(prefix="fa-explorer-"), snapshot.source
        weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        self.source = Source(root + source.path, source.defines, tuple(root + each for each in source.include_dirs))
        for folder in self.source.include_dirs:
            Path(folder).mkdir(parents=True, exist_ok=True)
        for path, text in snapshot.files:
            Path(root + path).parent.mkdir(parents=True, exist_ok=True)
            Path(root + path).write_bytes(text)


def read_by_builds(path: str) -> list[str]:
    """They know of headers whose names a macro puts together."""
    return sorted(
        {absolute(each) for source, files in list(last_read.items()) if source.path == path for each in files}
    )


def absolute(path: str | os.PathLike[str]) -> str:
    """Links stay as they are, since a compiler looks for headers beside the name that it was given."""
    return os.path.abspath(path)  # noqa: PTH100


def _places(path: str, text: bytes, folders: tuple[str, ...]) -> Iterator[str]:
    """Where the files that a text names may be."""
    for match in _NAMED.finditer(text):
        name = os.fsdecode(match["near"] or match["far"] or match["maybe"]).replace("\0", "")
        if not match["far"]:
            yield absolute(Path(path).parent / name)
        if not name.startswith("pto/"):  # a copy of the library is never read
            yield from (absolute(Path(folder) / name) for folder in folders)
