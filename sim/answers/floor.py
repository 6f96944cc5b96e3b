"""How quick a launch could be with perfect synchronisation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.answers.results import Result
from sim.support.errors import InputError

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
            ("floor", f"{self.time_us:,.2f} µs with perfect synchronisation, {self.gain:.1%} less time (unvalidated)"),
            ("bounds", f"the busiest pipe, {pipe}; {'; '.join(shared)}"),
        ]


def floor_of(result: Result) -> Floor | None:
    """None without a time, or if the accesses are past the checker's limits."""
    from sim.analysis.bounds import bounds  # loads numba
    from sim.analysis.dataflow import Dataflow

    if result.time_us is None or result.timing is None:
        return None
    try:
        dataflow = Dataflow(result.timing.program, result.chip, is_sample=result.shortcut is not None)
    except InputError:
        return None
    launch = result.timing.launch_with(dataflow)
    assert launch, "dependences follow a legal order, so they cannot hang"
    # A kernel that races may not wait for its data, and an earlier transfer can slow a more urgent one.
    time = min(launch.duration + result.chip.launch_us, result.time_us)
    below = [bound._replace(time_us=min(bound.time_us, time)) for bound in bounds(launch)]
    return Floor(time, 1 - time / result.time_us, below)
