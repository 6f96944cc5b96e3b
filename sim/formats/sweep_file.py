"""A sweep's CSV. Rows are appended as they finish, so the file is also what an interrupted sweep resumes from."""

import contextlib
import csv
import hashlib
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import filelock

from sim.chips import Chip
from sim.formats.saved import FORMAT_VERSION
from sim.formats.table import csv_line
from sim.kernels.loading import files_of, flags_of
from sim.kernels.registry import forms_of
from sim.lang.config import Config
from sim.support.errors import InputError
from sim.support.files import PathLike, decode, read_bytes, writable_target, write_atomically, writing

_COPIED = ("verdict", "time_us", "kernel_us", "tflops", "evidence", "workspace_bytes", "l1_bytes", "ub_bytes")
_OUTCOME = (*_COPIED, "instructions", "gm_bytes_read", "gm_bytes_written", "findings", "fix", "bottleneck")


class Entry(NamedTuple):
    """What one row is about."""

    config: Config
    chip: Chip
    name: str = ""


@contextlib.contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keeps other sweeps out of this file. The system frees the lock of a sweep that is killed."""
    target = writable_target(path)
    # Not the file itself, which is replaced whenever its rows are put in order.
    marker = target.with_name(f".sweep-{_digest(os.path.normcase(target.name))}.lock")
    lock = filelock.FileLock(marker, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another sweep is writing {path}. Wait for it, or name another file") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            marker.unlink()  # while it is held: filelock does not accept a lock on a deleted file
        lock.release()


class SweepFile:
    """Opening it reads the rows that are already there, and refuses a file with anything else in it."""

    def __init__(self, path: PathLike, entries: Sequence[Entry], release: str) -> None:
        self.path, self._entries = Path(path), entries
        self._constants = list(dict.fromkeys(name for entry in entries for name in entry.config.constants()))
        self._titles = ["format_version", "kernel", "name", "chip", *self._constants, "model", *_OUTCOME, "checksum"]
        one_of_each = {(type(entry.config), entry.chip): entry for entry in entries}
        self._models = {key: _model(entry, release) for key, entry in one_of_each.items()}
        self._lines: dict[int, str] = {}
        self.original: Path | None = None  # the copy of a file that had an older format
        if self.path.is_file():
            self._resume(read_bytes(path, limit=2**30, resumed=True))
        self.put_in_order()  # also drops a torn last line, and shows now that the path can be written

    @property
    def missing(self) -> list[int]:
        """The indices of the entries that have no row yet."""
        return [index for index in range(len(self._entries)) if index not in self._lines]

    def rows(self) -> Iterator[dict[str, str]]:
        """In the entries' order, as text."""
        return csv.DictReader((self._lines[index] for index in sorted(self._lines)), self._titles)

    def add(self, index: int, result: Mapping[str, Any]) -> None:
        """`result` is the entry's `Result.to_dict()`."""
        if index in self._lines:
            return
        entry = self._entries[index]
        line = _line([*self._identity(entry), *_outcome(entry.config, result)])
        with writing(self.path), self.path.open("ab") as file:
            file.write(line.encode())
        self._lines[index] = line

    def put_in_order(self) -> None:
        lines = [csv_line(self._titles), *(self._lines[index] for index in sorted(self._lines))]
        write_atomically(self.path, "".join(lines))

    def _identity(self, entry: Entry) -> list[object]:
        constants = entry.config.as_dict()
        names = (" ".join(name.split()) for name in (entry.name, entry.chip.name))  # a row is one line
        values = (constants.get(name) for name in self._constants)
        return [FORMAT_VERSION, entry.config.kernel, *names, *values, self._models[type(entry.config), entry.chip]]

    def _resume(self, data: bytes) -> None:
        whole, _, torn = data.rstrip(b"\0").rpartition(b"\n")  # a crash of the machine can leave zeros
        if whole and _is_intact(_cells(torn.decode(errors="replace"))):  # an editor took only its line ending
            whole, torn = whole + b"\n" + torn, b""
        header = csv_line(self._titles)
        if not whole and header.encode().startswith(torn):
            return
        first, *lines = (line.rstrip("\r") for line in decode(whole, str(self.path)).split("\n"))
        is_first = any(line.startswith("1,") for line in (*lines, torn[:2].decode("latin-1")))
        lacking = set(self._titles) - set(_cells(first))
        later = {name for entry in self._entries for name in forms_of(entry.config).later_constants}
        if first.startswith("format_version,") and (is_first or (lacking and lacking <= later)):
            self._migrate(data, _cells(first), lines, 1 if is_first else 2)
            return
        if f"{first}\n" != header:
            self._refuse("its first line is not this sweep's header")
        start = f"{FORMAT_VERSION},".encode()
        if not start.startswith(torn[: len(start)]):
            self._refuse("its last line is not a sweep's row")

        unclaimed: defaultdict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for index, entry in enumerate(self._entries):
            unclaimed[tuple(_cells(csv_line(self._identity(entry))))].append(index)
        for number, line, cells in self._written(lines):
            identity = tuple(cells[: self._titles.index("model") + 1])
            if identity not in unclaimed:
                remodelled = any(known[:-1] == identity[:-1] for known in unclaimed)
                own = dict.fromkeys(entry.config.kernel for entry in self._entries if files_of(entry.config))
                others = (
                    "".join(f"another version of {name}, " for name in own) + "other chip figures or another release"
                )
                cause = f"was made with {others}" if remodelled else "is not in this grid"
                self._refuse(f"line {number} {cause}")
            if unclaimed[identity]:  # else a repeat, as in files that were joined
                self._lines[unclaimed[identity].popleft()] = f"{line}\n"

    def _migrate(self, data: bytes, titles: Sequence[str], lines: Sequence[str], version: int) -> None:
        """Sets an earlier release's file aside, if it is of this grid. Its times and fixes are an earlier model's."""
        if [title for title in self._titles if title in titles] != titles or "checksum" not in titles:
            self._refuse("its first line is not this sweep's header")
        named = [title for title in titles[1:] if title not in ("model", *_OUTCOME, "checksum")]
        places = set()
        for entry in self._entries:
            if (changed := entry.config.changes_from(type(entry.config)()).keys()) <= {*titles}:
                identity = dict(zip(self._titles, _cells(csv_line(self._identity(entry))), strict=False))
                then = {n: str(v) for n, v in forms_of(entry.config).earlier_defaults.items() if n not in changed}
                places |= {tuple(cells[title] for title in named) for cells in (identity, identity | then)}
        for number, _, cells in self._written(lines):
            row = dict(zip(titles, cells, strict=False))
            if len(cells) != len(titles) or tuple(row[title] for title in named) not in places:
                self._refuse(f"line {number} is not in this grid")
        self.original = self.path.with_name(f"{self.path.name}.v{version}")
        if self.original.exists() and read_bytes(self.original, limit=2**30) != data:
            self._refuse(f"it is of format version {version}, and {self.original} is in the way of its copy")
        write_atomically(self.original, data)

    def _written(self, lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
        """Each row with its line's number and its cells."""
        for number, line in enumerate(lines, 2):
            if line.strip():
                cells = _cells(line)
                if not _is_intact(cells):
                    self._refuse(f"line {number} is not as a sweep wrote it")
                yield number, line, cells

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.path} exists and cannot be resumed: {cause}. Delete it, or name another file")


