"""Full listings, out of the page and into it."""

from explorer.links import Setup
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.upload import Files, upload
from explorer.views.widgets import column, download, toolbar
from sim import InputError
from sim.formats.listings import listing_in
from sim.frontends.listing.writer import full_listing
from sim.frontends.recorded import Recorded
from sim.program.program import Program


class Listings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reading: Answer[Program] = Answer(store, "Reading the listing", lambda: store.setup, self._load)
        self.picker = upload(store, "Load a full listing", self._receive)
        saving = download(store, "Save full listing", "fa-listing.txt", self.text)
        self.layout = column(toolbar(saving, self.picker), self._reading.status)

    def text(self) -> str:
        """Of the block on show. May block."""
        result = self._store.answers()[0]
        if isinstance(result.config, Recorded) and (loaded := result.config.program).file:
            return loaded.sources[loaded.file]
        if (trace := result.trace) is None:
            raise InputError("a rejected configuration has no instructions")
        return "".join(f"{line}\n" for line in full_listing(trace.program, trace.block))

    def _receive(self, files: Files) -> None:
        ((name, data),) = files.items()
        self._reading.ask(lambda _: listing_in(data, name))

    def _load(self, listing: Program | None) -> None:
        if listing:
            self._store.start_afresh(Setup(Recorded(program=listing), listing.chip))
