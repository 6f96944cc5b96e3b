"""The one way in which a view holds what it has worked out: together with the question that it answers."""

from collections.abc import Callable
from typing import Generic, TypeVar

from explorer.markup.elements import note, tag
from explorer.state import Store
from explorer.views.widgets import html
from explorer.wording import for_the_page
from sim.support.progress import Progress

T = TypeVar("T")
_UNASKED = object()


class Answer(Generic[T]):
    """A job's outcome or its error, kept only while `question()` stays equal to what it was when asked.

    The store's changes are watched. A view calls `review` after it changes an input of its own.
    `show` gets the outcome, and None when it is dropped. `status` belongs in the view's layout.
    """

    def __init__(
        self,
        store: Store,
        label: str,
        question: Callable[[], object],
        show: Callable[[T | None], object],
        outdated: str = "",
    ) -> None:
        self._store, self._label, self._question, self._show, self._outdated = store, label, question, show, outdated
        self._asked: object = _UNASKED
        self.value: T | None = None
        self.status = html()
        store.param.watch(self.review, ["setup", "pinned"])

    def __str__(self) -> str:
        return self._label

    @property
    def stands(self) -> bool:
        """Whether the present question has been asked. The answer may still be on its way, or be an error."""
        return self._asked is not _UNASKED and self._asked == self._question()

    def ask(self, work: Callable[[Progress], T]) -> None:
        self.drop(f"{self._label}…")
        self._asked = self._question()
        self._store.jobs.start(self, work, self._arrived, self.refuse)

    def refuse(self, cause: str) -> None:
        """Show an error in place of the answer, for as long as the question stands."""
        self.drop()
        self._asked = self._question()
        self.status.object = tag("p", "fa-message fa-error", for_the_page(cause))

    def review(self, *_: object) -> None:
        if self._asked is not _UNASKED and not self.stands:
            self.drop(self._outdated if self.value is not None or self in self._store.jobs.running else "")

    def drop(self, why: str = "") -> None:
        self._store.jobs.cancel(self)
        had_value, self.value, self._asked = self.value is not None, None, _UNASKED
        self.status.object = note(why) if why else ""
        if had_value:
            self._show(None)

    def _arrived(self, value: T) -> None:
        self.value, self.status.object = value, ""
        self._show(value)
