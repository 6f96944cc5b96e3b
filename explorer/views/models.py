"""A model's config.json, by upload."""

from explorer.caveats import MODEL, of_model
from explorer.state import Store
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.widgets import column
from sim import InputError
from sim.formats.models import Model, layer_kind, model_of, parse_decoder, parse_flags, parse_model
from sim.kernels.registry import forms_of


class ModelUpload:
    """It keeps the lengths and the tiling of a layer that is on show.

    A refusal may ask for constants, so a box for them appears with it. They hold for that file alone.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._file = store, ("", b"")
        self.picker = upload(store, "A model's config.json", self._receive)
        hint, example = "Enter loads it with them.", "CAUSAL_MASK = on, HEAD_SIZE = 128"
        self.constants = Field("Constants for this model", self._load, hint=hint, placeholder=example, width=300)
        self._asking = column(self.constants, sizing_mode=None, visible=False)
        self.layout = column(self.picker, self._asking, sizing_mode=None)

    def _receive(self, files: Files) -> None:
        (self._file,) = files.items()
        self.constants.put("")
        try:
            self._load("")
        except InputError:
            self._asking.visible = True
            raise
        self._asking.visible = False

    def _load(self, constants: str) -> None:
        store, (name, data) = self._store, self._file
        base = store.setup.config if forms_of(store.setup.config).reads_models else layer_kind()()
        chosen, kinds = parse_flags(constants), model_of(base)
        layer, decoder = parse_model(data, kinds.layer, name, chosen), parse_decoder(data, name, chosen, kinds.decoder)
        case = layer if base is kinds.layer else decoder
        store.model = Model(layer.config, decoder.config)
        self.picker.refusal = {"cause": ""}
        store.keep(of_model(case.config, case.notes), MODEL)
        store.load(case.config)
        if store.setup.config == case.config:
            store.say(f"Loaded {name}.")
