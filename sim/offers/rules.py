"""What a kernel knows of itself that its instructions do not show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sim.checker.findings import OK, REJECTED, Finding
from sim.chips import Chip
from sim.lang.config import Changes
from sim.lang.guard import guarded
from sim.offers.offer import C, Offer
from sim.program.memory_map import Region, itemise, placed_bytes
from sim.program.program import Program

__all__ = ["Finding", "Rules"]


class Rules(Offer[C]):
    """List a subclass in the kernel's `offers`. `self.cfg`, `self.chip` and `self.kernel` are set."""

    cover_the_numbers = False  # tests hold `hazards` against the replay, so only `verify` need run one

    def limits(self) -> Iterable[Finding]:
        """Why it would not compile, beside its own `require`s. Raises InputError if it is too large to simulate."""
        made = self.kernel.declared
        return () if made.failures else overflows(list(made.regions.values()), self.kernel.capacities, REJECTED)

    def hazards(self) -> Iterable[Finding]:
        """If it compiles: what ordering cannot know, and better words for some of what it can."""
        return ()

    def cause(self, finding: Finding) -> str:
        """Which constants lie behind a finding of the checker, in a sentence or none."""
        return ""

    def notes(self, verdict: str, fix: Changes | None) -> Iterable[str]:
        """Remarks that are no finding, also on a configuration that is rejected."""
        return ()

    def not_checked(self) -> Iterator[str]:
        if not self.cover_the_numbers:
            yield "the library's limits on repeats and strides, and which pairs of pipes have events"
            if not self.kernel._defines("reference"):
                yield "the numbers: the kernel has no reference, so a fault such as a dropped tail would go unseen"

    def rejections(self) -> list[Finding]:
        failures = (Finding(rule, REJECTED, message) for rule, message in self.kernel._all_failures())
        with guarded(self.cfg, timed=False):
            return [*_unsplit(self.chip), *failures, *self.limits()]

    def check_size(self) -> None:
        """Raises InputError if it is too large to simulate. It builds nothing."""
        with guarded(self.cfg, timed=False):
            list(self.limits())

    def findings(self) -> list[Finding]:
        """All that the rules alone can say."""
        with guarded(self.cfg, timed=False):
            return self.rejections() or list(self.hazards())


def _unsplit(chip: Chip) -> Iterator[Finding]:
    if not chip.split:
        message = (
            f"{chip.name} (arch {chip.arch}) has no split cube and vector cores. "
            "This kernel needs one cube core and two vector cores that each run their own program."
        )
        yield Finding("no-split-cores", REJECTED, message)


def overflows(regions: Sequence[Region], capacities: Mapping[str, int], verdict: str) -> Iterator[Finding]:
    for space, capacity in capacities.items():
        if (placed := placed_bytes(regions, space)) > capacity:
            message = (
                f"The buffers in {space} end at byte {placed:,}, {placed - capacity:,} past its size of {capacity:,}: "
                f"{itemise(regions, space)}."
            )
            yield Finding(f"{space.lower()}-overrun", verdict, message, space=space, explains="overrun")


def rings_past_l2(program: Program, chip: Chip) -> Iterator[Finding]:
    copies = min(program.groups, program.blocks)
    if (size := copies * sum(region.end for region in program.private_regions)) > chip.l2_bytes > 0:
        message = (
            f"The rings of {copies} core groups take {size / 1e6:,.0f} MB, and L2 has {chip.l2_bytes / 1e6:,.0f} MB, "
            "so tiles spill to HBM once the rings go round. Fewer slots, smaller tiles or fewer groups would fit."
        )
        yield Finding("rings-past-l2", OK, message)
