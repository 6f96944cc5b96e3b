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
from sim.program.program import Floats, GlobalTensor
from sim.support.errors import InputError

NORMAL, SPARSE = "normal", "sparse-values"
PATTERNS = (NORMAL, "large-logits", "rising-max", "constant-rows", SPARSE)
_ROLES = (("q", "query"), ("k", "key", "k_cache", "cache"), ("v", "value", "v_cache"))
_LEAST_ROUNDING, _ROUNDINGS = 1e-5, 2
_FAINT = 2.0**-6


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

    @property
    def output(self) -> str | None:
        return next((name for name, each in self.kernel.declared.tensors.items() if each.role == "output"), None)

    @property
    def has_reference(self) -> bool:
        return bool(self.output and self.kernel._defines("reference"))

    def tensors(self) -> Mapping[str, GlobalTensor]:
        """As the user's files give them."""
        return self.kernel.declared.tensors  # type: ignore[no-any-return]

    @property
    def roles(self) -> dict[str, str]:
        """Which inputs are attention's q, k and v: by their names, or else by their order if there are three."""
        tensors = self.kernel.declared.tensors
        inputs = [name for name, each in tensors.items() if each.role == "input" and "int" not in each.dtype]
        named = {name: names[0] for name in inputs for names in _ROLES if name.lower() in names}
        return named if "q" in named.values() else dict(zip(inputs, "qkv", strict=True)) if len(inputs) == 3 else {}

    def patterns(self) -> tuple[str, ...]:
        return PATTERNS if self.roles else PATTERNS[:1]

    def values(self, name: str, rows: range, random: np.random.Generator, pattern: str) -> NDArray[Any]:
        """Some rows of an input."""
        tensor, role = self.kernel.declared.tensors[name], self.roles.get(name)
        if (pattern, role) == ("constant-rows", "k"):  # every score of a row is the same, so O is the mean of V
            return np.tile(tensor.deviation * np.sin(np.arange(tensor.cols) ** 2), (len(rows), 1))
        x = random.standard_normal((len(rows), tensor.cols), np.float32)
        x *= tensor.deviation * {("large-logits", "q"): 4, ("large-logits", "k"): 4, (SPARSE, "q"): 1 / 4}.get(
            (pattern, role or ""), 1
        )
        if pattern == "rising-max" and role in ("q", "k"):  # later keys score higher, so every tile rescales
            rise = min(max(tensor.rows / 85, 24), 1000) * np.array(rows) / tensor.rows
            x[:, 0] = tensor.cols**0.5 if role == "q" else rise
        if (pattern, role) == (SPARSE, "v"):
            # With mild scores and one large value for each key, few keys make an element, so each one's loss shows.
            large = np.copysign(tensor.deviation * tensor.cols**0.5, x[:, 0])
            x *= _FAINT
            x[np.arange(len(rows)), random.integers(tensor.cols, size=len(rows))] = large
        return x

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
        return part[:, cols].astype(np.float64), kernel.tolerance or self._tolerance(part)

    def _tolerance(self, reference: NDArray[Any]) -> Floats:
        """Roundings in the narrowest type in use, at the size of each row. A row that cancels has its neighbours'."""
        made = self.kernel.declared
        types = {each.dtype for each in (*made.tensors.values(), *made.regions.values()) if "int" not in each.dtype}
        rounding = max([_LEAST_ROUNDING, *(_ROUNDINGS * float(float_info(name).eps) for name in types)])
        sizes = np.abs(np.where(np.isfinite(reference), reference, 0)).max(axis=1, keepdims=True).astype(np.float64)
        usual = float(np.median(sizes)) or float(sizes.max()) or 1.0
        return np.asarray(rounding * np.maximum(sizes, usual))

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
