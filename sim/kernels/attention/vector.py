"""A vector core's stages, P (the online softmax) and GU (the update), as templates."""

import functools
import math

from sim.kernels.attention import handover as flag
from sim.kernels.attention.layout import Layout
from sim.program.instructions import (
    Instruction,
    Operand,
    barrier,
    hand_on,
    load,
    padded,
    set_event,
    store,
    vector,
    wait_event,
)
from sim.program.memory_map import Region

MASKED = -3.40282e38
_EVENTS = [("V", "MTE2", 0), ("V", "MTE2", 1), ("MTE3", "V", 0), ("MTE3", "V", 1)]


class VectorStages:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.config, self.handover = layout, layout.config, layout.handover
        self.send = functools.partial(self.handover.send, on_cube=False)
        self.receive = functools.partial(self.handover.receive, on_cube=False)
        self._drain = [barrier("V")] * (not self.handover.a5)
        # Many templates differ only in their flags, so they share these parts.
        self._import_scores = functools.cache(self._write_import)
        self._mask = functools.cache(self._write_mask)
        self._softmax = functools.cache(self._write_softmax)
        self._release_scores = functools.cache(self._write_release)
        self._export_p = functools.cache(self._write_export)

    def open(self, announced: int) -> list[Instruction]:
        return self.receive(flag.GROUP_READY, announced) + [set_event(*event) for event in _EVENTS]

    def close(self, credits: int) -> list[Instruction]:
        out = [wait_event(*event) for event in _EVENTS] + self.receive(flag.P_CREDIT, credits)
        return [*out, *self.send(flag.VECTORS_DONE, not self.handover.a5), barrier("ALL")]

    def p(
        self, event: int, buffer: int, first_tile: int, diagonal: int, first: int, last: int, needs_credit: int,
        gives_credit: int,
    ) -> list[Instruction]:  # fmt: skip
        layout, config = self.layout, self.config
        out = [wait_event("V", "MTE2", event), *self.receive(flag.QK_READY, first), *self._import_scores(buffer)]
        out += [*self.send(flag.QK_CREDIT, gives_credit), *hand_on("MTE2", "V"), wait_event("MTE3", "V", event)]
        out += self._mask(buffer) if diagonal else []
        out += self._softmax(event, buffer, first_tile)
        out += self.send(flag.SCORES_FREE, last and self.handover.direct_results)
        out += [self._release_scores(event), *hand_on("V", "MTE3")]
        out += self.receive(flag.P_CREDIT, needs_credit) + self._export_p(event) + self.send(flag.P_READY, last)
        out.append(set_event("MTE3", "V", event))
        if last and config.intermediate_check:
            factors = layout.rescale.matrix(1, config.vector_rows, shift="rescale")
            out.append(store(layout.debug.matrix(1, config.vector_rows, shift="debug"), factors))
        return out

    def _column(self, region: Region, shift: str = "slice") -> Operand:
        return region.matrix(self.config.slice_rows, 1, shift=shift)

    def _row(self, region: Region, shift: str = "slice") -> Operand:
        return region.matrix(1, self.config.slice_rows, shift=shift)

    def _write_import(self, buffer: int) -> list[Instruction]:
        layout, config = self.layout, self.config
        m, n, v = config.cube_s0, config.cube_s1, config.slice_rows
        out = []
        for panel in range(0 if self.handover.direct_results else config.sub_tiles):
            target = layout.scores.matrix(v, n, buffer, offset=4 * n * panel, pitch=config.tile_s1)
            out.append(load(target, layout.qk_ring.matrix(v, n, offset=4 * m * n * panel, shift="qk")))
        return out

    def _write_mask(self, buffer: int) -> list[Instruction]:
        v, t = self.config.slice_rows, self.config.tile_s1
        x, mask, drain = self.layout.scores.matrix(v, t, buffer), self.layout.mask.matrix(v, t), self._drain
        triangle = Instruction("tri", "V", mask, scalar=1, shift="diagonal")
        return [triangle, *drain, vector("muls", mask, mask, scalar=MASKED), *drain, vector("add", x, x, mask), *drain]

    def _write_release(self, event: int) -> Instruction:
        running = (("max", self._column(self.layout.running_max)), ("sum", self._column(self.layout.running_sum)))
        return set_event("V", "MTE2", event)._replace(probes=running)

    def _write_softmax(self, event: int, buffer: int, first_tile: int) -> list[Instruction]:
        layout, v, t = self.layout, self.config.slice_rows, self.config.tile_s1
        x, scale = layout.scores.matrix(v, t, buffer), 1 / math.sqrt(self.config.head_size)
        drain = self._drain
        tile_max = self._column(layout.running_max if first_tile else layout.local_max)
        row_max = vector("rowmax", tile_max, x)._replace(probes=(("QK", x),))
        centre, scaled = vector("rowsub", x, x, tile_max), vector("muls", x, x, scalar=scale)
        exp = vector("exp", x, x)
        row_sum = vector("rowsum", self._column(layout.running_sum if first_tile else layout.local_sum), x)
        to_half = vector("cvt", layout.half_p.matrix(1, v * t, event), layout.scores.matrix(1, v * t, buffer))
        if first_tile:
            return [row_max, *drain, centre, scaled, exp, *drain, row_sum, to_half]
        new_max, old_max = self._row(layout.local_max), self._row(layout.running_max)
        factor, total = self._row(layout.rescale, "rescale slice"), self._row(layout.running_sum)
        out = [row_max, *drain, vector("max", new_max, new_max, old_max), *drain]
        out += [
            vector("sub", factor, old_max, new_max),
            *drain,
            vector("muls", old_max, new_max, scalar=1),
            *drain,
        ]
        scale_factor, exp_factor = vector("muls", factor, factor, scalar=scale), vector("exp", factor, factor)
        shrink, grow = (
            vector("mul", total, factor, total),
            vector("add", total, total, self._row(layout.local_sum)),
        )
        if self.handover.a5:
            return [*out, scale_factor, exp_factor, centre, scaled, exp, row_sum, to_half, shrink, grow]
        return [
            *out,
            centre,
            scale_factor,
            scaled,
            exp_factor,
            exp,
            to_half,
            *drain,
            shrink,
            row_sum,
            *drain,
            grow,
        ]

    def _write_export(self, event: int) -> list[Instruction]:
        layout, config = self.layout, self.config
        m, n, v = config.cube_s0, config.cube_s1, config.slice_rows
        out = []
        for panel in range(config.sub_tiles):
            source = layout.half_p.matrix(v, n, event, offset=2 * n * panel, pitch=config.tile_s1)
            if not self.handover.direct_p:
                out.append(store(layout.p_ring.matrix(v, n, offset=2 * m * n * panel, shift="p"), source))
                continue
            # The library's copy rounds its shape up, whether or not the staging buffer has room.
            rows, cols = padded(v), n if n <= 128 else padded(n, 128)
            out.append(vector("nd_to_nz", layout.staging.matrix(rows, cols, pitch=rows + 1), source))
            in_l1 = layout.p_tile.matrix(v, n, pitch=m, shift="p in L1")
            staged = layout.staging.matrix(v, n, pitch=rows + 1)
            out += [*hand_on("V", "MTE3"), Instruction("insert", "MTE3", in_l1, (staged,))]
        return out

    def gu(self, event: int, first_tile: int, last_tile: int, gives_credit: int) -> list[Instruction]:
        layout, config, direct = self.layout, self.config, self.handover.direct_results
        r, h = config.vector_rows, config.head_size
        output = layout.output.matrix(r, h)
        product = output if first_tile else layout.pv_input.matrix(r, h, event)
        credit = self.send(flag.PV_CREDIT, gives_credit)
        early_credit, late_credit = ([], credit) if self.handover.a5 else (credit, [])
        out = [wait_event("V", "MTE2", event), *self.receive(flag.PV_READY)]
        if self.handover.a5:
            out.reverse()
        if direct:
            out += self.receive(flag.PV_IN_UB)
        else:
            out += [
                load(product, layout.pv_ring.matrix(r, h, shift="pv")),
                *early_credit,
                *hand_on("MTE2", "V"),
            ]
        update = self._update(output, product, first_tile, last_tile)
        release = [*self.send(flag.PV_FREE, direct), set_event("V", "MTE2", event)]
        release[0] = release[0]._replace(probes=(("O", output),))
        first, *rest = update + release
        out += [first._replace(probes=(("PV", product), *first.probes)), *rest, *late_credit]
        if last_tile:
            out += [*hand_on("V", "MTE3"), store(layout.o.matrix(r, h, shift="o"), output)]
        return out

    def _update(self, output: Operand, product: Operand, first_tile: int, last_tile: int) -> list[Instruction]:
        layout, config = self.layout, self.config
        out = []
        if not first_tile:
            factor = layout.rescale.matrix(config.vector_rows, 1, shift="rescale")
            if config.fused_update:
                out = [vector("rowfma", output, output, factor, product)]
            else:
                out = [vector("rowmul", output, output, factor), vector("add", output, output, product)]
            out[0] = out[0]._replace(probes=(("rescale", factor),))
        if last_tile and (config.causal_mask or not first_tile):
            out.append(vector("rowdiv", output, output, layout.running_sum.matrix(config.vector_rows, 1)))
        return out
