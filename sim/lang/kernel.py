"""What a kernel's author subclasses: its constants, and the kernel itself."""

import dataclasses
import inspect
import numbers
import re
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from sim.chips import Chip, preset
from sim.lang.config import Config, Value, constant
from sim.lang.core import Core
from sim.lang.guard import Where, caller, definer, guarded
from sim.lang.memory import Buffers, Matrix, Place, Turn, fp32
from sim.lang.modules import file_name, reduced
from sim.lang.signals import Flag, Ring
from sim.lang.slips import SETTINGS, check_amount, check_methods, whole
from sim.program.instructions import ALIGNMENT, ELEMENT_BYTES, LAYOUTS, ON_CHIP, padded
from sim.program.memory_map import Region
from sim.program.program import Assumption, Fifo, GlobalTensor
from sim.program.scratch import library_scratch
from sim.support.errors import InputError, PastLimit

GLOBAL = "global"
MAX_TENSOR_BYTES = 2**44


def _with_guard(validate: Callable[[Any], None]) -> Any:
    """A slip gets its line. A refusal stays as it is: the value is at fault, not the file."""

    def run(config: Any) -> None:
        with guarded(config):
            try:
                return validate(config)
            except InputError as error:
                refusal = error
        raise refusal

    return run


@typing.dataclass_transform(kw_only_default=True, frozen_default=True)
class Constants(Config):
    """Give each constant a type and a default: `rows: int = 256`, or `rows: int = constant(256, "ROWS", "Help.")`.

    The first form takes values up to 2³¹ − 1. The class may have methods and properties.
    """

    body: ClassVar[type["Kernel[Any]"]]
    _variants: ClassVar[tuple[type["Kernel[Any]"], ...]] = ()  # which take its place on some chips

    def __init_subclass__(cls) -> None:
        if not isinstance(cls.default_chip, str):
            raise InputError('default_chip is the name of a preset, as in default_chip = "A5"')
        preset(cls.default_chip)
        for name, kind in inspect.get_annotations(cls).items():
            if "ClassVar" in str(kind):
                continue
            default: Any = cls.__dict__.get(name)
            if hasattr(Constants, name) or name in ("body", "chip", "kernel", "model"):
                raise InputError(f"a constant cannot be named {name}")
            if type(default) in (int, bool, str, tuple):
                setattr(cls, name, constant(default, name.upper(), maximum=2**31 - 1))
            elif not isinstance(default, dataclasses.Field):
                raise InputError(f"the constant {name} needs a default: a whole number, True or False, or a choice")
        for name in vars(cls).keys() - inspect.get_annotations(cls).keys():
            if any(name in base.constants() for base in cls.__bases__ if issubclass(base, Constants)):
                raise InputError(f"to give {name} another default, repeat its type: {name}: int = …")
        if "__post_init__" in vars(cls):
            cls.__post_init__ = _with_guard(cls.__post_init__)  # type: ignore[method-assign]
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.is_builtin = cls.__module__.startswith("sim.")
        if "kernel" not in vars(cls):
            cls.kernel = file_name(sys.modules.get(cls.__module__)) or cls.__name__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return reduced(self) or super().__reduce_ex__(protocol)


C = TypeVar("C", bound=Constants)


