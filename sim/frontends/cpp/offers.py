"""What every C++ kernel offers. Each of its configurations takes a build, so it tries few."""

from collections.abc import Iterable, Iterator

from sim.lang.config import Changes
from sim.offers.facts import Facts
from sim.offers.offer import C
from sim.offers.search import Search

_MOST_ALONE = 2


class CppSearch(Search[C]):
    def _undoing(self) -> Changes:
        specs = self.cfg.constants()
        changed = self.cfg.changes_from(type(self.cfg)())
        return {name: specs[name].default for name in changed if specs[name].group not in ("Problem", "Source")}

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        undoing = self._undoing()
        yield from ([{name: undoing[name]}] for name in list(undoing)[::-1][:_MOST_ALONE])
        yield [undoing] * (len(undoing) > 1)

    def why_no_fix(self) -> str:
        tried = "going back to the defaults does not help" if self._undoing() else "each try would take a build"
        return tried + "; tune tries the search space" if self.space() else "the kernel has no search space"


class CppFacts(Facts[C]):
    caveat = "Recorded from your C++, with headers that stand in for the library. No vendor's compiler has seen it."
