"""A snapshot, built for one call. Chips that differ only in their speeds share a build."""

import dataclasses
import functools
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sim.chips import Chip
from sim.frontends.cpp.snapshot import Copy, Snapshot
from sim.frontends.cpp.source import Call
from sim.program.memory_map import Region
from sim.program.program import GlobalTensor, Ints, Program
from sim.program.sampling import Excerpt, evenly, scattered
from sim.support.errors import InputError, PastLimit

if TYPE_CHECKING:
    from sim.frontends.cpp.recording import CppRecording

_MOST_KEPT = 16
_PROBES, _EVEN = 12, 0.05  # blocks; and the share of the mean length by which one may miss the line through the others


class Outline(NamedTuple):
    """What a Python kernel would have declared."""

    regions: Sequence[Region]
    tensors: Mapping[str, GlobalTensor]
    groups: int
    cores: str


class Build:
    """The compilers start as soon as it is made."""

    def __init__(self, snapshot: Snapshot, call: Call, chip: Chip, origin: Any) -> None:
        self._snapshot, self._arguments, self._lock = snapshot, (call, chip, origin), threading.Lock()
        self._copy: Copy | None = None
        self._is_checked = False
        self._start()

    def _start(self) -> None:
        from sim.frontends.cpp.recording import CppRecording

        self._copy = None if self._snapshot.is_on_disk() else Copy(self._snapshot)
        self._started = CppRecording((self._copy or self._snapshot).source, *self._arguments)

    @property
    def recording(self) -> "CppRecording":
        """If a file was saved while the compilers read it, they start again on a copy."""
        while not self._is_checked:
            started, is_of_copy = self._started, bool(self._copy)
            try:
                _ = started.failures
            except InputError:
                if is_of_copy or self._snapshot.is_on_disk():
                    raise
            with self._lock:
                if started is self._started:
                    self._is_checked = is_of_copy or self._snapshot.is_on_disk()
                    if not self._is_checked:
                        self._start()
        return self._started

    def program(self, only: Excerpt | None) -> Program:
        return _whole(self) if only is None else self.recording(only)

    @functools.cached_property
    def outline(self) -> Outline:
        try:
            program = self.program(None)
        except PastLimit:
            program = self.program(dict.fromkeys(evenly(self.recording.blocks, 2)))
        return Outline(program.regions, program.tensors, program.groups, program.cores)

    @functools.cached_property
    def lengths(self) -> Ints | None:
        """Each block's instructions, from a few blocks. None unless a few others bear that out."""
        count = self.recording.blocks
        known, others = evenly(count, _PROBES), scattered(count, _PROBES)
        lengths = np.interp(np.arange(count), known, self.recording.lengths(known))
        is_even = np.abs(lengths[others] - self.recording.lengths(others)).max() <= _EVEN * lengths.mean()
        return lengths.round().astype(np.int64) if is_even else None


@functools.lru_cache(maxsize=2)
def _whole(build: Build) -> Program:
    return build.recording(None)


_kept, _keeping = OrderedDict[Hashable, Build](), threading.Lock()


def build_of(snapshot: Snapshot, call: Call, chip: Chip, origin: Hashable) -> Build:
    """The call must follow from the origin and the chip."""
    shape = tuple(value for value in chip.values().values() if not isinstance(value, float))
    tables = tuple(each.tobytes() for each in call.tables.values())
    key = snapshot, origin, shape, repr(dataclasses.replace(call, tables={})), tables
    with _keeping:
        _kept[key] = build = _kept.pop(key, None) or Build(snapshot, call, chip, origin)
        if len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    return build
