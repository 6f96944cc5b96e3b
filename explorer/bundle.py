"""Finds what ships beside the code: in a wheel under `_bundled`, in a checkout at the top level."""

from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
APP = ROOT / "app.py"
ASSETS = ROOT / "assets"


def asset_text(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def version() -> str:
    try:
        return metadata.version("fa-explorer")
    except metadata.PackageNotFoundError:
        return "(not installed)"
