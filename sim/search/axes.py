"""A sweep's axes as users type them: NAME=A,B,C, or NAME=A,B/C,D for two lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from sim.formats.columns import spellings
from sim.formats.table import column_key
from sim.lang.config import Config
from sim.support.errors import InputError, suggestion

CHIP = "chip"


def parse_axes(texts: Iterable[str], kinds: Iterable[type[Config]]) -> dict[str, list[str]]:
    """The values for each constant, or for `chip`. A name may be spelt as a file's column may."""
    names, lists = {CHIP: CHIP}, set[str]()
    for kind in kinds:
        lists |= {name for name, spec in kind.constants().items() if spec.is_list}
        pairs = {(column_key(title), name): None for name, titles in spellings(kind()).items() for title in titles}
        meanings = Counter(key for key, _ in pairs)  # a title such as `length` stands for two, and an axis is one
        names |= {key: name for key, name in pairs if meanings[key] == 1}
    axes: dict[str, list[str]] = {}
    for text in texts:
        title, _, listed = unicodedata.normalize("NFKC", text).partition("=")
        between = "/" if "/" in listed and names.get(column_key(title)) in lists else ","
        values = [value.strip() for value in listed.split(between) if value.strip()]
        if not values:
            raise InputError(f"--vary takes NAME=A,B,C, not {text[:60]!r}")
        if (name := names.get(column_key(title))) is None:
            raise InputError(f"--vary: there is no constant {title[:40]!r}.{suggestion(title[:40], names.values())}")
        if name in axes:
            raise InputError(f"--vary names {name} twice: give all its values in one list")
        if any(re.fullmatch(r"0\d\d", value) for value in values):
            raise InputError(f"--vary {text[:60]!r} is ambiguous: a comma seems to group thousands. Write 1024")
        axes[name] = values
    return axes
