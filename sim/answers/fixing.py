"""A change that gives `ok`, for any kernel: the smallest if the pipeline's constants will do, else the quickest."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from sim.chips import Chip
from sim.lang.config import Changes, Config
from sim.offers.search import Search, cost
from sim.support.errors import InputError
from sim.support.progress import stop_if_asked

# The search's bounds: candidates of one round that are ranked; of all that the rules see; that are timed; and checked.
_MOST_RANKED, _MOST_SCREENED, _MOST_TIMED, _MOST_CHECKED = 20_000, 2_000, 32, 16
_TIMED_TOGETHER = 16
TIE = 0.04  # between the model's mean and worst error (docs/reference/accuracy.md): it cannot rank closer times
_WORTH_PADDING = 2  # another problem must be so many times quicker than the user's own

Timer = Callable[[Config], float | None]
Test = Callable[[Config], bool]


def best_fix(config: Config, chip: Chip, is_ok: Test, time_of: Timer, is_faulty: Test) -> Changes | None:
    """`is_ok` is the full check, which has the last word. What `is_faulty` is spared that, and is not timed."""
    for changes in itertools.islice(_likely(config, chip, time_of, is_faulty), _MOST_CHECKED):
        with suppress(InputError):  # also of a problem that is too large to check
            if is_ok(config.replace(changes)):
                return {name: changes[name] for name in config.constants() if name in changes}
    return None


def _likely(config: Config, chip: Chip, time_of: Timer, is_faulty: Test) -> Iterator[Changes]:
    screenings, glimpses, timings = iter(range(_MOST_SCREENED)), iter(range(_MOST_CHECKED)), _MOST_TIMED

    def passes(changes: Changes) -> bool:
        stop_if_asked()
        with suppress(InputError):
            return Search.of(config.replace(changes), chip).may_be_ok()
        return False

    def unrefuted(batch: list[Changes]) -> Iterator[Changes]:
        for changes in batch:
            stop_if_asked()
            with suppress(InputError):
                yield from () if is_faulty(config.replace(changes)) else [changes]

    for candidates in Search.of(config, chip).fix_rounds():
        ranked = sorted(itertools.islice(candidates, _MOST_RANKED), key=functools.partial(cost, config))
        nearest = (changes for changes, _ in zip(ranked, screenings, strict=False) if passes(changes))
        for first in nearest:
            if _groups(config, first) == {"Pipeline"}:
                if next(glimpses, None) is None:
                    return
                yield from unrefuted([first])
            elif timings > 0:
                batch = [first, *itertools.islice(nearest, _TIMED_TOGETHER - 1)]
                timings -= len(batch)
                yield from _by_time(config, list(unrefuted(batch)), time_of)
            else:
                return


def _groups(config: Config, changes: Changes) -> set[str]:
    return {config.constants()[name].group for name in changes}


def _by_time(config: Config, nearest: list[Changes], time_of: Timer) -> Iterable[Changes]:
    """Of those that are about as quick, the nearest comes first."""
    if len(nearest) <= 1:
        return nearest
    timed = []
    for changes in nearest:
        with suppress(InputError):
            if time := time_of(config.replace(changes)):
                timed.append((time * (_WORTH_PADDING if "Problem" in _groups(config, changes) else 1), changes))
    tie = (1 + TIE) * min((time for time, _ in timed), default=0)
    return (changes for _, changes in sorted(timed, key=lambda each: max(each[0], tie)))
