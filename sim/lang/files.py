"""Loads a kernel's file, and sends its configurations to workers that don't have the file."""

import functools
import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from sim.errors import InputError
from sim.files import PathLike, read_bytes
from sim.lang.config import Config
from sim.lang.guard import guarding

MAX_KERNEL_BYTES = 2**20


def load_kernel(path: PathLike) -> type[Config]:
    """Run a kernel's file as it is now, and return the class of its constants. It is code: load only what you trust."""
    found = [each for each in vars(_module(str(path), read_bytes(path, MAX_KERNEL_BYTES))).values() if _has_body(each)]
    own: list[type[Config]] = [each for each in found if each.__module__.startswith("_kernel_")]
    if not own:
        raise InputError(f"{path} defines no kernel: it needs `class Mine(Kernel[MyConstants])`. See fa-explorer new")
    return own[-1]


def _has_body(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Config) and "body" in vars(value)


@functools.lru_cache(maxsize=32)
def _module(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"_kernel_{hashlib.sha256(repr((path, source)).encode()).hexdigest()[:16]}")
    vars(module).update(__file__=path, __source__=source)
    sys.modules[module.__name__] = module
    with guarding(path):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def file_name(module: ModuleType | None) -> str | None:
    """A kernel's name: `attention` for ours, and `mine.py` for a user's. None in a notebook."""
    if (path := getattr(module, "__file__", None)) is None or module is None:
        return None
    return Path(path).stem if module.__name__.startswith("sim.kernels.") else Path(path).name


def source_of(config: Config) -> bytes:
    """Of a user's file. Empty for our kernels, and for a notebook's."""
    module: Any = sys.modules.get(type(config).__module__)
    if not config.kernel.endswith(".py"):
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
