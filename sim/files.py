"""Reading and writing files so that a failure is a clear message and loses nothing."""

import codecs
import io
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

from sim.errors import InputError

MAX_FILE_BYTES = 64 * 2**20

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Chinese text has whole characters of two high bytes. Western text has its high bytes inside words.
_CHINESE_BYTES = re.compile(rb"[\x81-\xfe]{4}|(?<![A-Za-z])[\x81-\xfe]{2}(?![a-z])")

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
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{name} is not a text file: it is a workbook or a zip archive. Save it as CSV")
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if not _CONTROL_CHARACTER.search(text):
            # Joined files carry a byte-order mark each, and `copy /a` ends them with Ctrl-Z.
            return text.replace("\ufeff", "").removesuffix("\x1a")
    raise InputError(f"{name} is not a text file in UTF-8, UTF-16, GBK or Windows-1252")


def _likely_encodings(data: bytes) -> list[str]:
    # Our files are nearly all ASCII, too little for a statistical guess: one reads "µs" as Chinese.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    if b"\0" in data:
        even, odd = data[::2].count(0), data[1::2].count(0)
        mostly_ascii = 4 * max(even, odd) >= len(data) // 2
        return ["utf-16-be" if even > odd else "utf-16-le"] if mostly_ascii else []
    return ["utf-8", "gb18030", "cp1252"] if _CHINESE_BYTES.search(data) else ["utf-8", "cp1252", "gb18030"]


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


def lines_of(text: str) -> Iterator[str]:
    """Lines with their endings. Unlike str.splitlines, this counts them as an editor does."""
    return io.StringIO(text, newline="")
