"""Loads a kernel's file, and sends its configurations to workers that don't have the file."""

import functools
import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from sim.lang.config import Config
from sim.lang.guard import at, guarding
from sim.support.errors import InputError
from sim.support.files import as_text, decode, read_bytes

MAX_KERNEL_BYTES = 2**20


def constants_in(path: str, source: bytes) -> type[Config]:
    """Run a kernel's text, and return the class of its constants."""
    module = _module(path, source)
    classes = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    kernels: list[Any] = [each for each in dict.fromkeys(classes) if "_defined_at" in vars(each)]
    kernels = [each for each in kernels if not each._defines("is_for")]
    finals = [each for each in kernels if not any(each in other.__mro__[1:] for other in kernels)]
    with at(finals[-1]._defined_at if finals else (path, 1)):
        if not finals:
            raise InputError(
                "the file defines no kernel: it needs `class Mine(Kernel[MyConstants])`. See fa-explorer new"
            )
        name = finals[-1].__name__
        if len(finals) > 1:
            raise InputError(f"a file holds one kernel, and this has {finals[0].__name__} and {name}")
        for each in classes:
            if issubclass(each, Config) and vars(each).get("body") is finals[0]:
                return each
        raise InputError(
            f"{name} must name constants that this file defines, as in `class {name}(Kernel[MyConstants])`"
        )


def _print(*values: Any, file: Any = None, **options: Any) -> None:
    """A kernel's `print`. Standard output is for results, which a program may be reading."""
    print(*values, file=file or sys.stderr, **options)


@functools.lru_cache(maxsize=32)
def _module(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"_kernel_{hashlib.sha256(repr((path, source)).encode()).hexdigest()[:16]}")
    vars(module).update(__file__=path, __source__=source, print=_print)
    sys.modules[module.__name__] = module
    with guarding(path):
        exec(compile(decode(source, path), path, "exec", dont_inherit=True), vars(module))
    return module


def file_name(module: ModuleType | None) -> str | None:
    """A kernel's name: `attention` for ours, and `mine.py` for a user's. None in a notebook."""
    if (path := getattr(module, "__file__", None)) is None or module is None:
        return None
    return Path(path).parent.name if module.__name__.startswith("sim.") else as_text(Path(path).name)


def source_of(config: Config) -> bytes:
    """Of a user's file. Empty for our kernels, and for a notebook's."""
    module: Any = sys.modules.get(type(config).__module__)
    if type(config).__module__.startswith("sim.") or not hasattr(module, "__file__"):
        return b""
    return bytes(getattr(module, "__source__", None) or read_bytes(module.__file__))


def reduced(config: Config) -> tuple[Any, ...] | None:
    """For pickle: a user's configuration travels with its kernel's text."""
    if not (source := source_of(config)):
        return None
    path = sys.modules[type(config).__module__].__file__
    return _restored, (path, source, type(config).__name__, config.as_dict())


def _restored(path: str, source: bytes, name: str, values: dict[str, Any]) -> Any:
    return getattr(_module(path, source), name)(**values)
