"""What the bytes that miss L2 cost: HBM's time, and through it a part of the bandwidth that the chip shares.

A read also pays for each line of L2 that it fills. A store ends in L2, and is written back when something needs its
line: a missed read where there is one, which then waits for it, and else a later store.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sim.chips import Chip
from sim.program.program import Program, Totals

Traffic = tuple[str, bool]  # a global buffer, and whether it is the stores to it

_LINE_BYTES = 512  # the unit in which the vendor advises to read global memory
_SHORTEST_ROW = 256  # the vendor's copies in shorter rows are no slower: they come back for the rest of the line


class Miss(NamedTuple):
    """For each byte that is loaded from a buffer, or stored to it."""

    share: float  # that comes from HBM, or is written back to it
    toll: float  # HBM's time for that, in bytes that it could deliver meanwhile
    excess: float  # what the transfer asks of the shared bandwidth beyond the byte itself


Misses = Mapping[Traffic, Miss]


def priced(shares: Mapping[Traffic, float], program: Program, totals: Totals, chip: Chip) -> Misses:
    read, written = (
        sum(share * totals.traffic[key] for key, share in shares.items() if key[1] == each) for each in (False, True)
    )
    evicted, tolls = min(read, written), _tolls_of_loads(program, chip)
    ratio, found = hbm_ratio(chip), {}
    write_back = max(ratio - 1, 0)
    for (name, is_store), share in (each for each in shares.items() if each[1]):
        if is_store:
            toll, excess = 1.0, write_back * (1 - evicted / written)
        else:
            toll = tolls.get(name) or read_toll(_LINE_BYTES, chip)
            excess = max(toll * ratio - 1, 0) + write_back * evicted / read
        found[name, is_store] = Miss(share, share * toll, share * excess)
    return found


def read_toll(row_bytes: int, chip: Chip) -> float:
    """Of a byte that misses, in a load with rows of this length. A row shorter than a line pays for a whole one."""
    return 1 + chip.miss_overhead_bytes / min(max(row_bytes, _SHORTEST_ROW), _LINE_BYTES)


def hbm_ratio(chip: Chip) -> float:
    """How many times faster L2 is than what HBM delivers."""
    return chip.pool_rate * chip.mhz / (1000 * chip.delivered_gb_s)


def _tolls_of_loads(program: Program, chip: Chip) -> dict[str, float]:
    """For each global buffer, the mean of `read_toll` over its bytes."""
    tolls, nbytes = defaultdict[str, float](float), defaultdict[str, float](float)
    for template, count in zip(program.templates, program.template_uses.tolist(), strict=True):
        for operand, stores in filter(None, (each.transfer for each in template.instructions)) if count else ():
            if not stores:
                tolls[operand.space] += count * operand.nbytes * read_toll(operand.runs[0], chip)
                nbytes[operand.space] += count * operand.nbytes
    return {name: tolls[name] / total for name, total in nbytes.items() if total}
