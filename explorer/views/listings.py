"""Full listings, out of the page and into it."""

import contextlib

from explorer.caveats import LISTING, caveats_on
from explorer.links import Setup
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.upload import Files, can_be_uploaded, upload
from explorer.views.widgets import column, download, toolbar
from sim import InputError, simulate
from sim.checker.findings import OK
from sim.formats.listings import listing_in
from sim.frontends import record
from sim.frontends.listing.reader import MAX_LINES
from sim.frontends.listing.writer import full_listing
from sim.frontends.recorded import Recorded
from sim.kernels.registry import CONFIGS
from sim.program.program import Program
from sim.support.files import MAX_FILE_BYTES

_NAME = "fa-listing.txt"


class Listings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reading: Answer[tuple[Recorded, list[str]]] = Answer(
            store, "Reading the listing", lambda: store.setup, self._load
        )
        self.picker = upload(store, "Load a full listing", self._receive, limit=MAX_FILE_BYTES)
        saving = download(store, "Save full listing", _NAME, self.text)
        self.layout = column(toolbar(saving, self.picker), self._reading.status)

    def text(self) -> str:
        """Of the block on show, and only if it would load again. May block."""
        result = self._store.answers()[0]
        if isinstance(result.config, Recorded) and (loaded := result.config.program).file:
            return loaded.sources[loaded.file]
        if (trace := result.trace) is None:
            raise InputError("a rejected configuration has no instructions")
        program = record(result.config, result.chip, {trace.block: None})  # the trace may hold only some items
        try:
            if (count := program.block_lengths[trace.block]) > MAX_LINES:
                raise InputError(f"its {count:,} instructions are past the limit of {MAX_LINES:,} lines")
            text = "".join(f"{line}\n" for line in full_listing(program, trace.block))
            if not can_be_uploaded(data := text.encode(), MAX_FILE_BYTES):
                raise InputError(f"its {len(data) / 2**20:.1f} MiB are past the upload limit")
            self._parse(data, _NAME)
        except InputError as error:
            raise InputError(f"Block {trace.block} is not saved, since it could not be loaded again: {error}") from None
        return text

    def _parse(self, data: bytes, name: str) -> Program:
        """The kernel that is served has the reference for its own listings."""
        start = self._store.start.config
        served = start.origin if isinstance(start, Recorded) else start
        return listing_in(data, name, known={**CONFIGS, **({served.kernel: type(served)} if served else {})})

    def _receive(self, files: Files) -> None:
        ((name, data),) = files.items()

        def read(_: object) -> tuple[Recorded, list[str]]:
            listing = Recorded(program=self._parse(data, name))
            return listing, self._on_its_launch(listing)

        self._reading.ask(read)

    def _on_its_launch(self, listing: Recorded) -> list[str]:
        """A fault may lie in another block or between two, where one block's listing cannot show it."""
        with contextlib.suppress(InputError):  # a launch may be too large to judge
            if listing.origin:
                launch = self._store.replays.judged(simulate(listing.origin, listing.program.chip))
                if launch.verdict != OK:
                    return [
                        f"The unedited launch of this block has the verdict {launch.verdict} "
                        f"({launch.findings[0].rule}). A listing is judged as one block alone."
                    ]
        return []

    def _load(self, found: tuple[Recorded, list[str]] | None) -> None:
        if found:
            listing, notes = found
            self._store.keep(caveats_on(LISTING, notes, listing), LISTING)
            self._store.start_afresh(Setup(listing, listing.program.chip))
