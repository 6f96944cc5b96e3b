"""The dashboard and the command line of fa-explorer."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explorer.dashboard import Explorer

__all__ = ["Explorer"]


def __getattr__(name: str) -> Any:
    # Panel takes seconds to import, and most commands don't need it.
    if name == "Explorer":
        from explorer.dashboard import Explorer

        return Explorer
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")
