"""Turns columns of call parameters into a program's tables, building each distinct template once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.program.instructions import CORES, Instruction
from sim.program.program import CALL, Ints, Template

Writer = Callable[..., Iterable[Instruction]]


class Builder:
    def __init__(self, blocks: int) -> None:
        self.templates: list[Template] = []
        self.spans = np.zeros((blocks, len(CORES), 2), np.int64)
        self._ids: dict[tuple[Any, ...], int] = {}
        self._calls: list[NDArray[np.void]] = []
        self._call_count = 0

    def templates_for(self, stage: str, on_cube: bool, write: Writer, **columns: ArrayLike) -> Ints:
        """For each row of the columns, the id of the template that `write(**row)` gives.

        Columns hold switches or small whole numbers from 0, and broadcast against each other.
        """
        values = [np.atleast_1d(column) for column in columns.values()]
        if any(column.size == 0 for column in values):
            return np.zeros(np.broadcast(*values).shape, np.int64)
        radices = [int(column.max()) + 1 for column in values]
        codes = np.zeros(np.broadcast(*values).shape, np.int64)
        for column, radix in zip(values, radices, strict=True):
            if radix > 1:
                codes *= radix
                codes += column
        ordered = np.sort(codes, axis=None)  # np.unique takes several times as long to find the inverse
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        ids = []
        for row in np.transpose(np.unravel_index(distinct, radices)).tolist():
            key = (write, *row)
            if key not in self._ids:
                self._ids[key] = len(self.templates)
                instructions = write(**dict(zip(columns, row, strict=True)))
                self.templates.append(Template(stage, on_cube, tuple(instructions)))
            ids.append(self._ids[key])
        return np.array(ids, np.int64)[np.searchsorted(distinct, codes)]

    def add_calls(self, template: ArrayLike, tile: ArrayLike, sub: ArrayLike, counts: ArrayLike) -> Ints:
        """Append consecutive streams of `counts` calls each, and return their spans."""
        calls = np.empty(np.size(template), CALL)
        calls["template"], calls["tile"], calls["sub"] = template, tile, sub
        ends = self._call_count + np.cumsum(counts, dtype=np.int64)
        self._calls.append(calls)
        self._call_count += len(calls)
        return np.stack([ends - np.asarray(counts), ends], axis=-1)

    @property
    def calls(self) -> NDArray[np.void]:
        return np.concatenate(self._calls)
