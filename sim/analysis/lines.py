"""What each line and function of the source costs."""

from typing import Any, NamedTuple


class LineCost(NamedTuple):
    """Of one line, or of all that a call or a function issues."""

    path: str  # a key of `program.sources`, if the text is known
    line: int
    function: str
    kind: str  # "work", "sync" (it only signals and waits), "call" or "function"
    count: int  # instructions, over the whole launch
    busy_us: float
    waited_us: float
    critical_us: float
    if_free_us: float | None = None
    callers: tuple[str, ...] = ()  # sites

    @property
    def site(self) -> str:
        return f"{self.path}:{self.line}"

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()
