"""Waste that a program shows, each with the launch's simulated time without it."""

from typing import Any, NamedTuple

from sim.program.sites import Frame


class Waste(NamedTuple):
    kind: str  # "masked", "draining", "bandwidth" or "slot"
    message: str  # what is wasted, and which change was simulated
    frames: tuple[Frame, ...]  # the lines to change, the chief one first
    time_us: float  # after that change
    gain: float  # the share of the time that it saves
    buffers: tuple[str, ...] = ()

    @property
    def sites(self) -> list[str]:
        return [str(frame) for frame in self.frames]

    def to_dict(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("kind", "message", "sites", "time_us", "gain")}
        return found | {"buffers": list(self.buffers)}
