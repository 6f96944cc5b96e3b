"""Gets changes to Bokeh's models safely to the browser. Panel does that only for its own components."""

import contextlib
import functools
import logging
import weakref
from collections.abc import Iterator
from typing import Any

import panel as pn
import param
from panel.io import document as panel_writes
from tornado.websocket import WebSocketClosedError

_LATER_MS = 150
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
    document = served_document()
    if document is None:
        yield
        pn.io.push_notebook(*notebook_outputs)
    elif pn.state.loaded:
        with pn.io.hold(document):
            yield
    else:
        # Panel's hold would discard the changes, though the browser may have fetched the document already.
        if not document.callbacks.hold_value:
            document.add_next_tick_callback(document.unhold)
            document.hold("combine")
        yield


@contextlib.contextmanager
def told_later(component: param.Parameterized, name: str) -> Iterator[None]:
    """Wraps a change to a parameter that a served page need not hear of before its charts are painted."""
    if document := served_document():
        with param.discard_events(component):
            yield
        document.add_timeout_callback(updating()(lambda: component.param.trigger(name)), _LATER_MS)
    else:
        yield


@functools.cache
def send_stranded_messages() -> None:
    """If Panel queues a message just as it finishes sending others, it keeps it until the page next changes."""
    if (send := getattr(panel_writes, "_dispatch_msgs", None)) is None:
        return

    async def send_all(document: Any) -> None:
        await send(document)
        if panel_writes._WRITE_MSGS.get(document) and document not in panel_writes._WRITE_BLOCK:
            panel_writes.schedule_write_events(document, [], [])

    panel_writes._dispatch_msgs = send_all


def ignore_closed_tabs() -> None:
    """When a tab closes half-way through a message, Panel forgets the writes that it began, and asyncio logs them."""
    logging.getLogger("asyncio").addFilter(_is_worth_logging)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))
