"""From a model to its table of lengths."""

from explorer.markup.elements import heading, note, tag
from explorer.state import Store
from explorer.views.lengths import Lengths
from explorer.views.models import ModelUpload
from explorer.views.view import View
from explorer.views.widgets import column, html
from sim import Result
from sim.formats.models import model_of
from sim.lang.config import spell_value
from sim.offers.facts import Facts

_OF_A_DECODER = ("kv_heads", "head_size", "v_head_size", "page_size", "latent")


class SizingView(View):
    """Whatever kernel is on show. Tuning starts only on a click."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.lengths, self._layer = Lengths(store, self.pane), html()
        self.layout = column(
            html(heading("1. Your model")),
            ModelUpload(store).layout,
            self._layer,
            html(heading("2. Its lengths")),
            self.lengths.layout,
        )
        store.param.watch(self._follow, "setup")
        self._follow()

    def refresh(self, result: Result) -> None:
        """Nothing here depends on the run on show."""

    def _follow(self, *_: object) -> None:
        config, chip = self.store.setup
        layer, decoder = model_of(config, self.store.model)
        figures = ", ".join(
            f"{spec.label} = {spell_value(getattr(layer, name))}"
            for name, spec in layer.constants().items()
            if spec.group == "Problem" and name not in ("s0", "s1", "lengths") and str(getattr(layer, name)) != "0"
        )
        own = {name: value for name, value in decoder.changes_from(layer).items() if value and name in _OF_A_DECODER}
        decoding = f" Its decoding steps run on {decoder.kernel}, with {decoder.spell(own)}."
        how = "Load a model, or set these in the sidebar."
        if config not in (layer, decoder):
            how = f"Load a model, or pick “{Facts.kind_for(layer).title}” in the sidebar to set these yourself."
        self._layer.object = tag("p", "fa-why", f"One attention layer on {chip.name}: {figures}.{decoding}") + note(how)
