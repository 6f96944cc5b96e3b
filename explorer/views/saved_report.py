"""The report that the page saves."""

from explorer.report import report_html
from explorer.state import Store


def page_report(store: Store, title: str | None = None) -> str:
    """Of what is asked for now, on the inputs chosen under Numerics. May block."""
    inputs = store.inputs
    result, baseline = store.answers()
    suiting = inputs.suiting(result.config, result.chip)
    return report_html(result, baseline, title, store.dark, inputs=suiting, replays=store.replays)