def _line(cells: Sequence[object]) -> str:
    return csv_line([*cells, _digest(_cells(csv_line(cells)))])


def _is_intact(cells: list[str]) -> bool:
    return cells[-1:] == [_digest(cells[:-1])]


def _cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line], strict=True), [])
    except csv.Error:
        return []


def _digest(content: object) -> str:
    """The letter keeps a spreadsheet from reading a number."""
    return "x" + hashlib.sha256(json.dumps(content).encode()).hexdigest()[:10]


def _model(entry: Entry, release: str) -> str:
    """Whatever a row's results depend on, beside its constants."""
    texts = [hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest() for text in files_of(entry.config).values()]
    unset = entry.chip.optional().items()  # files that were written before such a figure existed still hold
    figures = dict(figure for figure in entry.chip.values().items() if figure not in unset)
    return _digest([release, figures, *texts, *flags_of(entry.config)])


def _outcome(config: Config, result: Mapping[str, Any]) -> list[object]:
    moved = result["gm_bytes"] or {}
    return [
        *(result[key] for key in (*_COPIED, "instructions")),
        moved.get("read"),
        moved.get("written"),
        " ".join(finding["rule"] for finding in result["findings"]),
        config.spell(result["fix"] or {}),
        result["bottleneck"],
    ]
