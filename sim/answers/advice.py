"""What to change in the kernel, ranked by simulated gain: a constant, the blocks' order, or another kernel."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sim.analysis.breakdown import IDLE, IMBALANCE, LEVELS, level_of
from sim.answers.fixing import TIE
from sim.answers.results import Result, unproved_time_us
from sim.answers.run import check, simulate
from sim.checker.findings import OK
from sim.chips import Chip
from sim.frontends.listing.reader import unedited
from sim.frontends.recorded import Recorded
from sim.kernels.registry import CONFIGS, config_class
from sim.lang.config import Changes, Config
from sim.lang.declaring import declaration
from sim.offers.facts import EVIDENCE_NOTES, MEASURED, UNVALIDATED, Facts
from sim.offers.rules import Rules
from sim.offers.search import Fusion, Search
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

_QUICK = 5_000_000  # instructions; past this, simulating the neighbours would keep a command waiting
_MOST_CONSTANTS, _MOST_SPOKEN = 3, 2


class Lever(NamedTuple):
    title: str
    time_us: float  # of the same work
    gain: float  # the share of the time that it saves
    evidence: str
    changes: Changes | None = None  # if constants can pull it
    unit: str = ""  # what `time_us` is the time of, if the lever joins several launches
    opens: Config | None = None  # the same problem in another kernel, if that is the lever

    def to_dict(self) -> dict[str, Any]:
        opens = self.opens and {"kernel": self.opens.kernel, "config": self.opens.as_dict()}
        return self._asdict() | {"opens": opens}

    def sentence(self, brief: bool = False) -> str:
        meaning = "" if brief else f": {EVIDENCE_NOTES[self.evidence]}"
        support = "" if self.evidence == MEASURED else f" ({self.evidence}{meaning})"
        time = f"{self.time_us:,.1f} µs{self.unit and f' a {self.unit}'}"
        return f"{self.title}: {self.gain:.1%} less time, {time}{support}."


class Advice(NamedTuple):
    changes: Changes | None
    sentence: str
    offers: tuple[Lever, ...] = ()  # those that the sentence speaks of


def levers(result: Result, progress: Progress | None = None, *, quick: bool = False) -> list[Lever]:
    """Those that gain more than the model's error, best first. `progress` may raise to stop the search."""
    if result.verdict != OK or not result.time_us:
        return []
    now, found = result.time_us, _of_constants(result, result.time_us, progress or unreported)
    found += [*_longest_first(result, now), *_fused(result, now, quick), *_for_idle_groups(result, now)]
    return sorted((lever for lever in found if lever.gain >= TIE), key=lambda lever: lever.time_us)


def advice(result: Result, progress: Progress | None = None) -> Advice:
    """For a result that is `ok`."""
    return advice_from(levers(result, progress), result)


def advice_from(ranked: Sequence[Lever], result: Result) -> Advice:
    """The best levers in words, with the best that constants can pull among them."""
    if isinstance(result.config, Recorded):
        return Advice(None, cost_of_edits(result))
    if not ranked:
        return Advice(None, f"No single change that was tried gains {TIE:.0%}, which is about the model's error.")
    constant = next((lever for lever in ranked if lever.changes), None)
    others = [lever for lever in ranked if not lever.changes][: _MOST_SPOKEN - bool(constant)]
    spoken = tuple(lever for lever in ranked if lever is constant or lever in others)
    sentence = " ".join(lever.sentence(brief=True) for lever in spoken)
    return Advice(constant.changes if constant else None, sentence, spoken)


def fusion_behind(lever: Lever, result: Result) -> Fusion | None:
    """The one launch that a lever puts in the place of many, if it does."""
    return next((fusion for fusion in _fusions(result) if fusion.unit == lever.unit), None) if lever.unit else None


def _time_of(config: Config, chip: Chip, exact: bool) -> float | None:
    """None if it is plain that it is not `ok`."""
    return None if Search.of(config, chip).objection() else unproved_time_us(config, chip, exact)


def _is_sound(config: Config, chip: Chip) -> bool:
    return not any(finding.rules_out for finding in check(config, chip).findings)


def _blocks(config: Config, chip: Chip) -> int:
    blocks = declaration(config, chip).blocks
    return len(blocks) if isinstance(blocks, Sequence) else 0