class Kernel(Generic[C]):
    """`class Mine(Kernel[MyConstants])`. It needs `declare`, and `cube` or `vector` or both."""

    _defined_at: ClassVar[Where]
    _constants: ClassVar[type[Constants]]
    _is_compiled: ClassVar[bool] = False
    cfg: C
    chip: Chip
    blocks: Iterable[int] = (0,)  # in the order in which they start. `Core.block` is one of these
    groups: int  # the core groups to use: all, unless it is set
    second_phase: int | None = None  # so many blocks must have ended before the next starts
    unit_flag = False  # the hardware orders mmads and the stores of their accumulators
    point_to_point = False  # the cube has a flag for each vector core, so its set and wait are two instructions each
    tolerance: float | None = None  # of the replay. By default it follows from the narrowest type in use
    flops: float | None = None  # by default, those of the mmads
    search_space: Mapping[str, Sequence[Value]] = {}  # for tune and fix: the values to try of each constant
    offers: ClassVar[Sequence[Any]] = ()  # subclasses of Rules, and of the other offers

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._defined_at = definer()
        check_methods(cls)
        if "offers" not in vars(cls) and cls.__mro__[1].__module__ != cls.__module__:
            cls.offers = ()  # they speak of another file's instructions
        is_variant = cls._defines("is_for")
        bases = [base for base in cls.__dict__.get("__orig_bases__", ()) if _is_kernel(typing.get_origin(base))]
        for constants in (typing.get_args(base)[0] for base in bases if not base.__parameters__):
            if not (isinstance(constants, type) and issubclass(constants, Constants)):
                raise InputError("Kernel[…] takes a subclass of Constants")
            cls._constants = constants
            if _home(constants.__dict__.get("body", cls)) != _home(cls):
                raise InputError(f"{constants.__name__} belongs to another kernel: make a subclass of it for this one")
            constants._variants = vars(constants).get("_variants", ())  # those of a base are for another kernel
            if not is_variant:
                constants.body = cls
        inherited = getattr(cls, "_constants", None)
        if inherited and is_variant:
            inherited._variants = (cls, *inherited._variants)
        elif inherited and _home(inherited.body) == _home(cls):  # a subclass takes over from its base
            inherited.body = cls

    @classmethod
    def _defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Kernel, method)

    # A kernel in C++ knows these only once it is built.

    def _begin_build(self) -> None:
        """Begin what the others would wait for."""

    def _all_failures(self) -> Sequence[tuple[str, str]]:
        return self.declared.failures

    def _all_regions(self) -> Sequence[Region]:
        return list(self.declared.regions.values())

    def _all_tensors(self) -> Mapping[str, GlobalTensor]:
        return self.declared.tensors

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SETTINGS and "declared" in vars(self):
            self.declared.sites[name] = caller()
        if hasattr(getattr(type(self), name, None), "stage_name"):
            raise InputError(f"self.{name} is a stage: give this another name")
        object.__setattr__(self, name, value)

    def __init__(self, cfg: C, chip: Chip) -> None:
        self.cfg, self.chip, self.groups = cfg, chip, chip.cube_cores
        self.capacities = {space: chip.capacity(space) for space in ON_CHIP}
        self.library_scratch = library_scratch(chip)  # bytes of UB that rowsub, rowmul and rowdiv may overwrite
        self.declared = Declarations()

    @staticmethod
    def is_for(chip: Chip) -> bool:
        """A kernel that defines this is a variant: on such chips it runs in place of the one with its constants."""
        return True

    def declare(self) -> None:
        """State the limits, and make the tensors, buffers, events, flags and rings."""

    def cube(self, c: Core) -> None:
        """What the cube core runs in one block."""

    def vector(self, c: Core) -> None:
        """What each vector core runs in one block."""

    def items(self, block: int) -> Sequence[Any]:
        """Of a persistent kernel: the pieces of work that a block goes through, as `Core.items` yields them."""
        return ()

    def size(self, unit: Any) -> int | tuple[int, ...]:
        """Of an item, or else of a block: a count of its work, or several with the main one first.

        Equal counts must mean alike work, and time must grow evenly with each.
        """
        return 1

    @property
    def is_persistent(self) -> bool:
        return type(self).items is not Kernel.items

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any] | None:
        """These rows of the output, computed plainly from the inputs."""
        return None

    def require(self, holds: object, message: str, rule: str = "assertion") -> None:
        """A static_assert: unless it holds, the verdict is `rejected`."""
        if not holds:
            self.declared.failures.append((str(rule), str(message)))

    def input(
        self, name: str, rows: int, cols: int, dtype: str, *, deviation: float = 1, pitch: int = 0, offset: int = 0,
        from_hbm: float = False,
    ) -> Matrix:  # fmt: skip
        """A row-major tensor that is written before the launch. A replay fills it with normal values.

        A cache has left L2 by the next launch. Say so with `from_hbm`: True, or the share of what is read that is old.
        """
        if not (isinstance(from_hbm, numbers.Real) and 0 <= float(from_hbm) <= 1):
            raise InputError(f"from_hbm is True, False or a share from 0 to 1, not {from_hbm!r}")
        tensor = GlobalTensor("input", rows, cols, dtype, pitch or cols, offset, deviation, from_hbm=float(from_hbm))
        return self.declared.tensor(name, tensor)

    def output(
        self, name: str, rows: int, cols: int, dtype: str, *, pitch: int = 0, offset: int = 0,
        padding: Iterable[range] = (),
    ) -> Matrix:  # fmt: skip
        """The tensor that `reference` describes. Rows in `padding` need not be written, and are not judged."""
        if any(tensor.role == "output" for tensor in self.declared.tensors.values()):
            raise InputError("a kernel has one output; declare any other as a workspace")
        ranges = [padding] if isinstance(padding, range) else list(padding)
        if not all(isinstance(each, range) and each.step == 1 for each in ranges):
            raise InputError("padding lists ranges of rows, as in padding=[range(1000, 1024)]")
        spare = tuple((each.start, each.stop) for each in ranges)
        return self.declared.tensor(name, GlobalTensor("output", rows, cols, dtype, pitch or cols, offset, 0, spare))

    def workspace(self, name: str, rows: int, cols: int, dtype: str) -> Matrix:
        """A tensor that all blocks share, and that is neither given nor judged."""
        return self.declared.tensor(name, GlobalTensor("workspace", rows, cols, dtype, cols, 0))

    def buffers(
        self, slots: int, space: str, name: str, rows: int, cols: int, dtype: str = fp32, layout: str = "ND",
        *, address: int | None = None, stride: int = 0, pad_rows: bool = False,
    ) -> Buffers:  # fmt: skip
        """In L1, L0A, L0B, L0C or UB, after the last buffer there. In "global" memory, each block gets its own.

        On the chip a slot starts at a multiple of 32 bytes, unless `address` or `stride` says otherwise. With
        `pad_rows`, so does each row.
        """
        _check_choice("space", space, (*ON_CHIP, GLOBAL))
        _check_choice("type", dtype, ELEMENT_BYTES)
        _check_choice("layout", layout, LAYOUTS)
        slots, rows, cols = whole("slots", slots), whole("rows", rows), whole("cols", cols)
        declared, stride = self.declared, whole("stride", stride)
        if name in declared.regions:
            raise InputError(f"there are two buffers named {name!r}")
        if space == GLOBAL:
            space = declared.new_space(name)
        start = padded(declared.ends.get(space, 0), ALIGNMENT) if address is None else whole("address", address)
        granule = ALIGNMENT // ELEMENT_BYTES[dtype] if pad_rows else 1
        size, pitch = _room(rows, cols, layout, granule, is_tight=space == "UB" and address is not None)
        size = padded(size * ELEMENT_BYTES[dtype], ALIGNMENT if space in ON_CHIP else 1)
        region = Region(space, name, start, size, slots, dtype, layout, stride)
        declared.regions[name], declared.ends[space] = region, region.end
        place = Place(space, name, dtype, 0 if space in ON_CHIP else region.end)
        return declared.counted(Buffers(region, Matrix(place, start, rows, cols, layout, pitch), declared.states))

    def buffer(self, space: str, name: str, rows: int, cols: int, dtype: str = fp32, layout: str = "ND") -> Matrix:
        """A buffer of one slot."""
        return self.buffers(1, space, name, rows, cols, dtype, layout)[0]

    def turn(self, count: int = 2, first: int = 0) -> Turn:
        """A toggle or a counter that is not tied to one buffer."""
        return self.declared.counted(Turn(whole("count", count), whole("first", first), self.declared.states))

    def ring(
        self, name: str, slots: Buffers, stages: tuple[str, str], ready: Flag, credit: Flag | None = None,
        *, period: int = 1, depth: int = 0,
    ) -> Ring:  # fmt: skip
        """From the first stage to the second. The credits count `depth` slots, by default those that there are."""
        self.declared.rings[name] = Fifo(slots.region, *stages, credit and credit.id)
        ready = ready._replace(cause=ready.cause or f"data from {stages[0]}")
        credit = credit and credit._replace(cause=credit.cause or "FIFO credit")
        return Ring(slots, ready, credit, depth or slots.count, period)

    def assume(self, name: str, buffers: Buffers, claim: str, *, unavoidable: bool = False) -> None:
        """Take a tile's reads of a buffer to end before a later tile writes there. Such a race is then a warning."""
        self.declared.assumptions.append(Assumption(name, buffers.region.name, claim, unavoidable))


