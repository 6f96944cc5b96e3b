"""A vector core's template: one pass over some rows of a tile, which sums slices of K or runs the epilogue."""

from sim.kernels.matmul import handover
from sim.kernels.matmul.layout import Layout
from sim.numerics.quant import effective_scale, quant_word
from sim.program.instructions import (
    Instruction,
    Operand,
    barrier,
    hand_on,
    load,
    set_event,
    set_flag,
    store,
    vector,
    wait_event,
    wait_flag,
)

# GELU(c) = c / (1 + exp(GELU_SLOPE × (c + GELU_CUBIC × c³))), with the vendor's fp16 constants.
GELU_CUBIC, GELU_SLOPE = 0.044708251953125, -1.595703125
_FREE_EVENTS = [(source, target, buffer) for source, target in (("V", "MTE2"), ("MTE3", "V")) for buffer in (0, 1)]


class VectorStages:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.config = layout, layout.config

    def frame(self, closing: int) -> list[Instruction]:
        return [(wait_event if closing else set_event)(*event) for event in _FREE_EVENTS] + [barrier("ALL")] * closing

    def one_pass(
        self, rows: int, cols: int, buffer: int, pair: int, awaits_tile: int, gives_credit: int
    ) -> list[Instruction]:
        """A core with no rows, as the second one of a tile of one row, still answers the flags."""
        return [
            *[wait_flag("", handover.stored(pair))] * awaits_tile,
            *(self._work(rows, cols, buffer) if rows else ()),
            *[set_flag("MTE3", handover.consumed(pair))] * gives_credit,
        ]

    def _work(self, rows: int, cols: int, buffer: int) -> list[Instruction]:
        layout, config = self.layout, self.config
        ub = {name: region.matrix(rows, cols, buffer % region.slots) for name, region in layout.ub.items()}
        inputs = [
            ub["input"]._replace(address=ub["input"].address + 4 * rows * cols * s) for s in range(config.split_k)
        ]
        if layout.reduces:
            spilled = layout.workspace_bytes > layout.chip.l2_bytes
            loads = [
                load(target, layout.partials.window(rows, cols, top=s * layout.m), spilled)
                for s, target in enumerate(inputs)
            ]
        else:
            loads = [load(inputs[0], layout.workspace_slot(cols).window(rows, cols))]
        if "v" in ub:
            loads.append(load(ub["v"], layout.v.window(rows, cols), cold=True))
        if "scales" in ub:
            ub["scales"] = ub["scales"]._replace(rows=1)
            loads.append(load(ub["scales"], layout.scales.window(1, cols)))
        return [
            wait_event("V", "MTE2", buffer),
            *loads,
            *hand_on("MTE2", "V", buffer),
            wait_event("MTE3", "V", buffer),
            *self._arithmetic(inputs, ub),
            set_event("V", "MTE2", buffer),
            *hand_on("V", "MTE3", buffer),
            store(layout.o.window(rows, cols), ub["output"])._replace(cold=True),
            set_event("MTE3", "V", buffer),
        ]

    def _arithmetic(self, inputs: list[Operand], ub: dict[str, Operand]) -> list[Instruction]:
        config, c = self.config, inputs[0]
        out = [vector("add", c, c, partial) for partial in inputs[1:]]
        if config.relu and self.layout.reduces:
            out.append(vector("max", c, c, scalar=0))
        if "rounded" in ub:
            out.append(vector("cast", ub["rounded"], c))
            c = ub["rounded"]
        if config.epilogue == "gelu":
            out += _gelu(c, ub["scratch"])
        elif config.epilogue == "add":
            out += [vector("cast", ub["scratch"], ub["v"])] if "scratch" in ub else []
            out.append(vector("add", c, c, ub.get("scratch", ub["v"])))
        if config.scales_columns:
            out.append(vector("mul", c, c, ub["scales"]))
        elif config.output.scaled:
            out.append(vector("muls", c, c, scalar=effective_scale(quant_word(config.scale))))
        if c.dtype == ub["output"].dtype:
            return [*out[:-1], out[-1]._replace(dst=ub["output"])]
        return [*out, vector("cast", ub["output"], c)._replace(quant=config.output.quant)]


def _gelu(c: Operand, t: Operand) -> list[Instruction]:
    return [
        vector("mul", t, c, c),
        vector("mul", t, t, c),
        vector("muls", t, t, scalar=GELU_CUBIC),
        vector("add", t, t, c),
        vector("muls", t, t, scalar=GELU_SLOPE),
        vector("exp", t, t),
        vector("adds", t, t, scalar=1),
        vector("div", c, c, t),
    ]
