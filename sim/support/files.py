"""Reading and writing files so that a failure is a clear message and loses nothing."""

import contextlib
import io
import os
import re
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

import chardet

from sim.support.errors import InputError

MAX_FILE_BYTES = 64 * 2**20

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")

PathLike = str | os.PathLike[str]

_to_be_replaced = ContextVar[tuple[tuple[PathLike, os.stat_result], ...]]("to_be_replaced", default=())


@contextlib.contextmanager
def planned_outputs(paths: Iterable[PathLike]) -> Iterator[None]:
    """Refuses those that cannot be written. Within it, reading one of them as an input is refused too."""
    targets: dict[Path, PathLike] = {}
    for path in paths:
        if (target := writable_target(path)) in targets:
            raise InputError(f"cannot write both {targets[target]} and {path}: they are one file")
        targets[target] = path
    token = _to_be_replaced.set(tuple((path, target.stat()) for target, path in targets.items() if target.exists()))
    try:
        yield
    finally:
        _to_be_replaced.reset(token)


def protect_input(path: PathLike) -> None:
    """Refuses a planned output that is this file, under any name. For an input that `read_bytes` does not read."""
    for output, status in _to_be_replaced.get():
        with contextlib.suppress(OSError):  # its reader reports that
            if os.path.samestat(status, Path(path).stat()):
                which = "an input" if str(path) == str(output) else f"{path}, an input"
                raise InputError(f"cannot write {output}: it is {which} of this command. Name another file")


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES, *, resumed: bool = False) -> bytes:
    """`resumed`: it is an output, which is read in order to be continued."""
    if not resumed:
        protect_input(path)
    try:
        with Path(path).open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if too_large or len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB")
    return data


def decode(data: bytes, name: str) -> str:
    """The text of a file saved as UTF-8, UTF-16, GBK or Windows-1252."""
    data = data.removesuffix(b"\x1a")  # as `copy /a` ends a file
    found = chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS)
    with contextlib.suppress(UnicodeDecodeError):
        if found["encoding"] and not _CONTROL_CHARACTER.search(text := data.decode(found["encoding"])):
            return text.replace("\ufeff", "")  # joined files carry a byte-order mark each
    if found["mime_type"] and re.search("/zip|spreadsheet", found["mime_type"]):
        raise InputError(f"{name} is not a text file: it is a workbook or a zip archive. Save it as CSV")
    raise InputError(f"{name} is not a text file in UTF-8, UTF-16, GBK or Windows-1252")


def readable(data: bytes, path: str) -> str:
    """As `decode`, but it never fails: a compiler takes any bytes in a comment."""
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    with contextlib.suppress(InputError):
        return decode(data, path)
    return data.decode(errors="replace")


def as_text(word: str) -> str:
    """A file's name or an argument, fit to be written down. Python leaves bytes that the locale lacks undecoded."""
    return os.fsencode(word).decode(errors="replace")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Say which file could not be written."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def writable_target(path: PathLike) -> Path:
    """The file that this path leads to, which is new or may be replaced."""
    with writing(path):
        target = Path(os.path.realpath(path))
        try:
            mode = target.stat().st_mode
        except FileNotFoundError:
            target.parent.stat()
            return target
    if not stat.S_ISREG(mode):
        raise InputError(f"cannot write {path}: it is not a regular file")
    # A rename asks only the folder, and root has access whatever the mode says.
    if not (mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError(f"cannot write {path}: it is write-protected")
    return target


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole. It keeps its mode."""
    target = writable_target(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _give_rights(draft, target.stat())  # first, as the content may be private
                file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _give_rights(path: Path, like: os.stat_result) -> None:
    """As far as the user and the file system may."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, like.st_gid), (like.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    with contextlib.suppress(PermissionError):
        path.chmod(stat.S_IMODE(like.st_mode))


def lines_of(text: str) -> Iterator[str]:
    """Lines with their endings. Unlike str.splitlines, this counts them as an editor does."""
    return io.StringIO(text, newline="")
