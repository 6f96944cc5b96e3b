"""The report that the page saves."""

from explorer.report import report_html
from explorer.state import Store


def page_report(store: Store, title: str | None = None) -> str:
    """Of what is asked for now, on the inputs chosen under Numerics. May block."""
    inputs, is_chosen = store.inputs, store.has_choice
    result, baseline = store.answers()
    suiting = inputs.suiting(result.config, result.chip)
    caveats = store.caveats_of(result.config)
    theirs = store.caveats_of(baseline.config) if baseline else []
    caveats += [f"Of the baseline: {text}" for text in theirs if text not in caveats]
    return report_html(
        result, baseline, title, store.dark, inputs=suiting, replays=store.replays, caveats=caveats, is_chosen=is_chosen
    )
