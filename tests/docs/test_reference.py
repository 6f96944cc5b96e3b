"""The manual's links lead somewhere, its generated tables are fresh, and its examples run."""

import json
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from docs.tables import MARKED, ROOT, SLOW_TABLES, TABLES, filled, pages
from explorer.cli import main
from sim import load_chip

REFERENCE = ROOT / "docs" / "reference"
MARKDOWN = MarkdownIt("commonmark").enable("table")


def read(path):
    return path.read_text(encoding="utf-8")


def anchors(page):
    """As GitHub makes them of headings."""
    tokens = MARKDOWN.parse(read(page))
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each link or picture within the project."""
    for token in (child for block in MARKDOWN.parse(read(page)) for child in block.children or ()):
        if (target := token.attrs.get("href") or token.attrs.get("src")) and not (url := urlsplit(target)).scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page.resolve(), unquote(url.fragment)


def broken_links(page):
    return [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", read(REFERENCE / name), re.M | re.S)


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `fix`\n\n| a |\n|---|\n| [a](#the-fix) [b](page.md#gone) ![c](gone.png) |\n")
    assert broken_links(page) == ["page.md#gone", "gone.png#"]


def test_the_readme_leads_to_every_page():
    reached, waiting = set(), {(ROOT / "README.md").resolve()}
    while waiting:
        reached.add(page := waiting.pop())
        waiting |= {path for path, _ in links(page) if path.suffix == ".md" and path.exists()} - reached
    assert {page.resolve() for page in pages()} - reached == set()


def test_the_code_names_only_pages_that_exist():
    sources = [path for folder in ("sim", "explorer", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    texts = map(read, [*sources, ROOT / "docs" / "example.ipynb"])
    named = {name for text in texts for name in re.findall(r"(?<![\w/:])docs/[\w/-]+\.md", text)}
    assert "docs/reference/language.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_generated_table_stands_once():
    marked = [match["name"] for page in pages() for match in MARKED.finditer(read(page))]
    assert sorted(marked) == sorted(TABLES | SLOW_TABLES)


def test_the_generated_tables_are_fresh():
    assert [page.name for page in pages() if filled(read(page), TABLES) != read(page)] == [], "run `make docs`"


def test_only_the_tables_asked_for_are_filled():
    page = "Before\n<!-- table: a -->\n{}<!-- end -->\nBetween\n<!-- table: b -->\nold\n<!-- end -->\n"
    for old in ("", "old\nrows\n"):
        assert filled(page.format(old), {"a": lambda: r"new \1"}) == page.format("new \\1\n")


def test_the_manual_names_every_rule_of_the_checker_and_the_limits():
    sources = [*(ROOT / "sim" / "checker").glob("*.py"), ROOT / "sim" / "program" / "limits.py"]
    spelled = r'"([a-z-]+)",\s+(?:OK|WRONG|DEADLOCK|REJECTED)\b|_limit\("([a-z-]+)"|_RULE = "([a-z-]+)"'
    rules = {"".join(found) for path in sources for found in re.findall(spelled, read(path))}
    assert {"deadlock", "event-id", "set-twice", "pipe-hazard"} <= rules
    assert rules - set(re.findall(r"`([a-z-]+)`", read(REFERENCE / "verdicts.md"))) == set()


@pytest.mark.parametrize("command", ["explain", "sync", "verify", "program"])
def test_the_manual_names_every_key_of_the_json(command, capsys):
    assert main([command, "--json"]) == 0
    keys = json.loads(capsys.readouterr().out).keys()
    assert "config" in keys
    assert keys - set(re.findall(r"`(\w+)`", read(REFERENCE / "commands.md"))) == set()


@pytest.mark.parametrize("name", ["commands.md", "operations.md"])
def test_the_examples_in_python_hold_their_assertions(name):
    (example,) = examples(name, "python")
    assert "assert" in example
    exec(example, {})


def test_both_examples_of_a_chip_file_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*examples("chips.md", "python"), {})
    Path("short.toml").write_text(*examples("chips.md", "toml"), encoding="utf-8")
    assert "base" not in tomllib.loads(read(Path("wide.toml")))
    assert [load_chip(name).cube_cores for name in ("wide.toml", "short.toml")] == [32, 32]


def test_the_example_of_a_listing_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    writing, running = re.findall(r"^    fa-explorer (.*)", read(REFERENCE / "files.md"), re.M)
    command, file = writing.split(" > ")
    assert main(shlex.split(command)) == 0
    Path(file).write_text(capsys.readouterr().out, encoding="utf-8")
    assert main(shlex.split(running)) == 0
