"""The vendor's published GEMM timings, as configurations of the kernel that each row names."""

import csv
from importlib import resources
from typing import NamedTuple

from sim.chips import Chip, preset
from sim.kernels.registry import CONFIGS
from sim.lang.config import Config


class GemmRow(NamedTuple):
    label: str
    config: Config
    chip: Chip
    measured_us: float  # the whole launch
    source: str


def gemm_rows() -> list[GemmRow]:
    """The runs with fp16 inputs on all 24 cores of arch 2201. An unnamed A2 part is taken to be a 910B1."""
    text = (resources.files(__package__) / "data" / "gemm_timings.csv").read_text(encoding="utf-8")
    rows = []
    for row in csv.DictReader(text.splitlines()):
        kind = CONFIGS[row["kernel"]]
        config = kind().replace({name: row[name] for name in row.keys() & kind.constants().keys()})
        rows.append(GemmRow(row["label"], config, preset(row["chip"]), float(row["measured_us"]), row["source"]))
    return rows
