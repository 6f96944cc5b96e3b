"""The files behind a run, as text, and which of their lines call which."""

import itertools
import linecache
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from sim import Result
from sim.analysis.accesses import accesses
from sim.checker.findings import Finding, Overwrite
from sim.engine.trace import Trace
from sim.frontends.recorded import Recorded
from sim.kernels.loading import files_of
from sim.lang.guard import path_of
from sim.program.program import Program
from sim.program.sites import Frame, spell_site
from sim.support.files import readable

_LINE_END = re.compile(r"\r\n?|\n")  # compilers take no form feed for one


class File(NamedTuple):
    name: str  # its own, unless another file has that too
    language: str
    lines: tuple[str, ...]


class Sources:
    """A line's key is its site, `NAME:LINE`. A key is only ever looked up here, and never opened as a path."""

    def __init__(self, result: Result) -> None:
        programs, self._trace = _programs(result), result.trace
        sites = dict.fromkeys(site for program in programs for _, site in program.lines() if site)
        texts = _texts(result, programs, dict.fromkeys(frame.path for site in sites for frame in reversed(site)))
        self._names = _distinct_names(texts)
        kind = programs[0].language if programs else "c++" if result.config.is_compiled else "python"
        self.files = {
            self._names[path]: File(self._names[path], "python" if path.endswith(".py") else kind, _lines(text))
            for path, text in texts.items()
        }
        self.callers: dict[str, dict[str, None]] = defaultdict(dict)  # of each line that issues, in order
        self.callees: dict[str, dict[str, None]] = defaultdict(dict)
        self._spelled: dict[str, str] = {}
        for site in sites:
            keys = [self.key(frame) for frame in site]
            self._spelled.update(zip(map(str, site), keys, strict=True))
            for inner, outer in itertools.pairwise(keys):
                self.callers[inner][outer] = self.callees[outer][inner] = None

    def key(self, frame: Frame) -> str:
        name = self._names.get(frame.path)
        return f"{name}:{frame.line}" if name else str(frame)

    def key_of_site(self, site: str) -> str:
        return self._spelled.get(site, site)

    def has(self, key: str) -> bool:
        name, _, number = key.rpartition(":")
        is_number = re.fullmatch("[1-9][0-9]{0,8}", number)
        return bool(is_number) and name in self.files and int(number) <= len(self.files[name].lines)

    def file_of(self, key: str) -> File:
        return self.files[place_of_key(key)[0]]

    def text(self, key: str) -> str:
        return self.file_of(key).lines[place_of_key(key)[1] - 1].strip() if self.has(key) else ""

    def named_by(self, finding: Finding) -> list[str]:
        """The lines of its instructions, of the accesses that a rule describes, or that its message names."""
        sites = [line.site for line in finding.instructions]
        if not sites and finding.overwrite and self._trace:
            sites = list(_sites_of(finding.overwrite, self._trace))
        for name in [] if sites else self.files:
            sites += re.findall(rf"(?<![\w.]){re.escape(name)}:\d+", finding.message)
        return [key for key in dict.fromkeys(map(self.key_of_site, sites)) if self.has(key)]


def _sites_of(clash: Overwrite, trace: Trace) -> Iterator[str]:
    for stage, writes in ((clash.writer, True), (clash.reader, False)):
        rows = accesses(trace, clash.buffer, stage if stage in trace.program.stages else None, writes_only=writes)
        yield from (spell_site(trace.sites[number]) for number in trace.site_of(rows)[-1:].tolist())


def place_of_key(key: str) -> tuple[str, int]:
    name, _, number = key.rpartition(":")
    return name, int(number or 0)


def _programs(result: Result) -> list[Program]:
    """A sampled launch may have proved lines that its timeline lacks."""
    held = result.trace and result.trace.program, result.proof and result.proof.program
    given = result.config.program if isinstance(result.config, Recorded) else None
    return list({id(program): program for program in (*held, given) if program}.values())


def _texts(result: Result, programs: list[Program], paths: Iterable[str]) -> dict[str, str]:
    """Of the files that issue instructions, as they were when they ran. With no program, the kernel's own."""
    config = result.config
    if isinstance(config, Recorded):
        if config.program.file:  # a listing is data, so nothing that it names is read
            return dict(config.program.sources)
        config = config.origin or config
    known = {path: readable(data, path) for path, data in files_of(config).items()}
    if not programs:
        return known or dict(_python_texts([path_of(config) or ""]))
    for program in programs:
        known |= program.sources
    known |= _python_texts(path for path in paths if path not in known and programs[0].language == "python")
    return {path: known[path] for path in paths if path in known}


def _python_texts(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Of code that has run in this process: ours, a module that a kernel imports, or a notebook's cell."""
    for path in paths:
        if lines := linecache.getlines(path):
            yield path, "".join(lines)


def _lines(text: str) -> tuple[str, ...]:
    *lines, last = _LINE_END.split(text)
    return (*lines, last) if last else tuple(lines)


def _distinct_names(paths: Iterable[str]) -> dict[str, str]:
    """Namesakes get as many of their folders as tell them apart."""
    depths = dict.fromkeys(paths, 1)
    while True:
        names = {path: "/".join(PurePath(os.path.normpath(path)).parts[-depth:]) for path, depth in depths.items()}
        counts = Counter(names.values())
        alike = [path for path, name in names.items() if counts[name] > 1 and depths[path] < len(PurePath(path).parts)]
        if not alike:
            return names
        depths |= {path: depths[path] + 1 for path in alike}
