"""A picture of one core group: its memories and units, and the paths between them. assets/chip.js moves its tiles.

The cube core is on top, the vector cores are below, and global memory, which holds the FIFOs, lies between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from explorer.markup.elements import join, note, tag
from sim.analysis.bottleneck import busy_shares, limits, listed, loads, pacing_group
from sim.analysis.paths import CUBE, FIXPIPE, GLOBAL, L0, L0C, L1, UB, VECTOR, Path, path_bytes
from sim.analysis.place import place_of
from sim.analysis.resources import FLAGS, HBM, L2
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LOCAL_SPACES
from sim.program.memory_map import Region
from sim.program.program import Program

_MOST_BUFFERS = {"L1": 4, "L0A": 1, "L0B": 1, "L0C": 1, "UB": 4}  # the largest are drawn
_MOST_FIFO_SLOTS, _MOST_BUFFER_SLOTS = 16, 4
_WIDTH = 1000


class _Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class _Route(NamedTuple):
    line: str  # it stops where the arrow's head starts
    label: _Box
    align: str = "middle"
    is_rare: bool = False  # drawn only if it is used


_BOXES = {
    L1: _Box(0, 0, 220, 58),
    L0: _Box(330, 0, 120, 58),
    CUBE: _Box(525, 0, 130, 58),
    L0C: _Box(725, 0, 75, 58),
    FIXPIPE: _Box(870, 0, 130, 58),
    GLOBAL: _Box(30, 92, 940, 50),
    VECTOR: _Box(30, 176, 290, 58),
    UB: _Box(400, 176, 385, 58),
}
ROUTES = {
    Path(GLOBAL, L1, "MTE2", True): _Route("M90 92V69", _Box(112, 66, 300, 18), "start"),
    Path(L1, L0, "MTE1", True): _Route("M220 29H319", _Box(220, 2, 110, 54), "around"),
    Path(L0, CUBE, "M", True): _Route("M450 29H514", _Box(450, 2, 75, 54), "around"),
    Path(CUBE, L0C, "M", True): _Route("M655 29H714", _Box(655, 2, 70, 54), "around"),
    Path(L0C, FIXPIPE, "FIX", True): _Route("M800 29H859", _Box(800, 2, 70, 54), "around"),
    Path(FIXPIPE, GLOBAL, "FIX", True): _Route("M920 58V81", _Box(598, 66, 300, 18), "end"),
    Path(GLOBAL, UB, "MTE2", False): _Route("M730 142V165", _Box(762, 150, 215, 18), "start"),
    Path(UB, GLOBAL, "MTE3", False): _Route("M470 176V153", _Box(502, 150, 200, 18), "start"),
    Path(UB, VECTOR, "V", False): _Route("M400 197H331", _Box(320, 170, 80, 18)),
    Path(VECTOR, UB, "V", False): _Route("M320 213H389", _Box(320, 221, 80, 18)),
    Path(FIXPIPE, UB, "FIX", True): _Route("M985 58V205H796", _Box(800, 178, 175, 54), "around", is_rare=True),
    Path(UB, L1, "MTE3", False): _Route("M420 176V168H15V69", _Box(60, 145, 340, 18), is_rare=True),
    Path(FIXPIPE, L1, "FIX", True): _Route("M935 0V-26H110V-11", _Box(400, -47, 240, 18), is_rare=True),
    Path(L1, FIXPIPE, "FIX", True): _Route("M150 0V-18H900V-11", _Box(225, -17, 100, 16), is_rare=True),
}
_UNITS = {CUBE, FIXPIPE, VECTOR}
_FRAME = Markup(
    '<svg class="fa-diagram" viewBox="-2 {top} {width} {height}" role="group" aria-label="One core group">'
    '<marker id="fa-head" viewBox="0 0 10 10" refX="2" refY="5" markerUnits="userSpaceOnUse" markerWidth="13" '
    'markerHeight="15" preserveAspectRatio="none" orient="auto"><path d="M0 0L10 5L0 10z"/></marker>'
    '{parts}<g class="fa-tiles"></g></svg>'
)


def diagram(trace: Trace) -> Markup:
    return _Drawing(trace).markup()


def path_key(path: Path) -> str:
    return f"{path.source} to {path.target}"


def drawn_buffers(program: Program) -> list[Region]:
    """Besides the FIFOs."""
    fifos = {ring.region for ring in program.rings.values()}
    drawn: set[Region] = set()
    for space, most in _MOST_BUFFERS.items():
        there = [region for region in program.regions if region.space == space]
        room = max(most - len(fifos.intersection(there)), 0)
        others = sorted((region for region in there if region not in fifos), key=lambda each: each.address - each.end)
        drawn.update(others[:room])
    return [region for region in program.regions if region in drawn]


def size_words(nbytes: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if nbytes >= size:
            return f"{nbytes / size:.3g} {unit}" if nbytes < 999.5 * size else f"{nbytes / size:,.0f} {unit}"
    return f"{nbytes} bytes"


class _Drawing:
    """A run that hangs has no time, and so no shares of it."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._program, launch = trace, trace.program, trace.launch
        self._bytes = path_bytes(trace)
        is_timed = launch.finished and bool(launch.busy.any())
        self._busy = busy_shares(launch, pacing_group(launch)) if is_timed else None
        self._loads = {load.resource: load for load in loads(launch)} if is_timed else {}
        self._limits = limits(launch) if is_timed else []

    def markup(self) -> Markup:
        cores = self._program.core_numbers
        has_cube, has_vector = 0 in cores, 1 in cores
        routes = {
            path: route
            for path, route in ROUTES.items()
            if (has_cube if path.on_cube else has_vector) and (path in self._bytes or not route.is_rare)
        }
        places = [place for place in _BOXES if any(place in path[:2] for path in routes)]
        boxes = [_BOXES[place] for place in places] + [route.label for route in routes.values()]
        top, bottom = min(box.y for box in boxes) - 2, max(box.y + box.height for box in boxes) + 2
        parts = [*(self._path(*each) for each in routes.items()), *map(self._place, places)]
        return _FRAME.format(top=top, width=_WIDTH + 4, height=bottom - top, parts=join(parts)) + self._caption()

    def _binds(self, path: Path) -> bool:
        return any(load.lane in path.lanes for load in self._limits)

    def _share(self, path: Path) -> float | None:
        """Of the busier vector core, if there are two."""
        return None if self._busy is None else float(self._busy[path.lanes].max())

    def _path(self, path: Path, route: _Route) -> Markup:
        """A unit's own figure stands in its box, and not again on the short paths that feed it."""
        nbytes, share = self._bytes.get(path, 0), self._share(path)
        is_inner = path.target in _UNITS or path.source in (CUBE, VECTOR)
        binds = bool(nbytes) and self._binds(path)
        busy = "" if is_inner else tag("span", "", _busy(path.pipe, share if nbytes else None, binds))
        label = tag("div", f"fa-label-{route.align}", busy, tag("span", "", size_words(nbytes) if nbytes else "unused"))
        line = Markup('<path d="{}" stroke-width="{:.1f}" marker-end="url(#fa-head)"/>')
        return Markup('<g class="fa-path{}{}" data-path="{}">{}{}</g>').format(
            " fa-binds" * binds,
            " fa-unused" * (not nbytes),
            path_key(path),
            line.format(route.line, 1.5 + 6 * min(share or 0, 1) * bool(nbytes)),
            _html_in(route.label, label),
        )

    def _place(self, place: str) -> Markup:
        if place == GLOBAL:
            content, binds = self._global_memory(), any(load.resource in (L2, HBM) for load in self._limits)
        elif place in _UNITS:
            path = next(path for path in ROUTES if path.target == place)
            content, binds = self._unit(place, path), self._binds(path)
        else:
            content, binds = self._memory(place), False
        css_class = f"fa-place {'fa-unit' if place in _UNITS else 'fa-memory'}{' fa-binds' * binds}"
        box = Markup('<div class="{}" data-place="{}">{}</div>').format(css_class, place, content)
        return _html_in(_BOXES[place], box)

    def _unit(self, place: str, path: Path) -> Markup:
        cores = [core for core in self._program.core_numbers if (core == 0) == path.on_cube]
        title = {CUBE: "Cube", VECTOR: "Vector units" if len(cores) > 1 else "Vector unit"}.get(place, place)
        doing = Markup('<div>{}<span class="fa-doing" data-unit="{}.{}"></span></div>')
        return join(
            [
                tag("b", "", title),
                tag("span", "", _busy(path.pipe, self._share(path), self._binds(path))),
                *(doing.format(join([CORES[core], " "]) if core else "", core, path.pipe) for core in cores),
            ]
        )

    def _memory(self, place: str) -> Markup:
        spaces = ("L0A", "L0B") if place == L0 else (place,)
        there = [region for region in self._program.regions if region.space in spaces]
        buffers = [region for region in drawn_buffers(self._program) if region in there]
        if place in (L0, L0C):
            drawn = {region.space: self._slots(region, _MOST_BUFFER_SLOTS) for region in buffers}
            return join(tag("div", "fa-bank", tag("b", "", space), drawn.get(space, "")) for space in spaces)
        fifos = list(self._fifos(spaces))
        strips = [tag("div", "fa-strip", _name(each.name), self._slots(each, _MOST_BUFFER_SLOTS)) for each in buffers]
        hidden = len(there) - len(fifos) - len(strips)
        title = "UB (slots of vec0)" if place == UB and 2 in self._program.core_numbers else place
        return join([tag("b", "", title), *fifos, *strips, tag("span", "fa-more", f"+{hidden} more") if hidden else ""])

    def _global_memory(self) -> Markup:
        def shared(resource: str, name: str) -> Markup:
            load = self._loads.get(resource)
            return tag("div", "", _busy(name, load.share, load in self._limits)) if load and load.share else Markup()

        pools = [each for each in (L2, HBM) if each in self._loads]
        pool = shared(pools[0], "/".join(each.split()[0] for each in pools)) if pools else ""
        spaces = tuple(region.space for region in self._program.private_regions)
        fifos = list(self._fifos(spaces)) or [tag("span", "fa-more", ", ".join(self._program.tensors))]
        return join(
            [
                tag("div", "", tag("b", "", "Global memory"), pool),
                tag("div", "fa-fifos", *fifos),
                shared(FLAGS, "Flag service"),
            ]
        )

    def _fifos(self, spaces: tuple[str, ...]) -> Iterator[Markup]:
        for name, ring in self._program.rings.items():
            if ring.region.space in spaces:
                title = f"{name} FIFO" + f": {ring.producer} → {ring.consumer}" * (
                    ring.region.space not in LOCAL_SPACES
                )
                credits = Markup('<span data-credits="{}"></span>').format(self._program.regions.index(ring.region))
                head = tag("span", "fa-fifo-name", _name(title), credits)
                yield tag("div", "fa-strip fa-fifo", head, self._slots(ring.region, _MOST_FIFO_SLOTS))

    def _slots(self, region: Region, most: int) -> Markup:
        """Of more than `most`, the player shows those that hold a tile."""
        return Markup('<span class="fa-slots" data-region="{}" data-slots="{}" title="{}">{}{}</span>').format(
            self._program.regions.index(region),
            region.slots,
            f"{region.name}: {region.slots} × {size_words(region.slot_bytes)}",
            Markup("<i></i>") * (region.slots if region.slots <= most else most // 2),
            tag("span", "fa-more", f"of {region.slots}") if region.slots > most else "",
        )

    def _caption(self) -> Markup:
        moved = f"Bytes and tiles are those of {place_of(self._trace)}"
        if self._busy is None:
            return note(moved, "." if self._trace.launch.finished else ", up to the hang.")
        binding = listed([load.words for load in self._limits])
        binds = f"what binds is {binding}" if binding else "no path binds: its pipes mostly wait"
        busiest = next(iter(self._loads.values()))
        is_harmless = not (busiest.is_felt or busiest in self._limits)
        return note(
            tag("b", "", f"On the slowest group ({pacing_group(self._trace.launch)}), {binds}."),
            f" Though busier, {busiest.words} delays no pipe much." * is_harmless,
            f" Percentages are of the whole time. {moved}.",
        )


def _busy(name: str, share: float | None, binds: bool) -> Markup:
    return tag("span", "fa-busy" + " fa-binding" * binds, name if share is None else f"{name} {min(share, 1):.0%} busy")


def _name(text: str) -> Markup:
    """The kernel's own word, which the glossary must leave alone."""
    return Markup('<span class="fa-name" title="{0}">{0}</span>').format(text)


def _html_in(box: _Box, content: Markup) -> Markup:
    return Markup('<foreignObject x="{}" y="{}" width="{}" height="{}">{}</foreignObject>').format(*box, content)
