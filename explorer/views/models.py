"""A model's config.json, by upload."""

from explorer.state import Store
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.widgets import column
from sim import InputError
from sim.formats.models import layer_kind, parse_flags, parse_model, takes_models


class ModelUpload:
    """It keeps the lengths and the tiling of a layer that is on show.

    A refusal may ask for flags, so a box for them appears with it. They hold for that file alone.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._file = store, ("", b"")
        self.picker = upload(store, "A model's config.json", self._receive)
        self.flags = Field("Flags for this model", self._load, hint="Enter loads it with them.", width=260)
        self._asking = column(self.flags, sizing_mode=None, visible=False)
        self.layout = column(self.picker, self._asking, sizing_mode=None)

    def _receive(self, files: Files) -> None:
        (self._file,) = files.items()
        self.flags.put("")
        try:
            self._load("")
        except InputError:
            self._asking.visible = True
            raise
        self._asking.visible = False

    def _load(self, flags: str) -> None:
        store, (name, data) = self._store, self._file
        base = store.setup.config if takes_models(type(store.setup.config)) else layer_kind()()
        case = parse_model(data, base, name, parse_flags(flags))
        self.picker.refusal = {"cause": ""}
        store.load(case.config)
        store.say(" ".join([f"Loaded {name}.", *case.notes]) if store.setup.config == case.config else store.message)
