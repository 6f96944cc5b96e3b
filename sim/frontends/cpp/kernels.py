"""A kernel whose instructions come from a C++ file. A launch file subclasses it."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sim.chips import Chip
from sim.frontends.cpp.builds import Build, Outline, build_of
from sim.frontends.cpp.offers import CppFacts, CppSearch
from sim.frontends.cpp.snapshot import Snapshot
from sim.frontends.cpp.source import LAUNCHES, REVISIONS, Call, Source
from sim.lang.config import SOURCE, Changes, Config, Value, constant
from sim.lang.guard import at, caller
from sim.lang.kernel import C, Constants, Kernel
from sim.lang.slips import MAX_BLOCKS, SETTINGS, whole
from sim.numerics.dtypes import dtype_named
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Region
from sim.program.program import Assumption, GlobalTensor, Program
from sim.program.sampling import Excerpt
from sim.support.errors import InputError

_DEFINITION = re.compile(r"[A-Za-z_]\w*(\([\w ,.]*\))?(=[^\n\r\0]*)?", re.A)
_PYTHON_ONLY = ("blocks", "groups", "second_phase", "unit_flag", "point_to_point")


class Loaded(Constants):
    """Constants that belong to one version of a C++ file. `load_kernel` adds this base."""

    _snapshot: ClassVar[Snapshot]
    _loading: ClassVar[functools.partial[type[Config]]]  # makes the class again, with no file

    revision: str = constant(
        REVISIONS[-1], "revision", "The library's: March's or August's.", SOURCE, choices=REVISIONS
    )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _restored, (self._loading, self.as_dict())


def _restored(loading: Callable[[], type[Config]], values: dict[str, Any]) -> Config:
    return loading()(**values)


def checked_call(text: str, blocks: int | None, cores: str) -> Call:
    if not isinstance(text, str) or not re.fullmatch(r"\s*\S.*\(.*\)[\s;]*", text, re.S):
        raise InputError(
            f"a call names a function and its arguments, as 'scale<256>(x, out, 24576)' does, not {text!r:.60}"
        )
    if cores not in ("", *LAUNCHES):
        raise InputError(f"a launch is {', '.join(LAUNCHES[:-1])} or {LAUNCHES[-1]}, not {cores!r:.40}")
    count = None if blocks is None else whole("blocks", blocks, 1, MAX_BLOCKS)
    return Call(text.strip().rstrip("; \t\n"), count, cores)


def checked_definition(text: str) -> str:
    if not _DEFINITION.fullmatch(text):
        raise InputError(f"a macro is given as NAME or NAME=VALUE, not {text[:60]!r}")
    return text


class CppKernel(Kernel[C]):
    """`class Mine(CppKernel[MyConstants])`. It needs `source`, and a `declare` that calls `launch`."""

    source: ClassVar[str] = ""  # the C++ file, from the launch file's folder
    include_dirs: ClassVar[Sequence[str]] = ()  # likewise
    _is_compiled = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if isinstance(cls.offers, tuple | list):
            cls.offers = (*cls.offers, CppSearch, CppFacts)
        for name in vars(cls).keys() & {*_PYTHON_ONLY, "cube", "vector", "items"}:
            raise InputError(f"a launch file has no {name}: that comes from the C++")

    def __init__(self, cfg: C, chip: Chip) -> None:
        super().__init__(cfg, chip)
        self._call: Call | None = None
        self._macros: dict[str, str] = {}
        self._names: dict[tuple[str, int], str] = {}
        self._stages: dict[str, str] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _PYTHON_ONLY:
            if name in SETTINGS:
                self.declared.sites[name] = caller()
            object.__setattr__(self, name, value)
        elif "declared" in vars(self):
            hint = "give it to self.launch" if name == "blocks" else "that comes from the C++"
            raise InputError(f"a launch file does not set self.{name}: {hint}")

    def launch(self, call: str, blocks: int | None = None, *, cores: str = "") -> None:
        """A `__global__` function on so many blocks, or a host function that launches one."""
        if self._call:
            raise InputError("a launch file has one launch")
        self._call, self._launched_at = checked_call(call, blocks, cores), caller()

    def define(self, name: str, value: Value = 1) -> None:
        """A macro, as -D gives one. It replaces one of that name on the command line."""
        self._macros[name] = checked_definition(f"{name}={int(value) if isinstance(value, bool) else value}")

    def table(self, name: str, values: ArrayLike, dtype: str = "int32") -> None:
        """An input whose contents are known, so that the kernel may read them as scalars."""
        given = np.atleast_2d(np.asarray(values))
        if given.dtype.kind not in "biuf" or not given.size:
            raise InputError(f"the table {name} must hold one number or more")
        given = given.reshape(-1, given.shape[-1])
        self.input(name, len(given), given.shape[1], dtype)
        with np.errstate(all="ignore"):
            held = self.declared.tables[name] = np.ascontiguousarray(given.astype(dtype_named(dtype)))
        if "int" in dtype and (held != given).any():
            raise InputError(f"the table {name} holds {given[held != given][0]}, which is no {dtype}")

    def name_buffer(self, space: str, address: int, name: str) -> None:
        """A better name than the source gives to what it assigns there."""
        if space not in ON_CHIP:
            raise InputError(f"the space must be one of {', '.join(ON_CHIP)}, not {space!r:.40}")
        self._names[space, whole("address", address)] = str(name)

    def name_stage(self, function: str, name: str) -> None:
        self._stages[str(function)] = str(name)

    def assume(self, name: str, buffers: str, claim: str, *, unavoidable: bool = False) -> None:  # type: ignore[override]
        """As in a Python kernel, of the buffer that findings give this name."""
        self.declared.assumptions.append(Assumption(str(name), str(buffers), str(claim), unavoidable))

    def buffers(self, *_: Any, **__: Any) -> Any:
        raise InputError("a launch file has no buffers: they come from the C++. Give one a name with self.name_buffer")

    def size(self, unit: Any) -> int | tuple[int, ...]:
        """By default from the lengths of a few blocks. Where those follow no line, the launch is not sampled."""
        return 0 if (lengths := self._build.lengths) is None else int(lengths[unit])

    @property
    def blocks(self) -> range:  # type: ignore[override]
        return range(0 if self._all_failures() else self._build.recording.blocks)

    @property
    def groups(self) -> int:  # type: ignore[override]
        return self._outline.groups

    @functools.cached_property
    def _build(self) -> Build:
        if not isinstance(config := self.cfg, Loaded):
            raise InputError(f"load the file of {type(self).__name__} with sim.load_kernel, which reads its C++ too")
        with at(self._defined_at):
            if not self._call:
                raise InputError(
                    "declare must say what to run, as in self.launch('scale<256>(x, out, 24576)', blocks=4)"
                )
        made, source = self.declared, config._snapshot.source
        kept = (each for each in source.defines if each.partition("=")[0] not in self._macros)
        source = Source(source.path, (*kept, *self._macros.values()), source.include_dirs)
        call = dataclasses.replace(
            self._call, revision=config.revision, tensors=made.tensors, tables=made.tables, names=self._names,
            stages=self._stages, assumptions=tuple(made.assumptions),
        )  # fmt: skip
        return build_of(dataclasses.replace(config._snapshot, source=source), call, self.chip, config)

    @property
    def _is_buildable(self) -> bool:
        return self.chip.split and not self.declared.failures

    @property
    def _outline(self) -> Outline:
        is_built = self._is_buildable and not self._all_failures()
        return self._build.outline if is_built else Outline((), {}, self.chip.cube_cores, LAUNCHES[0])

    def _begin_build(self) -> None:
        _ = self._is_buildable and self._build

    def _all_failures(self) -> Sequence[tuple[str, str]]:
        try:
            return self._build.recording.failures if self._is_buildable else self.declared.failures
        except InputError as error:
            if in_call := re.match(r"(?:the call|--call:\d+): (.*)", str(error), re.S):
                raise InputError(self._fault_of_call(in_call[1])) from None
            raise

    def _fault_of_call(self, cause: str) -> str:
        return "{}, line {}: in the call: {}".format(*self._launched_at, cause)

    def _all_regions(self) -> Sequence[Region]:
        return self._outline.regions

    def _all_tensors(self) -> dict[str, GlobalTensor]:
        return {**self._outline.tensors, **self.declared.tensors}

    def _called_function(self) -> str:
        return re.split(r"\s*[<(]", self._call.text)[0].rpartition("::")[2] if self._call else self.cfg.kernel

    def _cores_at_work(self) -> set[str]:
        return {"cube", "vector"} if (cores := self._outline.cores) == "mixed" else {cores}

    def _record(self, only: Excerpt | None) -> Program:
        program = self._build.program(only)
        return program if program.chip == self.chip else dataclasses.replace(program, chip=self.chip)

    @classmethod
    def _defaults(cls, snapshot: Snapshot) -> Changes:
        """Those of its constants that the C++ states."""
        return {}

    @classmethod
    def _source_from(cls, launch_file: str, flags: Source) -> Source:
        """With the macros and folders of the command line."""
        folders = [cls.include_dirs] if isinstance(cls.include_dirs, str | Path) else cls.include_dirs
        if not (cls.source and all(isinstance(each, str | Path) for each in (cls.source, *folders))):
            raise InputError(f'{cls.__name__} must name its C++ file, as in source = "kernel.cpp"')
        here = Path(launch_file).parent
        return Source(str(here / cls.source), flags.defines, (*flags.include_dirs, *(str(here / f) for f in folders)))


class Called(Constants):
    """A file and a call, with no launch file."""

    _call: ClassVar[Call]

    def describe(self) -> str:
        blocks = f" on {self._call.blocks} blocks" * ((self._call.blocks or 1) > 1)
        return f"{self._call.text}{blocks}, {super().describe()}"


class CalledKernel(CppKernel[Called]):
    def declare(self) -> None:
        self._call = self.cfg._call

    def _fault_of_call(self, cause: str) -> str:
        return f"--call for {self.cfg.kernel}: {cause}"
