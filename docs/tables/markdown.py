"""Writes Markdown."""

from collections.abc import Iterable


def code(*words: object) -> str:
    return ", ".join(f"`{word}`" for word in words)


def table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head, *body = ([str(cell).replace("|", r"\|") for cell in row] for row in (titles, *rows))
    first, *others = (f"| {' | '.join(cells)} |" for cells in (head, *body))
    return "\n".join([first, "|---" * len(head) + "|", *others])
