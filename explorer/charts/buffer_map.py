"""An address map of the buffers against the chip's capacities."""

from collections.abc import Iterator
from typing import Any

from bokeh.models import Range1d

from explorer.charts.chart import INKED, WARNING, Chart, empty_source, fill, name_ticks
from explorer.faults import BETWEEN_BLOCKS, Slot, kind_of, marked, ops_of, slot_of
from explorer.palette import FAULT, NEUTRAL, PALE_NEUTRAL
from sim import Check
from sim.checker.findings import HAZARD_RULE, Finding
from sim.offers.facts import Facts
from sim.program.instructions import ON_CHIP
from sim.program.memory_map import Region, placed_bytes
from sim.support.progress import counted

_COLOURS = (NEUTRAL, PALE_NEUTRAL)  # in turn
_MOST_SLOTS = 32  # drawn apart; a longer ring is one bar
_LETTERS_ACROSS = 115  # of a label, in the narrowest plot
_KIB = 1024


class BufferMap(Chart):
    zooms = "width"

    def __init__(self) -> None:
        super().__init__(
            380,
            "address (% of the capacity)",
            title="Buffers of one core group",
            x_range=Range1d(start=0, end=1),
            y_range=Range1d(start=1, end=0),
        )
        self.figure.ygrid.visible = False
        self.slots = empty_source("y", "left", "right", "colour", "what", "x", "text", name="buffers")
        self.clashes = empty_source("row", "left", "right", "x", "y", "text", "align", name="clashes")
        self.overflows = empty_source("row", "right", "x", "y", "text", name="overflows")
        self._capacities = empty_source("y")
        bars = self.figure.hbar(
            "y", 0.56, "right", "left", source=self.slots, fill_color="colour", fill_alpha=0.35, line_color=NEUTRAL
        )
        self.figure.hbar("y", 0.56, 100, 0, source=self._capacities, fill_color=None).glyph.tags = [INKED]
        self.add_text(self.slots, text_align="center")
        self.figure.hbar("row", 0.62, "right", "left", source=self.clashes, color=FAULT, line_width=3, fill_alpha=0.2)
        self.figure.hbar("row", 0.56, "right", 100, source=self.overflows, color=FAULT)
        self.add_text(self.clashes, text_align="align", text_font_style="bold").glyph.tags = [WARNING]
        self.add_text(self.overflows, text_align="right", text_font_style="bold").glyph.tags = [WARNING]
        self.add_hover(bars, "@what")

    def show(self, checked: Check) -> None:
        regions = Facts.of(checked.config, checked.chip).regions
        sizes = {space: checked.chip.capacity(space) for space in ON_CHIP}
        sizes |= {region.space: max(region.end, 1) for region in regions if region.space not in ON_CHIP}
        faults = [(finding, slot) for finding in marked(checked) if (slot := slot_of(checked, finding))]
        tensors = [finding.space for finding, _ in faults if finding.space and finding.space not in sizes]
        rows = [*sizes, *dict.fromkeys(tensors)]  # a shared tensor has a row only to show a fault
        widest = max(100 * placed_bytes(regions, space) / size for space, size in sizes.items())
        widest = max(widest, 100)
        slots: list[dict[str, Any]] = []
        for row, space in enumerate(sizes):
            for number, region in enumerate(r for r in regions if r.space == space):
                slots += _slots(region, row, 100 / sizes[space], _COLOURS[number % len(_COLOURS)], widest)
        fill(self.slots, slots)
        overflows = []
        for row, (space, size) in enumerate(sizes.items()):
            if (excess := placed_bytes(regions, space) - size) > 0:
                right, text = 100 + 100 * excess / size, f"{space} overflows by {excess:,} bytes"
                x = max(right, widest * (len(text) + 4) / _LETTERS_ACROSS)
                overflows.append({"row": row, "right": right, "x": x, "y": row - 0.48, "text": text})
        fill(self.overflows, overflows)
        clashes: list[dict[str, Any]] = []
        for finding, slot in faults:
            if named := next((r for r in regions if r.name == slot.buffer and finding.space in (None, r.space)), None):
                row, scale = rows.index(named.space), 100 / sizes[named.space]
                left, width = scale * named.slot_address(slot.number), scale * named.slot_bytes
            else:
                row, left, width = rows.index(finding.space or slot.buffer), 0, 100
            x, align = (left, "left") if left < 25 else (widest, "right")
            place = {"row": row, "left": left, "right": left + width, "x": x, "y": row - 0.48}
            clashes.append(place | {"text": _words(finding, slot), "align": align})
        fill(self.clashes, list(_one_label_a_row(clashes)))
        self._capacities.data = {"y": list(range(len(rows)))}
        labels = [_label(space, placed_bytes(regions, space), size) for space, size in sizes.items()]
        name_ticks(self.figure.yaxis[0], [*labels, *(f"{name} (shared tensor)" for name in rows[len(sizes) :])])
        self.frame((-0.01 * widest, 1.01 * widest), (len(rows) - 0.5, -0.7))


def _one_label_a_row(clashes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each place is outlined once. The first of a row, an error if there is one, speaks for the others."""
    for row in dict.fromkeys(clash["row"] for clash in clashes):
        first, *others = (clash for clash in clashes if clash["row"] == row)
        yield first | {"text": first["text"] + f", and {counted(len(others), 'more finding')}" * bool(others)}
        places = {(each["left"], each["right"]): each for each in others}
        places.pop((first["left"], first["right"]), None)
        yield from (each | {"text": ""} for each in places.values())


def _words(finding: Finding, slot: Slot) -> str:
    ops = ops_of(finding.instructions)
    if clash := finding.overwrite:
        is_within_a_stage = (clash.writer, clash.written_tile) == (clash.reader, clash.read_tile)
        return f"{ops} race on slot {clash.slot} of {clash.buffer}" if ops and is_within_a_stage else str(clash)
    return {
        HAZARD_RULE: f"{ops} may overlap on {slot.buffer}",
        BETWEEN_BLOCKS: f"blocks {finding.block} and {finding.other_block} race on {slot.buffer}",
    }.get(kind_of(finding), f"no block writes part of {slot.buffer}")


def _label(space: str, used: int, size: int) -> str:
    if space not in ON_CHIP:
        return f"{space} (global): {used / _KIB:,.0f} KiB"
    return f"{space}: {used / _KIB:,.0f} of {size / _KIB:,.0f} KiB"


def _slots(region: Region, row: int, scale: float, colour: str, widest: float) -> Iterator[dict[str, Any]]:
    spans = {region.name: (region.address, region.end)}
    if 1 < region.slots <= _MOST_SLOTS:
        starts = map(region.slot_address, range(region.slots))
        spans = {f"{region.name} {slot}": (start, start + region.slot_bytes) for slot, start in enumerate(starts)}
    overlapping = region.slot_bytes > region.stride > 0
    for name, (start, end) in spans.items():
        inside = min(end, 100 / scale)  # the rest lies under the overflow's mark
        fits = len(name) + 1 < (inside - start) * scale / widest * _LETTERS_ACROSS and not overlapping
        yield {
            "y": row,
            "left": start * scale,
            "right": end * scale,
            "x": (start + inside) * scale / 2,
            "colour": colour,
            "text": name if fits else "",
            "what": f"{name}: {end - start:,} bytes at {start:,}",
        }
