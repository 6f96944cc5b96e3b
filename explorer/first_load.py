"""Keeps the changes that are made while a browser is still drawing the page for the first time."""

import functools
from typing import Any

import panel as pn
from bokeh.server.session import ServerSession


@functools.cache
def keep_changes_after_the_fetch() -> None:
    """Until the page is drawn, Panel drops a layout's changes, as if the browser had yet to fetch the document."""
    send_document = ServerSession._handle_pull

    async def send_and_connect(session: ServerSession, *request: Any) -> Any:
        reply = await send_document(session, *request)  # type: ignore[misc]
        pn.state._connected[session.document] = True
        return reply

    ServerSession._handle_pull = send_and_connect  # type: ignore[assignment]
