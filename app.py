"""The dashboard: `panel serve app.py`."""

from explorer import Explorer

Explorer().servable(title="fa-explorer")
