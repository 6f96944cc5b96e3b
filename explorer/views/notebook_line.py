"""Keeps a notebook from losing the user's clicks."""

from typing import Any, ClassVar

from explorer.views.widgets import Scripted


class NotebookLine(Scripted):
    """Invisible. It makes the output that holds it talk to Python as a served page does.

    Panel's notebook client also sends the changes that Bokeh marks as not to be sent: Python's own, which undo newer
    ones, and a tooltip's DOM node, after which it can send nothing. And it sends all changes in one patch, which Python
    drops whole if one of them is of a chart that has just left the page.
    """

    _template = '<div id="box"></div>'
    _scripts: ClassVar[dict[str, Any]] = {
        "render": """
            const client = model.document.roots().find((root) => root.type.endsWith(".CommManager"));
            if (!client || Object.hasOwn(client, "process_events")) return;
            const queue = client._document_changed.bind(client), send = client.process_events.bind(client);
            client._document_changed = (change) => change.sync && queue(change);
            client.process_events = () => {
                const [first, ...others] = client._event_buffer;
                for (const patch of [first ? [first] : [], ...others.map((change) => [change])]) {
                    client._event_buffer = patch;
                    send();
                }
            };
        """
    }

    def __init__(self) -> None:
        super().__init__(width=0, height=0, margin=0)
