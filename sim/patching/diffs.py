"""Unified diffs, in bytes, as `patch -p1` and `git apply` take them."""

import difflib
import io
import os
import re

_HUNK = re.compile(rb"^@@ .* @@$", re.M)
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def unified_diff(name: str, old: bytes, new: bytes) -> bytes:
    path = os.fsencode(name) + b"\t" * (" " in name)  # the tab ends a name that has spaces
    before, after = (io.BytesIO(each).readlines() for each in (old, new))
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + path, b"b/" + path)
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


def with_remark(diff: bytes, remark: str) -> bytes:
    """In the first hunk's heading, where the format has room for text."""
    return _HUNK.sub(lambda found: found[0] + b" " + " ".join(remark.split()).encode(errors="replace"), diff, count=1)
