"""The files of one kernel or listing: which can be edited, what they become, and the diff."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from sim.frontends.cpp.snapshot import absolute
from sim.patching.cpp import CppText
from sim.patching.diffs import unified_diff
from sim.patching.listing import ListingText
from sim.patching.python import PythonText
from sim.patching.text import Text, Uneditable
from sim.waits.changes import Edit

_LANGUAGES: dict[str, type[Text]] = {"c++": CppText, "python": PythonText, "listing": ListingText}


class Files:
    def __init__(self, texts: Mapping[str, bytes], language: str, shifts: Mapping[str, int] | None = None) -> None:
        """One of our kernels is one text, and has `shifts`: how many lines lower each of its files stands in that."""
        self.texts, self.language, self._read = texts, language, dict[str, Text]()
        self._real = {path: self._located(path) for path in texts}
        self._shifts, self._own_path = shifts or {}, functools.cache(self._find)

    def _located(self, path: str) -> Path:
        """A patch cannot pass a link. A listing's name may be an upload's, which is never looked up."""
        return Path(absolute(path)) if self.language == "listing" else Path(path).resolve()

    def _find(self, path: str) -> str | None:
        """For a site's path, which may be that of a copy in a temporary folder."""
        same = [own for own, real in self._real.items() if self._located(path) == real]
        return max(same or [own for own in self.texts if path.endswith(own)], key=len, default=None)

    def edited(self, edits: Iterable[Edit]) -> dict[str, bytes]:
        """Those that change. Raises Uneditable."""
        by_file = defaultdict[str, list[Edit]](list)
        for edit in edits:
            if (shift := self._shifts.get(edit.line.path)) is not None:
                edit = edit._replace(line=edit.line._replace(path=next(iter(self.texts)), line=edit.line.line + shift))
            if (own := self._own_path(edit.line.path)) is None:
                raise Uneditable("it lies in the library" if self.texts else "there is no file to edit")
            by_file[own].append(edit)
        for path in by_file.keys() - self._read.keys():
            beside = (text for own, text in self.texts.items() if own != path)
            self._read[path] = _LANGUAGES[self.language](self.texts[path], beside, self.is_header(path))
        return {path: self._read[path].edited(each) for path, each in by_file.items()}

    def is_header(self, path: str) -> bool:
        """The kernel's own C++ comes first, after a launch file."""
        return self.language == "c++" and path != next(own for own in self.texts if not own.lower().endswith(".py"))

    def obstacle(self, edit: Edit) -> str:
        """Why it cannot be made, if so."""
        try:
            self.edited([edit])
        except Uneditable as reason:
            return str(reason)
        return ""

    def folder(self, changed: Iterable[str]) -> Path:
        """Where to apply the diff: here, unless a file lies elsewhere."""
        folders = [self._real[path].parent for path in changed]
        if not self._shifts and all(each.is_relative_to(Path.cwd()) for each in folders):
            return Path.cwd()
        return Path(os.path.commonpath(folders))

    def diff(self, changed: Mapping[str, bytes]) -> bytes:
        return b"".join(
            unified_diff(self._real[path].relative_to(self.folder(changed)).as_posix(), self.texts[path], text)
            for path, text in sorted(changed.items())
        )
