"""Small pieces of HTML."""

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from explorer.markup.glossary import cause_meaning, glossed
from sim import Check
from sim.offers.facts import MEASURED

_MOST_ROWS = 300
_PROSE = {"p", "div", "span", "b", "td", "th", "li", "summary", "h3", "h4"}  # tags whose abbreviations are explained


def join(parts: Iterable[object]) -> Markup:
    return Markup().join(part if isinstance(part, Markup) else glossed(_text(part)) for part in parts)


def tag(name: str, css_class: str, *content: object) -> Markup:
    inside = join(content) if name in _PROSE else Markup().join(map(_text, content))
    return Markup('<{0} class="{1}">{2}</{0}>').format(name, css_class, inside)


def heading(text: str) -> Markup:
    return tag("h3", "fa-heading", text)


def note(*content: object) -> Markup:
    return tag("p", "fa-note", *content)


def notes(lines: Iterable[str]) -> Markup:
    return join(map(note, lines))


def key_button(key: str, label: str, css_class: str = "") -> Markup:
    """For a `Clickable`."""
    return Markup('<button class="fa-button {}" data-key="{}">{}</button>').format(css_class, key, label)


def table(titles: Sequence[str], rows: Iterable[Sequence[object]], clickable: bool = False) -> Markup:
    """In a `Clickable`, the key of a row is its number."""
    rows = list(rows)
    head = tag("tr", "", *(tag("th", "", title) for title in titles)) if titles else ""
    line = Markup('<tr data-key="{0}" tabindex="0">{1}</tr>' if clickable else "<tr>{1}</tr>")
    body = (line.format(n, join(tag("td", "", cell) for cell in row)) for n, row in enumerate(rows[:_MOST_ROWS]))
    rest = note(f"… and {len(rows) - _MOST_ROWS:,} more rows.") if len(rows) > _MOST_ROWS else ""
    return tag("table", "fa-table", head, *body) + rest if rows else Markup()


def legend(colours: Mapping[str, str], title: str = "", thin: bool = False) -> Markup:
    swatch = Markup('<span title="{}"><i class="{}" style="background:{}"></i>{}</span>')
    items = (
        swatch.format(cause_meaning(name), "fa-thin" * thin, colour, glossed(name)) for name, colour in colours.items()
    )
    return tag("div", "fa-legend", tag("b", "", title) if title else "", *items)


def verdict_chip(checked: Check) -> Markup:
    caveat = tag("span", "fa-note", f" ({checked.caveat})") if checked.caveat else ""
    return tag("span", f"fa-chip fa-{checked.verdict}", checked.verdict) + caveat


def evidence_words(evidence: str) -> str:
    """Beside a time, the bare word would read as if that time had been measured."""
    return "within the measured range" if evidence == MEASURED else evidence


def microseconds(us: float | None) -> str | None:
    return None if us is None else f"{us:.2f} µs"


def time_change(new_us: float, old_us: float) -> str:
    """How every change in time is put."""
    return f"{new_us / old_us - 1:+z.1%} time".replace("-", "−")


def _text(part: object) -> str:
    return "–" if part is None else part if isinstance(part, str) else str(part)
