"""Loads a user's kernel: a Python file, a C++ file, or a launch file with its C++. It never compiles."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from sim.frontends.cpp.kernels import Called, CppKernel, Loaded, checked_call, checked_definition
from sim.frontends.cpp.snapshot import SUFFIXES, Snapshot, absolute, read_by_builds
from sim.frontends.cpp.source import Source
from sim.frontends.recorded import Recorded
from sim.kernels.joining import joined
from sim.kernels.registry import CONFIGS, ENTRY_POINT, STARTING_POINTS
from sim.lang.config import Config, Value, with_default
from sim.lang.declaring import body_of
from sim.lang.guard import at, path_of
from sim.lang.modules import MAX_KERNEL_BYTES, constants_in, source_of
from sim.support.errors import InputError
from sim.support.files import PathLike, as_text, read_bytes


class Request(NamedTuple):
    """What `load_kernel` was given."""

    path: str
    call: str | None = None
    blocks: int | None = None
    launch: str = ""
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()


def is_cpp_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_kernel_file(name: str) -> bool:
    return name.lower().endswith(".py") or is_cpp_file(name)


def load_kernel(
    path: PathLike, *, call: str | None = None, blocks: int | None = None, launch: str = "",
    defines: Iterable[str] = (), include_dirs: Iterable[PathLike] = (),
) -> type[Config]:  # fmt: skip
    """The class of a kernel's constants, as its files are now. They are code: load only what you trust.

    The keywords are for C++, as the flags --call, --blocks, --launch, -D and -I are.
    """
    if isinstance(defines, str) or isinstance(include_dirs, str | os.PathLike):
        raise InputError("defines and include_dirs are lists, as in defines=['TILE=64']")
    folders = [os.fspath(folder) for folder in include_dirs]
    for folder in (folder for folder in folders if not Path(folder).is_dir()):
        raise InputError(f"cannot include from {folder}: it is not a folder")
    macros = tuple(map(checked_definition, defines))
    return _load(Request(os.fspath(path), call, blocks, launch, macros, tuple(map(absolute, folders))), {})


def reloaded(config: Config) -> type[Config]:
    """Its kernel as the files are now. It is the same class if none has changed."""
    return _load(_request_of(config), {})


def with_texts(config: Config, texts: Mapping[str, str | bytes]) -> Config:
    """The same constants, for its kernel with these texts in place of some of `texts_of`. No file is written."""
    given = {absolute(path): text.encode() if isinstance(text, str) else text for path, text in texts.items()}
    if config.is_builtin:
        return _copy_of_ours(config, given)().replace(config.as_dict())
    own = {absolute(path): text for path, text in files_of(config).items()}
    return _load(_request_of(config), own | given)().replace(config.as_dict())


def load_beside(config: Config, path: str) -> type[Config]:
    """Another file's kernel. If both are C++, it gets the same call, macros and folders."""
    if not (isinstance(config, Loaded) and is_cpp_file(path)):
        return load_kernel(path)
    return _load(_request_of(config)._replace(path=path), {})


def files_of(config: Config) -> dict[str, bytes]:
    """The user's files, as this version has them. There are none for our kernels, or for a notebook's."""
    python = {path_of(config) or "": source} if (source := source_of(config)) else {}
    return python | dict(config._snapshot.files if isinstance(config, Loaded) else ())


def texts_of(config: Config) -> dict[str, bytes]:
    """The user's files, or one of our kernels as `new` writes it."""
    if not config.is_builtin or isinstance(config, Recorded):
        return files_of(config)
    return {body_of(config)._defined_at[0]: joined(type(config)).text}


def starting_text(name: str) -> bytes:
    """What `new` writes for one of the starting points."""
    return joined(CONFIGS[name]).text if name in CONFIGS else STARTING_POINTS[name].read_bytes()


def paths_to_watch(config: Config) -> list[str]:
    """Also where a header would be found, if there were one."""
    if not isinstance(config, Loaded):
        return list(files_of(config))
    snapshot = config._snapshot
    return list(dict.fromkeys([*files_of(config), *snapshot.absent, *read_by_builds(snapshot.source.path)]))


