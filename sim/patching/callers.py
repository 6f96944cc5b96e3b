"""A helper that cannot be edited can still lose its calls."""

from collections import defaultdict
from collections.abc import Iterable

from sim.patching.files import Files
from sim.program.sites import Frame, Site
from sim.waits.changes import REMOVE, REPLACE, Change, Edit, lines_of


class Callers:
    def __init__(self, files: Files, sites: Iterable[Site]) -> None:
        self._files = files
        self._above, self._below = defaultdict[Frame, set[Frame]](set), defaultdict[Frame, set[Frame]](set)
        for site in filter(None, map(lines_of, sites)):
            self._above[site[0]].update(site[1:2])
            for caller in site[1:]:
                self._below[caller].add(site[0])

    def can_edit(self, edit: Edit) -> bool:
        return not any(map(self._files.obstacle, self._placed(edit)))

    def placed(self, change: Change) -> Change:
        return change._replace(edits=tuple(each for edit in change.edits for each in self._placed(edit)))

    def _placed(self, edit: Edit) -> list[Edit]:
        """At each call instead, if those issue nothing but this line's instructions."""
        if edit.action not in (REMOVE, REPLACE) or not self._files.obstacle(edit):
            return [edit]
        moved = [edit._replace(line=caller) for caller in sorted(self._above[edit.line])]
        is_same = all(self._below[each.line] == {edit.line} and not self._files.obstacle(each) for each in moved)
        return moved if moved and is_same else [edit]
