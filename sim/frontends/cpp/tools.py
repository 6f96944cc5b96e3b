"""Runs the compiler and what it builds: in the background, within limits, and never past our own end."""

import atexit
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from sim.support.errors import InputError
from sim.support.files import writing
from sim.support.progress import stop_if_asked

MAX_SECONDS, MAX_COMPILER_BYTES = 60, 4 * 2**30
_PREFIX = "fa-explorer-build-"
_INSTALL = "Install one with `sudo apt install g++` or `sudo dnf install gcc-c++`, or name it in CXX"

Result = TypeVar("Result")
_running: set[int] = set()


def compiler() -> list[str]:
    """The words that start it."""
    if sys.platform != "linux":
        raise InputError("C++ kernels are read on Linux only, which may be WSL or a container")
    words = shlex.split(os.environ.get("CXX", ""))
    for name in words[:1] or ("g++", "clang++"):
        if path := shutil.which(name):
            return [str(Path(path).absolute()), *words[1:]]
    missing = f"CXX names {words[0]}, and there is no such compiler" if words else "a C++ kernel needs g++ or clang++"
    raise InputError(f"{missing}. {_INSTALL}")


def folder_for(owner: object) -> Path:
    """A temporary one that goes when its owner does. Those of killed processes go too: nobody holds their locks."""
    import fcntl

    for old in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), (old / "lock").open() as lock:
            if old.lstat().st_uid == os.getuid() and time.time() - (old / "lock").stat().st_mtime > MAX_SECONDS:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(old)
    with writing(tempfile.gettempdir()), contextlib.ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)))
        fcntl.flock(held.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX)
        weakref.finalize(owner, held.pop_all().close)
    return folder


def run(
    command: Sequence[str | Path], folder: Path, given: bytes = b"", *, most_bytes: int = 0, is_heard: bool = True
) -> subprocess.CompletedProcess[bytes]:
    """Raises TimeoutExpired after MAX_SECONDS. Temporary files go to `folder`."""
    output = subprocess.PIPE if is_heard else subprocess.DEVNULL
    limit = ["sh", "-c", f'ulimit -v {most_bytes >> 10} 2>/dev/null; exec "$@"', "sh"] if most_bytes else []
    environment = {**os.environ, "LC_ALL": "C", "TMPDIR": str(folder)}  # messages in English, with plain quotes
    with subprocess.Popen(
        [*limit, *command],
        -1,
        None,
        subprocess.PIPE,
        output,
        output,
        cwd=folder,
        env=environment,
        start_new_session=True,
    ) as process:
        _running.add(process.pid)
        try:
            out, err = process.communicate(given, MAX_SECONDS)
        except BaseException:
            _stop(process.pid)
            raise
        finally:
            _running.discard(process.pid)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def _stop(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


@atexit.register
def _stop_all() -> None:
    for group in list(_running):
        _stop(group)


def begun(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """In a thread that does not delay the exit, as an executor's would."""
    future: Future[Result] = Future()

    def settle() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


def awaited(future: Future[Result]) -> Result:
    """The waiting thread may be asked to stop, and the work then goes on."""
    while not wait([future], 0.1).done:
        stop_if_asked()
    return future.result()