def flags_of(config: Config) -> list[str]:
    """Those that go with --kernel."""
    if not isinstance(config, Loaded):
        return []
    _, call, blocks, launch, defines, folders = _request_of(config)
    flags = [("--call", call), ("--blocks", blocks), ("--launch", launch)]
    flags += [*(("-D", each) for each in defines), *(("-I", each) for each in folders)]
    return [word for flag, value in flags if value for word in (flag, str(value))]


def _copy_of_ours(config: Config, texts: Mapping[str, bytes]) -> type[Config]:
    """With our kernel's rules, which hold while its work and its buffers stay as they are."""
    body, name = body_of(config), type(config).__name__
    path, line = body._defined_at
    lines = (texts_of(config) | dict(texts))[path].splitlines(keepends=True)
    if path_of(config) not in joined(type(config)).shifts:  # a file needs its own constants, and a blank line has room
        lines[line - 2] = f"class {name}({name}): ...\n".encode()
    kind = constants_in(path, b"".join(lines))
    body_of(kind).offers = body.offers
    return kind


def _request_of(config: Config) -> Request:
    if isinstance(config, Loaded):
        return config._loading.args[0]  # type: ignore[no-any-return]
    if not source_of(config):
        raise InputError(f"{config.kernel} was not loaded from a file")
    return Request(path_of(config) or "")


def _load(request: Request, texts: Mapping[str, bytes]) -> type[Config]:
    path, source = request.path, Source(request.path, request.defines, request.include_dirs)
    if is_cpp_file(path):
        return _bound(request._replace(path=absolute(path)), b"", Snapshot.of(source, texts))
    python = texts[absolute(path)] if absolute(path) in texts else read_bytes(path, MAX_KERNEL_BYTES)
    kind = constants_in(path, python)
    if not issubclass(body := body_of(kind), CppKernel):
        if request != Request(path):
            raise InputError(f"{path} is a kernel in Python, and --call, --blocks, --launch, -D and -I are for C++")
        return kind
    if (request.call, request.blocks, request.launch) != (None, None, ""):
        raise InputError(f"{path} is a launch file, whose self.launch takes the place of --call, --blocks and --launch")
    with at(body._defined_at):
        return _bound(request, python, Snapshot.of(body._source_from(path, source), texts))


@functools.lru_cache(maxsize=32)
def _bound(request: Request, python: bytes, snapshot: Snapshot) -> type[Config]:
    name = as_text(Path(request.path).name)
    members: dict[str, Any] = {"_snapshot": snapshot, "_loading": functools.partial(_bound, request, python, snapshot)}
    if python:
        base = constants_in(request.path, python)
    elif request.call is not None:
        base, members["_call"] = Called, checked_call(request.call, request.blocks, request.launch)
    elif request.blocks is not None or request.launch:
        raise InputError("--blocks and --launch go with --call")
    elif ENTRY_POINT.is_defined_in(snapshot):
        base = ENTRY_POINT.AttentionInCpp
    else:
        raise InputError(
            f"{name} does not define {ENTRY_POINT.ENTRY}, so say what to run: --call 'scale<256>(x, out, 24576)' "
            "--blocks N, or a launch file (fa-explorer new FILE.py --from KERNEL.cpp)"
        )
    own, body = inspect.get_annotations(base), cast(Any, body_of(base))  # a launch file's defaults win
    stated = {key: value for key, value in body._defaults(snapshot).items() if key not in own}
    members |= {key: with_default(base, key, value) for key, value in stated.items()}
    members["__annotations__"] = dict.fromkeys(stated, Value)
    bases = (base, Loaded) if "revision" in own else (Loaded, base)
    kind: Any = type(base.__name__, bases, members | {"kernel": name, "__module__": base.__module__})
    kind.is_builtin, kind.is_compiled = False, True
    return kind  # type: ignore[no-any-return]
