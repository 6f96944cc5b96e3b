"""The dearest lines and functions, as `explain` prints them."""

import linecache
import re
import textwrap
from collections.abc import Mapping

from explorer.cli.output import print_table
from sim import Explanation
from sim.analysis.lines import LineCost

_LINES, _FUNCTIONS, _TEXT_WIDTH = 10, 5, 48
_WORTH_A_WORD = 0.02
_FIGURES = ["count", "busy µs", "waited µs", "critical", "if free µs", "gain"]


def print_line_tables(found: Explanation) -> None:
    if not (found.lines and found.trace and found.time_us and found.kernel_us):
        return
    time, path, sources = found.time_us, found.kernel_us, found.trace.program.sources

    def figures(cost: LineCost) -> list[str | None]:
        measured = [f"{cost.count:,}", f"{cost.busy_us:,.2f}", f"{cost.waited_us:,.2f}"]
        free = cost.if_free_us
        simulated = [None, None] if free is None else [f"{free:,.2f}", f"{1 - free / time:z.1%}"]
        return [*measured, f"{cost.critical_us / time:.1%}", *simulated]

    shown = found.lines[:_LINES]
    print(f"\nThe dearest {len(shown)} of {len(found.lines):,} lines, by the time if each were free (unvalidated).")
    rows = [[cost.site, *figures(cost), _callers(cost), _text(cost, sources)] for cost in shown]
    print_table(["line", *_FIGURES, "called from", "source"], rows)
    if (rest := (path - sum(cost.critical_us for cost in found.lines)) / time) >= _WORTH_A_WORD:
        print(f"Besides the launch, {rest:.0%} of the time is on no line: it is the blocks' dispatch.")
    if len(found.functions) > 1:
        print()
        rows = [[cost.function, *figures(cost), cost.site] for cost in found.functions[:_FUNCTIONS]]
        print_table(["function", *_FIGURES, "from"], rows)


def _callers(cost: LineCost) -> str:
    first, *others = cost.callers or [""]
    return f"{first} +{len(others)}" if others else first


def _text(cost: LineCost, sources: Mapping[str, str]) -> str:
    if cost.path in sources:
        text = "".join(re.split(r"\r\n|\r|\n", sources[cost.path])[cost.line - 1 : cost.line])
    else:
        text = linecache.getline(cost.path, cost.line)
    return "".join(textwrap.wrap(" ".join(text.split()), _TEXT_WIDTH, max_lines=1, placeholder=" …"))
