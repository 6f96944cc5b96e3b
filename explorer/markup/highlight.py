"""Source text as coloured, escaped markup, one piece for each line."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from markupsafe import Markup, escape
from pygments.lexer import RegexLexer
from pygments.lexers.c_cpp import CppLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String, Text

from explorer.sources import File

_LONGEST_LINE = 1000  # characters; generated code may be one line
_CLASSES = (
    (Comment.Preproc, "fa-keyword"),
    (Comment.PreprocFile, "fa-string"),
    (Comment, "fa-comment"),
    (Keyword, "fa-keyword"),
    (String, "fa-string"),
    (Number, "fa-number"),
    (Name.Function, "fa-defined"),
    (Name.Class, "fa-defined"),
    (Name.Decorator, "fa-defined"),
)


class _ListingLexer(RegexLexer):
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"#.*|\bin=\S+", Comment),
            (r"^[ \t]*[a-z_]\w*", Keyword),
            (r"\b\d[\w.]*", Number),
            (r"\w+|[^\w#\n]+|\n", Text),
        ]
    }


_LEXERS = {"python": PythonLexer, "c++": CppLexer, "listing": _ListingLexer}


def highlighted(file: File, numbers: Sequence[int]) -> list[Markup]:
    """Of the lines with these numbers. A listing may be huge, but each of its lines can be read alone."""
    if file.language == "listing":
        return _coloured(tuple(file.lines[number - 1] for number in numbers), file.language)
    whole = _coloured(file.lines, file.language)
    return [whole[number - 1] for number in numbers]


@functools.lru_cache(maxsize=32)
def _coloured(lines: tuple[str, ...], language: str) -> list[Markup]:
    cut = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines)
    done: list[list[str]] = [[]]
    for _, kind, text in _LEXERS[language]().get_tokens_unprocessed("\n".join(cut) + "\n"):
        css_class = _class_of(kind)
        for number, piece in enumerate(text.split("\n")):
            if number:
                done.append([])
            if piece:
                done[-1].append(f'<i class="{css_class}">{escape(piece)}</i>' if css_class else escape(piece))
    return [Markup("".join(pieces)) for pieces in done[: len(lines)]]


@functools.cache
def _class_of(kind: Any) -> str:
    return next((css_class for family, css_class in _CLASSES if kind in family), "")
