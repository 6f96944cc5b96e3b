import asyncio
from unittest.mock import Mock

from bokeh.document import Document
from panel.io import document as panel_writes

from explorer.updates import send_stranded_messages


def test_a_message_that_is_queued_as_another_finishes_is_sent(monkeypatch):
    sent, document, connection = [], Document(), Mock(_socket=object())
    connection.protocol.create = lambda _, events: events

    async def write(message):
        sent.append(message)
        if message == "first":
            panel_writes.schedule_write_events(document, [connection], "second")

    async def session():
        panel_writes.schedule_write_events(document, [connection], "first")
        for _ in range(20):
            await asyncio.sleep(0)

    monkeypatch.setitem(panel_writes.extra_socket_handlers, object, lambda _, msg: [write(msg)])
    send_stranded_messages()
    asyncio.run(session())
    assert sent == ["first", "second"]
