"""What tuning found: one winner with its button, then the others, and the search's own account folded away."""

from markupsafe import Markup

from explorer.markup.elements import (
    evidence_words,
    heading,
    join,
    key_button,
    microseconds,
    note,
    notes,
    table,
    tag,
    time_change,
)
from explorer.wording import for_the_page
from sim.answers.fixing import TIE
from sim.lang.config import Config
from sim.search.ranking import Candidate, Tuning

WINNER, _UNEDITED = "winner", "unedited"
_KIB = 1024


def offered(tuning: Tuning) -> dict[str, Config]:
    """By the key of a row or a button."""
    winner = tuning.recommended
    found = {str(number): each for number, each in enumerate(_ranked(tuning))}
    buttons = {WINNER: winner, _UNEDITED: tuning.unedited if winner and winner.needs_edit else None}
    return {key: each.config for key, each in (found | buttons).items() if each}


def tuning_markup(tuning: Tuning) -> Markup:
    title = heading(f"Tuned: {tuning.grid.default.describe()} on {tuning.chip.name}")
    account = [for_the_page(line) for line in tuning.summary()]
    if (winner := tuning.recommended) is None:
        return title + tag("p", "fa-message fa-error", account[0]) + notes(account[1:])
    warnings = (each for found in tuning.best for each in found.warnings if each not in winner.warnings)
    return join(
        [
            title,
            _card(winner, tuning),
            _table(tuning),
            note("Click a row to load it."),
            notes(dict.fromkeys(for_the_page(f"{each.rule}: {each.message}") for each in warnings)),
            tag("details", "", tag("summary", "fa-link", "How the search went"), notes(account)),
        ]
    )


def _ranked(tuning: Tuning) -> list[Candidate]:
    return sorted(tuning.best, key=lambda each: each is not tuning.recommended)


def _change(found: Candidate, tuning: Tuning) -> str | None:
    return time_change(found.time_us, tuning.default.time_us) if tuning.default else None


def _card(winner: Candidate, tuning: Tuning) -> Markup:
    against = f", {_change(winner, tuning)} against the default constants" if tuning.default else ""
    remarks = [f"{each.rule}: {each.message}" for each in winner.warnings]
    if winner.time_us > tuning.best[0].time_us:
        tie = f"are within {TIE:.0%} of its time, about the model's error, and it is nearest to {tuning.grid.ground}"
        remarks.insert(0, f"The faster ones below {tie if winner.tied else 'have a risk'}.")
    remarks += [f"Note: {tuning.grid.edit_mark}."] * winner.needs_edit
    remarks += ["The default constants are not ok for this shape, so no gain is given."] * (tuning.default is None)
    remarks += [f"Not checked: {what}." for what in tuning.not_checked]
    buttons = [key_button(WINNER, "Load the winner", "fa-primary")]
    buttons += [Markup(" "), key_button(_UNEDITED, "Load the best that needs no edit")] * (_UNEDITED in offered(tuning))
    return tag(
        "div",
        "fa-finding fa-remark fa-winner",
        tag("p", "fa-why", *buttons),
        tag("b", "", f"Winner: {microseconds(winner.time_us)}{against}"),
        f" ({evidence_words(winner.evidence)})",
        tag("p", "fa-why", tuning.config.spell(winner.constants)),
        notes(map(for_the_page, remarks)),
    )


def _table(tuning: Tuning) -> Markup:
    names = list(dict.fromkeys([*tuning.grid.titles, *(name for found in tuning.best for name in found.constants)]))
    rows = (
        (
            *(tuning.grid.cell(found.config, name) for name in names),
            microseconds(found.time_us),
            _change(found, tuning),
            f"{found.workspace_bytes / _KIB:,.0f} KiB",
            evidence_words(found.evidence),
            _remarks(found, tuning),
        )
        for found in _ranked(tuning)
    )
    labels = (tuning.config.constants()[name].label.removeprefix("CV_FIFO_CONS_") for name in names)
    return table((*labels, "time", "against the defaults", "workspace", "evidence", ""), rows, clickable=True)


def _remarks(found: Candidate, tuning: Tuning) -> str:
    rank = WINNER if found is tuning.recommended else "tied" * found.tied
    warnings = (f"warning: {warning.rule}" for warning in found.warnings)
    return ", ".join(filter(None, [rank, tuning.grid.edit_mark * found.needs_edit, *warnings]))
