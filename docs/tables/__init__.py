"""The manual's generated tables. Each stands between the lines `<!-- table: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from docs.tables import commands, figures, hardware

ROOT = Path(__file__).parents[2]
TABLES: dict[str, Callable[[], str]] = {**commands.TABLES, **hardware.TABLES, **figures.TABLES}
SLOW_TABLES: dict[str, Callable[[], str]] = {**figures.SLOW_TABLES}
MARKED = re.compile(r"^<!-- table: (?P<name>.+) -->\n(?s:.*?)^<!-- end -->$", re.M)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def filled(text: str, tables: Mapping[str, Callable[[], str]]) -> str:
    """With these tables made afresh, and any others as they were."""

    def fresh(match: re.Match[str]) -> str:
        name = match["name"]
        return f"<!-- table: {name} -->\n{tables[name]().strip()}\n<!-- end -->" if name in tables else match[0]

    return MARKED.sub(fresh, text)
