"""The built-in chips, assembled from the tables in `data/`."""

import csv
import functools
import tomllib
from pathlib import Path
from typing import Any

from sim.chips.chip import INHERITED, Chip
from sim.support.errors import InputError, suggestion

DATA = Path(__file__).parent / "data"
TIMED_ARCH = 2201  # The arch whose timing the others inherit.

_Cited = dict[str, tuple[Any, str]]  # figure: (value, source)


def preset(name: str | int) -> Chip:
    """The chip with this product name or arch number, in any letter case, with or without 'Ascend'."""
    chip = find_preset(str(name))
    if chip is None:
        hint = suggestion(_key(str(name)), [*_products(), *_table("names")["aliases"]])
        raise InputError(
            f"there is no chip {str(name)[:40]!r}.{hint} `fa-explorer chips` lists the presets; "
            "a .toml or .ini file also works."
        )
    return chip


def find_preset(name: str) -> Chip | None:
    product = _product_by_key().get(_key(name))
    return _build(product) if product else None


def presets() -> list[Chip]:
    """Every product. Each arch has at least one."""
    return [_build(product) for product in _products()]


def featured() -> list[str]:
    """A short list of names that covers every arch, the default first."""
    return list(_table("names")["featured"])


def archs() -> list[int]:
    return [int(arch) for arch in _table("archs")["archs"]]


def _key(name: str) -> str:
    return "".join(name.lower().split()).removeprefix("ascend").lstrip("-_")


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))


@functools.cache
def _products() -> dict[str, dict[str, str]]:
    with (DATA / "products.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


@functools.cache
def _product_by_key() -> dict[str, str]:
    names = {product: product for product in _products()} | _table("names")["aliases"]
    return {_key(name): product for name, product in names.items()}


@functools.cache
def _build(product: str) -> Chip:
    row = _products()[product]
    figures = _arch_figures(int(row["arch"])) | _product_figures(row)
    values = {name: value for name, (value, _) in figures.items()}
    return Chip(name=product, sources={name: figures[name][1] for name in Chip.figures()}, **values)


def _arch_figures(arch: int) -> _Cited:
    tables = _table("archs")
    fitted = dict(_table("calibrated"))
    own = {name: (value, f"calibrated_{arch}") for name, value in fitted.pop("archs").get(str(arch), {}).items()}
    timing = _cite(tables["timing"] | {name: (value, "calibrated") for name, value in fitted.items()})
    if arch != TIMED_ARCH:
        timing = {name: (value, f"{INHERITED} from A2/A3 ({why})") for name, (value, why) in timing.items()}
    return timing | _cite({"arch": (arch, "arch_ids")} | tables["defaults"] | tables["archs"][str(arch)] | own)


def _product_figures(row: dict[str, str]) -> _Cited:
    """The row's figures. An empty cell is one that the vendor does not publish."""
    sources = _table("sources")
    prefix = "Ascend" if row["name"][0].isdigit() else ""
    ini = f"{sources['platform']}/{row['ini_folder']}/{prefix}{row['name']}.ini"
    cited = dict.fromkeys(("cube_cores", "mhz", "l2_bytes"), ini)
    cited["hbm_gb_s"] = sources.get(row["hbm_source"], "")
    return {name: (int(row[name]), source) for name, source in cited.items() if row[name]}


def _cite(figures: dict[str, Any]) -> _Cited:
    return {name: (value, _table("sources")[key]) for name, (value, key) in figures.items()}
