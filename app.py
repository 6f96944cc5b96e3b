"""The dashboard: `panel serve app.py`."""

from explorer import Explorer
from explorer.garbage import collect_rarely

collect_rarely()
Explorer().servable(title="fa-explorer")
