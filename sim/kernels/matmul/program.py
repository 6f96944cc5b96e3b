"""The matmul's program: one persistent block for each core, then, with split K, the blocks that reduce."""

import numpy as np

from sim.kernels.matmul import handover
from sim.kernels.matmul.calls import Bands, Calls, epilogue_passes, k_steps, reducing_passes
from sim.kernels.matmul.cube import CubeStages
from sim.kernels.matmul.l2_cache import cold_steps
from sim.kernels.matmul.layout import Layout, pieces
from sim.kernels.matmul.schedule import Tasks
from sim.kernels.matmul.vector import VectorStages
from sim.program.builder import Builder
from sim.program.instructions import CORES, ELEMENT_BYTES, ON_CHIP
from sim.program.program import SETUP, Ints, Offsets, Program, Ring, Tensor

MULTIPLY, STORE, EPILOGUE, REDUCE = "Multiply", "Store", "Epilogue", "Reduce"


def build(layout: Layout, tasks: Tasks) -> Program:
    """The program that does these tasks: all of a problem's, or all those of some tiles."""
    plan = _Plan(layout, tasks)
    writer = _Writer(plan)
    for block in range(plan.blocks):
        for core in range(len(CORES)):
            if (calls := plan.calls(block, core)) is not None:
                writer.add(block, core, calls)
    return Program(
        stages=(MULTIPLY, STORE, *[EPILOGUE] * layout.hands_over, *[REDUCE] * layout.reduces),
        templates=writer.builder.templates,
        calls=writer.builder.calls,
        spans=writer.builder.spans,
        offsets=lambda block, core: plan.offsets(writer.builder, block, core),
        flags=handover.FLAGS if layout.hands_over else {},
        rings={"workspace": Ring(layout.workspace, STORE, EPILOGUE, handover.consumed(0))} if layout.hands_over else {},
        regions=layout.regions,
        tensors={
            each.name: Tensor(each.elements * ELEMENT_BYTES[each.dtype], each.name not in ("o", "partials"))
            for each in (layout.x, layout.y, layout.v, layout.scales, layout.o, layout.partials)
        },
        capacities={space: layout.chip.capacity(space) for space in ON_CHIP},
        groups=layout.cores,
        unit_flag=layout.config.uses_unit_flag,
        second_phase=plan.multiplying if layout.reduces else None,
    )


class _Plan:
    """Makes a core's columns when they are needed: keeping all cores' offsets would take too much memory."""

    def __init__(self, layout: Layout, tasks: Tasks) -> None:
        self.layout, self.tasks, self._cold = layout, tasks, cold_steps(layout, tasks)
        self.blocks = self.multiplying = min(layout.cores, layout.shares)
        if layout.reduces:
            self._bands = Bands.of(layout, tasks)
            self.blocks += min(layout.cores, pieces(len(self._bands.top), 2))

    def calls(self, block: int, core: int) -> Calls | None:
        layout, own = self.layout, self.tasks.core == block
        if block >= self.multiplying and core:
            passes = reducing_passes(layout, self._bands, 2 * (block - self.multiplying) + core - 1)
            return passes if len(passes.task) else None
        if not own.any() or block >= self.multiplying:
            return None
        if core == 0:
            return k_steps(layout, self.tasks.where(own), self._cold[:, own], block)
        return epilogue_passes(layout, self.tasks.where(own), block, core - 1) if layout.hands_over else None

    def offsets(self, builder: Builder, block: int, core: int) -> Offsets:
        if (calls := self.calls(block, core)) is None:
            return {}
        own = builder.calls[slice(*builder.spans[block, core])]
        row = np.searchsorted(calls.task, own["tile"]) + own["sub"]
        return {name: column[row] for name, column in calls.offsets.items()}


class _Writer:
    def __init__(self, plan: _Plan) -> None:
        self.layout, self.builder = plan.layout, Builder(plan.blocks)
        self.cube, self.vector = CubeStages(plan.layout), VectorStages(plan.layout)

    def add(self, block: int, core: int, calls: Calls) -> None:
        ids, row, (opening, closing) = self._of_vector(calls) if core else self._of_cube(block, calls)
        task, sub = (np.pad(column[row], 1) for column in (calls.task, calls.sub))
        spans = self.builder.add_calls(np.concatenate([[opening], ids, [closing]]), task, sub, [len(task)])
        self.builder.spans[block, core] = spans[0]

    def _of_vector(self, calls: Calls) -> tuple[Ints, Ints, Ints]:
        """The templates, the row of `calls` behind each, and the opening and the closing."""
        stage, templates_for = REDUCE if self.layout.reduces else EPILOGUE, self.builder.templates_for
        ids = templates_for(stage, False, self.vector.one_pass, **calls.arguments)
        return ids, np.arange(len(ids)), templates_for(SETUP, False, self.vector.frame, closing=[0, 1])

    def _of_cube(self, block: int, calls: Calls) -> tuple[Ints, Ints, Ints]:
        """As `_of_vector`. A store follows each task's last step."""
        templates_for, signals = self.builder.templates_for, self.layout.hands_over
        last = np.flatnonzero(calls.arguments["final"])
        ring = handover.hand_over(self.layout, block, len(last))
        steps = templates_for(MULTIPLY, True, self.cube.step, **calls.arguments)
        stores = templates_for(
            STORE,
            True,
            self.cube.store,
            rows=calls.arguments["rows"][last],
            cols=calls.arguments["cols"][last],
            pair=ring.pair * signals,
            needs_credit=ring.needs_credit & signals,
        )
        credits = {f"pair_{pair}": count * signals for pair, count in enumerate(ring.unclaimed)}
        frame = templates_for(SETUP, True, self.cube.frame, closing=[0, 1], **credits)
        return np.insert(steps, last + 1, stores), np.insert(np.arange(len(steps)), last + 1, last), frame
