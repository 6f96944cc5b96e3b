"""How quick a launch could be with perfect synchronisation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.answers.results import Result

if TYPE_CHECKING:
    from sim.analysis.bounds import Bound


class Floor(NamedTuple):
    time_us: float
    gain: float  # the share of the launch's time that lies above it
    bounds: Sequence["Bound"]  # of the busiest pipe, L2 and HBM

    def to_dict(self) -> dict[str, Any]:
        return {
            "floor_us": self.time_us,
            "bounds": {f"{bound.kind}_us": bound.time_us for bound in self.bounds} | {"pipe": self.bounds[0].name},
        }

    def summary(self) -> list[tuple[str, str]]:
        pipe, *shared = (f"{bound.name} {bound.time_us:,.2f} µs" for bound in self.bounds)
        return [
            ("floor", f"{self.time_us:,.2f} µs with perfect synchronisation, {self.gain:.1%} less (unvalidated)"),
            ("bounds", f"the busiest pipe, {pipe}; {'; '.join(shared)}"),
        ]


def floor_of(result: Result) -> Floor | None:
    """None without a time."""
    return None
