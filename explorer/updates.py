"""Gets changes to Bokeh's models safely to the browser. Panel does that only for its own components."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import panel as pn

notebook_outputs: weakref.WeakSet[Any] = weakref.WeakSet()


def served_document() -> Any:
    """The browser tab's document, or None outside a server."""
    document = pn.state.curdoc
    return document if document and document.session_context else None


@contextlib.contextmanager
def updating() -> Iterator[None]:
    """Wraps every action that may change a chart, and sends its changes together.

    A server sometimes calls widgets' callbacks without the document's lock, and a notebook sends nothing unasked.
    """
    if document := served_document():
        with pn.io.hold(document):
            yield
    else:
        yield
        pn.io.push_notebook(*notebook_outputs)
