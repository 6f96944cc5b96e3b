"""Compiles a file for each kind of core. A build is cached by its preprocessed text, so no edit is missed."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from sim.frontends.cpp import rewriting, tools
from sim.frontends.cpp.diagnostics import Rejected, explain, missing_header
from sim.frontends.cpp.source import Call, Source, last_read
from sim.program.sites import Frame
from sim.support.errors import InputError
from sim.support.files import read_bytes, readable

INCLUDE = Path(__file__).parent / "include"
MAX_CACHED = 256  # builds

_COMMON = ["-std=c++20", "-w", "-fno-pie", "-fdiagnostics-color=never"]
# runtime.cpp says what the sanitizers are for. addr2line names wrong files for later versions of DWARF.
_KERNEL = [
    *("-O0", "-gdwarf-4", "-g1", "-pipe", "-Wno-narrowing", "-fno-threadsafe-statics", "-ffunction-sections"),
    *("-fsanitize=thread", "-fsanitize-coverage=trace-cmp", "-fno-builtin", "-x", "c++-cpp-output"),
]
_FOR_GCC = ["-fpermissive", "-fmax-errors=20", "-fno-diagnostics-show-caret", "-ftemplate-backtrace-limit=0"]
_FOR_CLANG = [
    *("-fno-caret-diagnostics", "-ftemplate-backtrace-limit=0", "-fsanitize-coverage=func,inline-bool-flag"),
    *("-mllvm", "-tsan-instrument-read-before-write"),
]
_LINK = ["-no-pie", "-Wl,--gc-sections,--as-needed,--wrap=memcpy,--wrap=memmove,--wrap=memset"]
_STANDS_IN_FOR = {
    r"pto/(?!comm/)[\w/-]+\.h(pp)?": "pto/pto-inst.hpp",
    r"acl/\w+\.h": "acl/acl.h",
    r"runtime/rt\w*\.h": "runtime/rt.h",
    r"lib/matmul_intf\.h": "kernel_operator.h",
}
# Compiled once for all kernels. A lock keeps builds that start together from each doing so.
_OBJECTS = {name: threading.Lock() for name in ("fa/runtime.cpp", "pto/lowering/library.cpp")}
_OURS = [
    *("-O1", "-fno-exceptions", "-fno-optimize-sibling-calls", "-U_FORTIFY_SOURCE", f"-I{INCLUDE}"),
    *("-include", "fa/builtins.h", "-D__ubuf__=", "-D__CCE_AICORE__=220"),
]


class Build:
    """Both programs of one call, in a folder that lasts as long as this does."""

    def __init__(self, source: Source, call: Call, is_a5: bool) -> None:
        self.source, self.call, self.is_a5 = source, call, is_a5
        self.name, self._path = Path(source.path).name, os.path.abspath(source.path)  # noqa: PTH100
        self.files = {self._path: read_bytes(source.path)}  # the user's, by the compiler's names for them
        self._callee, self.buffers = rewriting.callee(call), rewriting.buffer_names(call)
        self._compiler, self.folder = tools.compiler(), tools.folder_for(self)
        self._cache = _cache_folder() or self.folder
        for name in ("cube", "vector"):
            (self.folder / name).mkdir()
        ours = sorted(path for path in INCLUDE.rglob("*") if path.is_file())
        self._version = hashlib.sha256(b"\0".join(path.read_bytes() for path in ours)).hexdigest()
        self._objects = [tools.begun(self._build_object, name) for name in _OBJECTS]
        builds = {on_cube: tools.begun(self._build, on_cube) for on_cube in self._sides()}
        errors = [error for each in builds.values() if (error := each.exception())]
        self.files = dict(sorted(self.files.items(), key=lambda item: (item[0] != self._path, item[0])))
        last_read[source] = {self.shown(path): data for path, data in self.files.items()}
        if errors and all(isinstance(error, Rejected) for error in errors):
            raise Rejected(list(dict.fromkeys(each for e in errors if isinstance(e, Rejected) for each in e.failures)))
        for error in (error for error in errors if not isinstance(error, Rejected)):
            if len(errors) < len(builds) and isinstance(error, InputError) and ": error: " in str(error):
                side = "cube" if error is builds[True].exception() else "vector cores"
                raise InputError(f"{error} (in the build for the {side}; --launch can leave that out)")
            raise error
        self.programs = {on_cube: program for on_cube, each in builds.items() if (program := each.result())}
        if not self.programs:
            raise InputError(f"{self.name} has no function {self._callee}")

    def shown(self, path: str) -> str:
        """A file's path in sites and sources."""
        if path == self._path:
            return self.source.path
        plain, real = os.path.normpath(path), os.path.realpath(path)
        return plain if os.path.realpath(plain) == real else real  # `..` may follow a link

    @functools.cached_property
    def sources(self) -> dict[str, str]:
        return {self.shown(path): readable(data, path) for path, data in self.files.items()}

    @functools.cached_property
    def lines(self) -> dict[str, list[str]]:
        """Cut as the compiler does, which takes no form feed for a line's end."""
        return {path: re.split(r"\r\n|\r|\n", text) for path, text in self.sources.items()}

    def text_at(self, frame: Frame) -> str:
        return "".join(self.lines[frame.path][frame.line - 1 : frame.line])

    def _sides(self) -> list[bool]:
        return [on_cube for on_cube in (True, False) if self.call.cores != ("vector" if on_cube else "cube")]

    def _is_users(self, path: str) -> bool:
        return not path.startswith(
            ("<", str(INCLUDE), str(self.folder), "/usr/include/", "/usr/lib/", rewriting.CALL_FILE)
        )

    def _tool(
        self, arguments: Sequence[str | Path], folder: Path, given: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            return tools.run([*self._compiler, *arguments], folder, given, most_bytes=tools.MAX_COMPILER_BYTES)
        except subprocess.TimeoutExpired:
            raise InputError(f"{self.name}: the compiler has passed its limit of {tools.MAX_SECONDS} s") from None

    def _require(self, done: subprocess.CompletedProcess[bytes]) -> None:
        if done.returncode:
            raise explain(os.fsdecode(done.stderr), self.name, self._is_users, self.files)

    def _macros(self, on_cube: bool) -> list[str]:
        side, core = "CUBE" if on_cube else "VEC", 310 if self.is_a5 else 220
        return [
            *(f"__DAV_{side}__", f"__DAV_C{core}_{side}__", f"__CCE_AICORE__={core}", *["__DAV_C310__"] * self.is_a5),
            f"__NPU_ARCH__={3510 if self.is_a5 else 2201}",
            *(f"FA_A5={self.is_a5:d}", f"FA_CUBE={on_cube:d}", f"FA_REVISION={self.call.revision.replace('-', '')}"),
            "main=fa_users_main",
        ]

    def _preprocess(self, on_cube: bool, folder: Path) -> subprocess.CompletedProcess[bytes]:
        # A folder of the real library would supply those of its headers for which ours has no file.
        users = [
            each
            for name in self.source.include_dirs
            if not ((each := Path(name).absolute()) / "pto/pto-inst.hpp").exists()
        ]
        # A plain name such as N may also be one of our templates' parameters, so our headers don't see those.
        short = [each.partition("=") for each in self.source.defines if re.fullmatch(r"[A-Za-z][^\W_]*(=.*)?", each)]
        others = [each for each in self.source.defines if each.partition("=") not in short]
        hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name, _, _ in short)
        show = "".join(f'#pragma pop_macro("{name}")\n' for name, _, _ in short)
        defined = "".join(f"#define {name} {value if equals else 1}\n" for name, equals, value in short)
        _write(folder / "pto/pto-inst.hpp", f"{hide}#include_next <pto/pto-inst.hpp>\n{show}")
        _write(folder / "fa/first.h", f"#include <fa/builtins.h>\n{defined}")
        arguments = [
            *(*_COMMON, "-E", *(f"-D{each}" for each in (*self._macros(on_cube), *others))),
            *(f"-I{each}" for each in (folder, INCLUDE, *users, INCLUDE / "fallback")),
            *("-include", str(folder / "fa/first.h"), "-include", self._path, "-x", "c++", "-"),
        ]
        while True:
            done = self._tool(arguments, folder, rewriting.driver(self.call).encode())
            header = missing_header(os.fsdecode(done.stderr))
            ours = next((ours for pattern, ours in _STANDS_IN_FOR.items() if re.fullmatch(pattern, header)), None)
            if not ours or (folder / header).exists():
                return done
            _write(folder / header, f"#include <{ours}>\n")

    def _build(self, on_cube: bool) -> Path | None:
        """None if the file has nothing to call on this kind of core."""
        folder = self.folder / ("cube" if on_cube else "vector")
        done = self._preprocess(on_cube, folder)
        text = done.stdout.decode("latin-1").replace(str(folder), str(INCLUDE))
        sections = list(rewriting.sections(text))
        entered = {path for path, flags, _ in sections if flags == ["1"] and self._is_users(path)}
        named = re.findall(r"^(?:In file included from | +from )?(/.+?):\d+", os.fsdecode(done.stderr), re.MULTILINE)
        for path in entered | set(filter(self._is_users, named)):  # clang++ writes no text if it fails
            if path not in self.files and Path(path).is_file():
                self.files[path] = read_bytes(path)
        self._require(done)
        systems = {path for path, flags, _ in sections if flags[:2] == ["1", "3"]}
        users_text = "".join(part for path, _, part in sections if self._is_users(path) and path not in systems)
        if not re.search(rf"\b{self._callee}\b", users_text):
            return None
        if self.call.blocks is not None and not rewriting.defines_kernel(users_text, self._callee):
            raise InputError(f"{self._callee} is no __global__ function, so its own launch gives the number of blocks")
        text = rewriting.rewritten(text, users_text, self.call, self.buffers)
        flags = [*_COMMON, *_KERNEL, *(_FOR_CLANG if "built_by_clang" in text else _FOR_GCC)]
        flags += ["-fno-exceptions"] * (not re.search(r"\b(?:try|throw)\b", text))

        def make(program: Path) -> None:
            (folder / "kernel.ii").write_bytes(text.encode("latin-1"))
            self._require(self._tool([*flags, "-c", "kernel.ii", "-o", "kernel.o"], folder))
            self._require(
                self._tool([*_LINK, "kernel.o", *(each.result() for each in self._objects), "-o", program], folder)
            )

        return self._cached(folder / "kernel", [*flags, *_LINK, text], make)

    def _build_object(self, name: str) -> Path:
        def make(target: Path) -> None:
            self._require(self._tool([*_COMMON, *_OURS, "-c", INCLUDE / name, "-o", target], self.folder))

        with _OBJECTS[name]:
            return self._cached(self.folder / f"{Path(name).stem}.o", [name, *_OURS], make)

    def _cached(self, target: Path, inputs: Sequence[str], make: Callable[[Path], None]) -> Path:
        installed = Path(self._compiler[0]).stat()
        key = [*self._compiler, str(installed.st_size), str(installed.st_mtime_ns), self._version, *inputs]
        kept = self._cache / hashlib.sha256("\0".join(key).encode(errors="replace")).hexdigest()[:40]
        with contextlib.suppress(OSError):
            shutil.copy(kept, target)  # another process may prune the cache while this one still records
            kept.touch()
            return target
        make(target)
        with contextlib.suppress(OSError):
            Path(shutil.copy(target, f"{kept}.{self.folder.name}{target.parent.name[:1]}")).replace(kept)
            for old in sorted(self._cache.iterdir(), key=lambda path: path.stat().st_mtime)[:-MAX_CACHED]:
                old.unlink()
        return target


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def _cache_folder() -> Path | None:
    with contextlib.suppress(OSError):
        (folder := platformdirs.user_cache_path("fa-explorer") / "cpp").mkdir(0o700, parents=True, exist_ok=True)
        return folder
    return None
