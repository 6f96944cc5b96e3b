"""What a replay needs to know of a kernel's numbers: its inputs, its reference, and how close is close enough."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.interpreter import Sample
from sim.interpreter.tensors import Tensor
from sim.lang.config import Changes
from sim.lang.guard import at, guarded, site_of
from sim.numerics.dtypes import float_info
from sim.offers.offer import C, Offer
from sim.offers.patterns import EVERY_KEY, NORMAL, PATTERNS, SLOW_RISE, SPARSE, patterned
from sim.program.program import Floats, GlobalTensor
from sim.support.errors import InputError

_ROLES = (("q", "query"), ("k", "kt", "key", "k_cache", "cache"), ("v", "value", "v_cache"))
_LEAST_ROUNDING, _ROUNDINGS = 1e-5, 2
_MOST_SLACK, _LOOSEST = 16, (2.0**-8, 2.0**-3)  # of the tolerance: as a multiple, but within these shares of a row
_FEW_ROWS = 64  # too few to leave sharp scores, or a late maximum, to chance


class StageValues(NamedTuple):
    """One quantity of a block as computed and in fp64, each [tile, row, column]."""

    computed: NDArray[np.float32]
    reference: NDArray[np.float32]


class StageNames(NamedTuple):
    """How to show `Numerics.stages`."""

    tiles: Sequence[str] = ()  # those that are matrices. The last is the output
    running: Sequence[tuple[str, str]] = ()  # those with one value a row, and their titles
    masked: str = ""  # the one in which −inf stands for a masked score
    first_shown: str = ""


class OutputError(NamedTuple):
    """What one of the types that a kernel can write does to its result."""

    out_dtype: str
    quant_mode: str
    max_abs_error: float  # against fp64, without any quant scale
    tolerance: float


class Numerics(Offer[C]):
    """This much follows from a kernel's tensors and its `reference`."""

    stage_names = StageNames()
    has_upstream_test = False
    computes_windows = False  # `expected` costs less for fewer columns

    @property
    def output(self) -> str | None:
        return next((name for name, each in self.kernel.declared.tensors.items() if each.role == "output"), None)

    @property
    def has_reference(self) -> bool:
        return bool(self.output and self.kernel._defines("reference"))

    def tensors(self) -> Mapping[str, GlobalTensor]:
        """As the user's files give them."""
        made = self.kernel.declared
        return {name: tensor for name, tensor in made.tensors.items() if name not in made.tables}

    @property
    def roles(self) -> dict[str, str]:
        """Which inputs are attention's q, k and v: by their names, or else by the order of three that a cube reads."""
        made = self.kernel.declared
        inputs = [name for name, each in self.tensors().items() if each.role == "input" and "int" not in each.dtype]
        named = {name: names[0] for name in inputs for names in _ROLES if name.lower() in names}
        if "q" in named.values():
            return named
        if len(inputs) != 3:
            return {}
        multiplies = any(region.space == "L0C" for region in self.kernel._all_regions())
        fits = multiplies and len({made.tensors[name].rows for name in inputs[1:]}) == 1
        return dict(zip(inputs, "qkv", strict=True)) if fits else {}

    def patterns(self) -> tuple[str, ...]:
        return PATTERNS if self.roles else PATTERNS[:1]

    def telling_patterns(self) -> tuple[str, ...]:
        """Those of a check. A kernel's own tolerance is meant for values of the deviations that it states."""
        if "v" not in self.roles.values() or self.kernel.tolerance is not None:
            return (NORMAL,)
        has_few_rows = self.kernel.declared.tensors[self.output].rows < _FEW_ROWS
        return (SPARSE, EVERY_KEY, *(SLOW_RISE, NORMAL) * has_few_rows)

    def values(self, name: str, rows: range, random: np.random.Generator, pattern: str) -> NDArray[Any]:
        """Some rows of an input."""
        if (table := self.kernel.declared.tables.get(name)) is not None:
            return table[rows.start : rows.stop]  # type: ignore[no-any-return]
        if name not in self.kernel.declared.tensors:  # of C++, and only read
            return np.zeros((len(rows), 1))
        tensors, role = self.kernel.declared.tensors, self.roles.get(name, "")
        query = next((tensors[each] for each, its in self.roles.items() if its == "q"), tensors[name])
        return patterned(pattern, role, tensors[name], query, rows, random)

    def expected(self, inputs: Mapping[str, Tensor], rows: slice, cols: slice) -> tuple[Floats, Floats | float]:
        """A window of the output in fp64, and how far from it each row of a right kernel may be."""
        kernel, count = self.kernel, rows.stop - rows.start
        with guarded(self.cfg), np.errstate(all="ignore"):
            returned = kernel.reference(rows, {name: tensor.widened() for name, tensor in inputs.items()})
            part, width = np.asarray(returned), kernel.declared.tensors[self.output].cols
            if part.shape != (count, width) or part.dtype.kind in "cOSU":
                found = f"{' × '.join(map(str, part.shape))} of {part.dtype}" if part.shape else f"{returned!r:.40}"
                with at(site_of(kernel.reference)):
                    raise InputError(f"for {count} rows, reference must return {count} × {width} reals, not {found}")
        own = kernel.tolerance
        return part[:, cols].astype(np.float64), self._tolerance(part) if own is None else float(own)

    @property
    def rounding(self) -> float:
        """The default tolerance, as a share of a row's size: some steps of the narrowest type in use."""
        types = {
            each.dtype
            for each in (*self.kernel._all_tensors().values(), *self.kernel._all_regions())
            if "int" not in each.dtype
        }
        return max([_LEAST_ROUNDING, *(_ROUNDINGS * float(float_info(name).eps) for name in types)])

    @property
    def most_slack(self) -> float:
        """How far the tolerance may grow, for a kernel whose rounding errors add up."""
        is_default = self.kernel.tolerance is None and type(self).expected is Numerics.expected
        return max(float(np.clip(_MOST_SLACK * self.rounding, *_LOOSEST)) / self.rounding, 1) if is_default else 1

    def _tolerance(self, reference: NDArray[Any]) -> Floats:
        """A row that cancels has its neighbours' size."""
        sizes = np.abs(np.where(np.isfinite(reference), reference, 0)).max(axis=1, keepdims=True).astype(np.float64)
        usual = float(np.median(sizes)) or float(sizes.max()) or 1.0
        dtype = self.kernel.declared.tensors[self.output].dtype
        step = 1.0 if "int" in dtype else float(float_info(dtype).smallest_subnormal)
        return np.asarray(self.rounding * np.maximum(sizes, usual) + step)

    def scales(self, inputs: Mapping[str, Tensor]) -> Floats | float:
        """On each column of the stored output. `expected` leaves them out."""
        return 1.0

    def stages(
        self, inputs: Mapping[str, Tensor], block: int, observe: Callable[[Callable[[Sample], None]], object]
    ) -> dict[str, StageValues]:
        """Of a block, in pipeline order. `observe` runs the block, and hands each probe to a function."""
        return {}

    def yardstick(self) -> Changes | None:
        """A variant whose error `verify` should give beside this one's."""
        return None

    def output_errors(self, seed: int = 0) -> list[OutputError]:
        """If the kernel can write several types: the error of each."""
        return []
