"""Listings of a few lines, with operands in short."""

import dataclasses
import re

from sim import load_chip
from sim.formats.listings import parse_listing

HEADER = """
#: format_version 3
#: chip {"name": "910B2"}
#: launch {"block": 0, "unit_flag": false, "point_to_point": false}
#: capacities {"L1": 524288, "L0A": 65536, "L0B": 65536, "L0C": 131072, "UB": 196608}
#: tensor {"name": "x", "nbytes": 1048576, "given": true}
#: buffer {"space": "own", "name": "own", "address": 0, "slot_bytes": 65536, "slots": 1, "dtype": "uint8", \
"layout": "ND", "stride": 0}
"""


def operand(match):
    """`UB:8x16` is dense fp32 in ND at byte 0. Any of @BYTE, :TYPE and :LAYOUT with a pitch may follow its parts."""
    space, address, rows, cols, dtype, layout, pitch = match.groups()
    layout = layout or "ND"
    side = int(cols if layout in ("ND", "ZN", "ZZ") else rows)
    dense = side if layout in ("ND", "DN") else -(-side // 16) * 16
    return f"{space}@{address or 0}:{rows}x{cols}:{dtype or 'f32'}:{layout}{pitch or dense}"


def listing_of(lines, chip="910B2"):
    """On the cube if they name its spaces, and else on vec0. A `;` parts them."""
    on_cube = re.search(r"^(?!insert)\w+ L1|L0|Table", lines)
    lines = re.sub(r"(\w+)(?:@(\d+))?:(\d+)x(\d+)(?::([a-z]+\d+))?(?::([A-Z]{2})(\d*))?", operand, lines)
    lines = lines.replace(";", "\n")
    text = f"{HEADER}[cube]\n{lines * bool(on_cube)}\n[vec0]\n{lines * (not on_cube)}\n[vec1]"
    return dataclasses.replace(parse_listing(text), chip=load_chip(chip))