def _of_constants(result: Result, now: float, progress: Progress) -> list[Lever]:
    """Each constant's best neighbouring value. One that gains by making more blocks is followed while it does."""
    config, chip = result.config, result.chip
    waiting = [
        (now, config, each) for each in {str(each): each for each in Search.of(config, chip).neighbours()}.values()
    ]
    timed: list[Lever] = []
    for done, (to_beat, parent, changes) in enumerate(waiting):
        progress(done, len(waiting))
        with suppress(InputError):
            changed = config.replace(changes)
            if Rules.of(changed, chip).rejections():
                continue
            splits = _blocks(changed, chip) > _blocks(parent, chip) > 0 and not declaration(config, chip).is_persistent
            if (splits or parent is config) and (time := _time_of(changed, chip, result.exact)) and time < to_beat:
                title = f"More and smaller blocks, {config.spell(changes)}" if splits else config.spell(changes)
                timed.append(Lever(title, time, 1 - time / now, Facts.of(changed, chip).evidence(), changes))
                further = Search.of(changed, chip).neighbours() if splits else ()
                waiting += [(time, changed, each) for each in further if each.keys() == changes.keys()]
    proved: dict[tuple[str, ...], Lever] = {}
    for lever in sorted(timed, key=lambda lever: lever.time_us):
        progress(len(waiting), len(waiting))
        names = tuple(lever.changes or {})
        with suppress(InputError):
            is_wanted = lever.gain >= TIE and names not in proved and len(proved) < _MOST_CONSTANTS
            if is_wanted and _is_sound(config.replace(lever.changes or {}), chip):
                proved[names] = lever
    return list(proved.values())


def _longest_first(result: Result, now: float) -> Iterator[Lever]:
    if result.timing is None or (result.breakdown or {}).get(IMBALANCE, 0) < TIE * now:
        return
    if (duration := result.timing.with_longest_first()) is not None:
        time = duration + result.chip.launch_us
        yield Lever("An edit that starts the longest blocks first", time, 1 - time / now, UNVALIDATED)


def _for_idle_groups(result: Result, now: float) -> Iterator[Lever]:
    chip, idle = result.chip, sum((result.breakdown or {}).get(cause, 0) for cause in (IDLE, IMBALANCE))
    if idle < TIE * now or not (remedy := Search.of(result.config, chip).for_idle_groups()):
        return
    with suppress(InputError):
        config = config_class(remedy.kernel)().replace(remedy.constants)
        if time := _time_of(config, chip, result.exact):
            yield Lever(remedy.title, time, 1 - time / now, Facts.of(config, chip).evidence(), opens=config)


def _fusions(result: Result) -> Iterator[Fusion]:
    for kind in CONFIGS.values():
        with suppress(InputError):
            if fusion := Search.kind_for(kind).fusion_of(result.config, result.chip):
                yield fusion


def _fused(result: Result, now: float, quick: bool) -> Iterator[Lever]:
    """Fusing saves what lies outside the steady state."""
    outside = sum(time for cause, time in (result.breakdown or {}).items() if level_of(cause) != LEVELS[-1])
    for config, launches, unit in _fusions(result) if outside >= TIE * now else ():
        if quick and launches * (result.instructions or 0) > _QUICK:
            continue
        with suppress(InputError):
            if whole := _time_of(config, result.chip, result.exact):
                title = f"Fusing {launches} {unit}s in the {config.kernel} kernel, with its tiling"
                time = whole / launches
                yield Lever(title, time, 1 - time / now, Facts.of(config, result.chip).evidence(), unit=unit)


def cost_of_edits(result: Result) -> str:
    """For one block of a launch: its time against that of the block as its kernel has it."""
    original = unedited(result.config.program) if isinstance(result.config, Recorded) else None
    before = simulate(original, result.chip).time_us if original else None
    if before is None or result.time_us is None:
        return ""
    if abs(change := result.time_us - before) < 5e-4:
        return "It takes as long as the unedited block."
    return (
        f"It takes {abs(change):,.3f} µs {'longer' if change > 0 else 'less'} than the unedited block's {before:,.3f}."
    )


def quick_advice(result: Result) -> str:
    """The sentence, or nothing for a result that is not `ok` or would take long."""
    if isinstance(result.config, Recorded):
        return cost_of_edits(result)
    if result.verdict != OK or result.config.is_compiled or (result.instructions or 0) > _QUICK:
        return ""
    return advice_from(levers(result, quick=True), result).sentence
