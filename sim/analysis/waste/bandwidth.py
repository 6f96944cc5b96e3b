"""The global buffers that take most of the bandwidth, though their bytes need not move so often."""

from collections import Counter
from collections.abc import Iterator

from sim.analysis.bottleneck import listed
from sim.analysis.waste.rewriting import Suspect, chief_frames, with_instructions
from sim.engine.l2 import footprints
from sim.program.instructions import Instruction, Operand
from sim.program.program import Floats, Program, Totals

_MOST, _NOTABLE = 0.5, 0.05  # of all bytes moved


def heavy_buffers(program: Program, totals: Totals, uses: Floats) -> Iterator[Suspect]:
    """Those that are stored and loaded back, and those that are loaded over and over, if either take the most."""
    moved, sizes = Counter[str](), footprints(program, totals)
    for (name, _), nbytes in totals.traffic.items():
        moved[name] += nbytes
    whole, stored = moved.total(), {name for name, stores in totals.traffic if stores}
    notable = [name for name, nbytes in moved.most_common() if nbytes >= _NOTABLE * whole]
    scratch = {name for name in stored if name not in program.tensors or program.tensors[name].role == "workspace"}
    passed = [name for name in notable if name in scratch and (name, False) in totals.traffic]
    reread = [name for name in notable if name not in stored and moved[name] >= 2 * sizes[name]]
    names = max(passed, reread, key=lambda group: sum(moved[name] for name in group))
    if sum(moved[name] for name in names) < _MOST * whole:
        names = [name for name in notable if name in passed + reread]
    if not names or sum(moved[name] for name in names) < _MOST * whole:
        return

    def described(name: str) -> str:
        how = "stored and loaded back" if name in passed else f"loaded {moved[name] / sizes[name]:,.0f} times over"
        return f"{name} ({moved[name] / whole:.0%}, {how})"

    transfers = (each.transfer[0] for each, _ in program.lines() if each.transfer)
    in_fp32 = {operand.space for operand in transfers if operand.dtype == "float32"}
    narrowed = [name for name in names if name in in_fp32] if names == passed else []
    if narrowed:
        remedy = f"Keep {listed(narrowed)} in 16 bits, if that needs no further vector instruction"
    else:
        narrowed, remedy = names, "Halve their bytes, by more reuse on the chip or a narrower type"

    def halved(each: Instruction, _: bool) -> Instruction:
        if each.dst is None or not each.transfer or each.transfer[0].space not in narrowed:
            return each
        return each._replace(dst=_half(each.dst), sources=tuple(map(_half, each.sources)))

    frames = chief_frames(
        (site, count * each.transfer[0].nbytes)
        for template, count in zip(program.templates, uses.tolist(), strict=True)
        for each, site in zip(template.instructions, template.sites, strict=True)
        if each.transfer and each.transfer[0].space in narrowed
    )
    message = (
        f"Most of the {whole / 1e6:,.1f} MB that pass through global memory are those of "
        f"{listed([described(name) for name in names])}. {remedy}"
    )
    yield Suspect("bandwidth", message, frames, lambda given: with_instructions(given, halved), tuple(names))


def _half(operand: Operand) -> Operand:
    """Fixpipe drains a whole accumulator, whatever type it stores."""
    if operand.space == "L0C":
        return operand
    side = "cols" if operand.stored_shape == (operand.rows, operand.cols) and operand.layout != "DN" else "rows"
    return operand._replace(**{side: -(-getattr(operand, side) // 2)}, pitch=-(-operand.pitch // 2))
