"""The time with each resource twice as fast, simulated."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sim.analysis.bottleneck import limits, listed, loads
from sim.analysis.resources import CORES, HBM, LAUNCH, RESOURCES, doubled
from sim.answers.fixing import TIE
from sim.answers.results import Result, unproved_time_us
from sim.offers.rules import Rules
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

NO_SUCH_CHIP = "unvalidated: no such chip was measured"


class WhatIf(NamedTuple):
    resources: tuple[str, ...]
    time_us: float
    gain: float  # the share of the time that it saves

    @property
    def resource(self) -> str:
        return " + ".join(self.resources)


def what_ifs(result: Result, progress: Progress = unreported) -> list[WhatIf]:
    """Best first: each alone, those that `bottleneck` names together, and the two most loaded if they bind so."""
    if result.trace is None or not result.time_us:
        return []
    sets = (limits(result.trace.launch), loads(result.trace.launch)[:2])
    named, loaded = (tuple(sorted((load.resource for load in each), key=RESOURCES.index)) for each in sets)
    wanted, found = dict.fromkeys(filter(None, [*((resource,) for resource in RESOURCES), named, loaded])), []
    for done, resources in enumerate(wanted):
        progress(done, len(wanted))
        if (time := _time_with(resources, result)) is not None:
            found.append(WhatIf(resources, time, 1 - time / result.time_us))
    kept = (each for each in found if len(each.resources) == 1 or each.resources == named or _bind(each, found))
    return sorted(kept, key=lambda each: each.time_us)


def sentence(found: Sequence[WhatIf]) -> str:
    if together := next((each for each in found if _bind(each, found)), None):
        singly = listed([f"{gain:.1%}" for gain in _gains_alone(together, found)])
        names = listed(list(together.resources))
        both = f"{together.gain:.1%} of the time together"
        return f"Twice as fast, {names} save {both}, and {singly} alone: they bind together."
    best = next((each for each in found if len(each.resources) == 1), None)
    if best is None or best.gain < TIE:
        return f"No one resource saves {TIE:.0%} of the time if it is twice as fast."
    doubling = "the core count" if best.resource == CORES else f"the speed of the {best.resource}"
    return f"Of all resources, doubling {doubling} gains most: −{best.gain:.1%} time."


def _gains_alone(together: WhatIf, found: Sequence[WhatIf]) -> list[float]:
    alone = {each.resource: max(each.gain, 0) for each in found}
    return [alone.get(resource, 0) for resource in together.resources]


def _bind(together: WhatIf, found: Sequence[WhatIf]) -> bool:
    gains = _gains_alone(together, found)
    return together.gain >= max(sum(gains) + TIE, 2 * max(gains))


def _time_with(resources: tuple[str, ...], result: Result) -> float | None:
    """None if the kernel refuses such a chip, or hangs on it."""
    assert result.trace
    config, chip = result.config, doubled(result.chip, resources)
    if resources == (LAUNCH,) or (resources == (HBM,) and not result.trace.launch.hbm_share):
        return result.trace.launch.duration + chip.launch_us  # the kernel itself would run as it did
    # A constant may keep the kernel to some groups. Its 0 stands for all.
    more = {n: 2 * value for n, value in config.as_dict().items() if n in ("groups", "cores") and type(value) is int}
    for changes in [more, {}] if CORES in resources else [{}]:
        with suppress(InputError):
            if not Rules.of(changed := config.replace(changes), chip).rejections():
                return unproved_time_us(changed, chip, result.exact)
    return None
