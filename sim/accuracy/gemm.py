"""The vendor's published matmul timings, as configurations of our matmul."""

import csv
from importlib import resources
from typing import NamedTuple

from sim.chips import Chip, preset
from sim.kernels.matmul.config import Matmul


class GemmRow(NamedTuple):
    label: str
    config: Matmul
    chip: Chip
    measured_us: float  # the whole launch
    source: str


def gemm_rows() -> list[GemmRow]:
    """The runs with fp16 inputs on all 24 cores of arch 2201. An unnamed A2 part is taken to be a 910B1."""
    text = (resources.files(__package__) / "data" / "gemm_timings.csv").read_text(encoding="utf-8")
    rows = []
    for row in csv.DictReader(text.splitlines()):
        config = Matmul().replace({name: row[name] for name in row.keys() & Matmul.constants().keys()})
        rows.append(GemmRow(row["label"], config, preset(row["chip"]), float(row["measured_us"]), row["source"]))
    return rows
