"""Reads the commands, edits and outputs that the READMEs and the guides show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs" / "guides"
READMES = [ROOT / "README.md", ROOT / "README_zh.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks_of(page):
    """Each fenced block's kind and text."""
    return FENCED.findall(page.read_text(encoding="utf-8"))


def commands_of(console):
    """Each command's words, and the output that is shown under it."""
    before, *commands = re.split(r"^\$ ", console, flags=re.M)
    assert not before, "a console block starts with a command"
    return [(shlex.split(line, comments=True), shown) for line, shown in (each.split("\n", 1) for each in commands)]


def edit(diff, path):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] in (sign, " ")) for sign in "-+")
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1, f"the guide edits this line: {old}"
    path.write_text(text.replace(old, new), encoding="utf-8")


def misquoted(shown, printed):
    """The first line that was not printed in its place. A page may skip lines, wrap them, and cut them with `…`."""
    rest = "\n".join(" ".join(line.split()) for line in printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*?".join(re.escape(part) for part in " ".join(line.split()).removesuffix(" …").split("…"))
        found = re.search(rf"(?<!\S){pattern}(?!\S)", rest)
        if not found:
            return line
        rest = rest[found.end() :]
    return None
