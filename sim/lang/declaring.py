"""Runs a kernel's `declare`, and reads what that has made."""

import functools
import itertools
import operator
import weakref
from typing import Any

import numpy as np

from sim.chips import Chip
from sim.lang.config import Config
from sim.lang.guard import guarded
from sim.lang.kernel import Kernel
from sim.lang.slips import MAX_BLOCKS, check_declared
from sim.program.program import Ints
from sim.program.sampling import Units
from sim.support.errors import InputError, PastLimit

_HELD = weakref.WeakValueDictionary[Any, Any]()  # whoever holds a declaration never waits for `declare` again


def body_of(config: Config | type[Config], chip: Chip | None = None) -> type[Kernel[Any]]:
    """With a chip, its variant for that one if it has any."""
    kind = config if isinstance(config, type) else type(config)
    if not issubclass(kind, Config):
        raise InputError(f"expected a configuration such as Attention(...), or a program, not a {kind.__name__}")
    if not hasattr(kind, "body"):
        raise InputError(f"{kind.__name__} has no kernel: write `class Mine(Kernel[{kind.__name__}])`")
    variants = (each for each in getattr(kind, "_variants", ()) if chip and each.is_for(chip))
    return next(variants, kind.body)  # type: ignore[no-any-return]


def declared(config: Config, chip: Chip) -> Kernel[Any]:
    """A new kernel, after `declare`. That may stop short once a `require` has failed."""
    with guarded(config):
        kernel = body_of(config, chip)(config, chip)
        try:
            kernel.declare()
        except Exception:
            if not kernel.declared.failures:
                raise
        if not (config.is_builtin or kernel.declared.failures):
            check_declared(kernel)
    return kernel


def declaration(config: Config, chip: Chip) -> Any:
    """A shared one, to read and not to run."""
    body_of(config)  # refuses what is no configuration
    kind: Any = type(config)  # a notebook's cell may give the same constants a new kernel
    return _declaration(config, chip, (kind.body, *getattr(kind, "_variants", ())))


@functools.lru_cache(maxsize=8)
def _declaration(config: Config, chip: Chip, body: tuple[type, ...]) -> Any:
    if (kernel := _HELD.get((config, chip, body))) is None:
        kernel = _HELD[config, chip, body] = declared(config, chip)
    return kernel


def block_labels(kernel: Kernel[Any]) -> Ints:
    labels = np.fromiter(map(operator.index, itertools.islice(kernel.blocks, MAX_BLOCKS + 1)), np.int64)
    if not 0 < len(labels) <= MAX_BLOCKS:
        raise (PastLimit if len(labels) else InputError)(
            f"a launch has from 1 to {MAX_BLOCKS:,} blocks, and this has not"
        )
    return labels


@functools.lru_cache(maxsize=4)
def units_of(config: Config, chip: Chip) -> Units:
    """By the sizes that the kernel states."""
    kernel = declared(config, chip)
    with guarded(config):
        units = (kernel.items(label) if kernel.is_persistent else [label] for label in block_labels(kernel).tolist())
        sizes = [list(map(kernel.size, each)) for each in units]
        distinct = set(itertools.chain(*sizes))
        counts = {size: tuple(map(operator.index, size if isinstance(size, tuple) else [size])) for size in distinct}
    width = max(map(len, counts.values()), default=1)
    padded = {size: each + (0,) * (width - len(each)) for size, each in counts.items()}
    return Units.of([[padded[size] for size in each] for each in sizes], kernel.is_persistent)
