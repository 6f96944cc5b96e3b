"""Reading and writing files so that a failure is a clear message and loses nothing."""

import os
import uuid
from pathlib import Path

from charset_normalizer import from_bytes

from sim.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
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
    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(f"{name} is not a text file")
    return str(match).removeprefix("\ufeff")


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.parent / f".{target.name}.{uuid.uuid4().hex}.tmp"
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    try:
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