T = TypeVar("T", bound=Turn)


class Declarations:
    """What `declare` has made."""

    def __init__(self) -> None:
        self.failures: list[tuple[str, str]] = []  # of `require`: a rule's name and its message
        self.tensors: dict[str, GlobalTensor] = {}
        self.tables: dict[str, NDArray[Any]] = {}  # the contents of some inputs
        self.regions: dict[str, Region] = {}
        self.rings: dict[str, Fifo] = {}
        self.assumptions: list[Assumption] = []
        self.sites: dict[str, Where] = {}  # where each of the kernel's settings was assigned
        self.ends: dict[str, int] = {}
        self.states = 2  # all turns are the digits of one number, whose lowest tells the cube from a vector core

    def counted(self, turn: T) -> T:
        if turn.count < 1:
            raise InputError(f"a buffer or a turn needs at least one slot, not {turn.count}")
        self.states *= turn.count
        return turn

    def new_space(self, name: str) -> str:
        if not re.fullmatch(r"\w+", name, re.A) or name in (*ON_CHIP, *self.tensors, *self.ends):
            raise InputError(f"global memory needs a name of its own, of letters, digits and _, not {name!r}")
        return name

    def tensor(self, name: str, tensor: GlobalTensor) -> Matrix:
        _check_choice("type", tensor.dtype, ELEMENT_BYTES)
        least = int(tensor.role != "workspace")
        rows, cols = whole("rows", tensor.rows, least), whole("cols", tensor.cols, least)
        pitch, offset = whole("pitch", tensor.pitch, cols), whole("offset", tensor.offset)
        tensor = tensor._replace(rows=rows, cols=cols, pitch=pitch, offset=offset)
        check_amount("deviation", tensor.deviation)
        if tensor.nbytes > MAX_TENSOR_BYTES:
            raise PastLimit(f"{name} is {rows:,} × {cols:,}, which is past the limit of {MAX_TENSOR_BYTES:,} bytes")
        self.tensors[self.new_space(name)] = tensor
        start = tensor.offset * ELEMENT_BYTES[tensor.dtype]
        return Matrix(Place(name, name, tensor.dtype), start, tensor.rows, tensor.cols, "ND", tensor.pitch)


def _home(kind: type) -> str:
    """A user's kernel is one file, and one of ours is a folder."""
    return kind.__module__.rpartition(".")[0] if kind.__module__.startswith("sim.") else kind.__module__


def _is_kernel(kind: Any) -> bool:
    """Or one of our subclasses of it. What a user's generic class takes need not be constants."""
    return isinstance(kind, type) and issubclass(kind, Kernel) and kind.__module__.startswith("sim.")


def _room(rows: int, cols: int, layout: str, granule: int, is_tight: bool) -> tuple[int, int]:
    """A slot's elements, and its pitch. Strips take whole fractals, though UB allows one of any height."""
    rows, cols = (cols, rows) if layout in ("DN", "ZN") else (rows, cols)
    if layout in ("ND", "DN"):
        return rows * padded(cols, granule), padded(cols, granule)
    height = rows if is_tight else padded(rows)
    return height * padded(cols), height


def _check_choice(what: str, given: str, choices: Iterable[str]) -> None:
    if given not in choices:
        raise InputError(f"the {what} must be one of {', '.join(choices)}, not {given!r}")
