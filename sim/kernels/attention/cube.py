"""The cube core's stages, QK and PV, as templates. Switches arrive as 0 or 1."""

import functools

from sim.kernels.attention import handover as flag
from sim.kernels.attention.layout import Layout
from sim.program.instructions import (
    Instruction,
    Operand,
    barrier,
    extract,
    hand_on,
    load,
    mmad,
    set_event,
    store,
    wait_event,
)

_FREE_EVENTS = [("M", "MTE1", 2), ("MTE1", "MTE2", 4), ("FIX", "M", 2)]  # and how many ids each has
_EVENTS = [(source, target, number) for source, target, ids in _FREE_EVENTS for number in range(ids)]


class CubeStages:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.config, self.handover = layout, layout.config, layout.handover
        self.send = functools.partial(self.handover.send, on_cube=True)
        self.receive = functools.partial(self.handover.receive, on_cube=True)
        self.qk_segments = self.config.head_size // layout.qk_depth
        self.pv_segments = self.config.cube_s1 // layout.pv_depth
        # Many templates differ only in their flags, so they share these parts.
        self._qk_product = functools.cache(self._write_qk_product)
        self._pv_product = functools.cache(self._write_pv_product)
        self._load = functools.cache(self._write_load)
        self._store = functools.cache(self._write_store)

    def open(self, announces: int) -> list[Instruction]:
        sets = [set_event(*event) for event in _EVENTS]
        return [*sets[:2], *self.send(flag.GROUP_READY, announces), *sets[2:]]

    def close(self, credits: int, buffers: int) -> list[Instruction]:
        out = [wait_event(*event) for event in _EVENTS]
        out += self.receive(flag.QK_CREDIT, credits) + self.receive(flag.PV_CREDIT, credits)
        if self.handover.direct_results:
            out += self.receive(flag.SCORES_FREE, buffers) + self.receive(flag.PV_FREE, buffers)
        if not self.handover.a5:
            out += self.receive(flag.VECTORS_DONE)
        return [*out, barrier("ALL")]

    def qk(
        self,
        skipped: int,
        loads_q: int,
        buffer: int,
        half: int,
        acc: int,
        needs_credit: int,
        reuses_ub: int,
        last: int,
    ) -> list[Instruction]:
        if skipped:
            return self.send(flag.QK_READY, last)
        out = [wait_event("MTE1", "MTE2", buffer), *[self._load("Q", 0)] * loads_q, self._load("K", buffer)]
        out += hand_on("MTE2", "MTE1") + self._claim(acc) + self._qk_product(buffer, half, acc)
        out.append(set_event("MTE1", "MTE2", buffer))
        out += self._await_result() + self.receive(flag.QK_CREDIT, needs_credit)
        if self.handover.direct_results:
            layout, config = self.layout, self.config
            scores = layout.scores.matrix(config.vector_rows, config.cube_s1, pitch=config.tile_s1, shift="scores")
            out += [*self.receive(flag.SCORES_FREE, reuses_ub), _move_split(scores, self._scores(acc))]
        else:
            out.append(self._store("qk", acc))
        return out + self._release(acc) + self.send(flag.QK_READY, last)

    def pv(
        self, skipped: int, buffer: int, half: int, acc: int, first: int, gives_credit: int, final: int,
        needs_credit: int, age: int,
    ) -> list[Instruction]:  # fmt: skip
        """`age` is 0 on tile 0, 1 on tile 1 and 2 later, where the direct path's buffers are used again."""
        if skipped:
            return self.send(flag.P_CREDIT, gives_credit)
        out = [wait_event("MTE1", "MTE2", 2 + buffer), self._load("V", buffer), *self.receive(flag.P_READY, first)]
        if not self.handover.direct_p:
            out.append(self._load("P", buffer))
        out += self.send(flag.P_CREDIT, gives_credit) + hand_on("MTE2", "MTE1") + self._claim(acc) * first
        out += self._pv_product(buffer, half, acc, first, final)
        out.append(set_event("MTE1", "MTE2", 2 + buffer))
        return out + self._hand_over_pv(acc, needs_credit, age) if final else out

    def _hand_over_pv(self, acc: int, needs_credit: int, age: int) -> list[Instruction]:
        layout, rows, h = self.layout, self.config.vector_rows, self.config.head_size
        out = self._await_result() + self.receive(flag.PV_CREDIT, needs_credit)
        if self.handover.direct_results:
            target = layout.pv_input.matrix(rows, h, shift="pv input") if age else layout.output.matrix(rows, h)
            out += [
                *self.receive(flag.PV_FREE, age == 2),
                _move_split(target, self._weighted_sum(acc)),
                *self.send(flag.PV_IN_UB),
            ]
        else:
            out.append(self._store("pv", acc))
        return out + self._release(acc) + self.send(flag.PV_READY)

    def _scores(self, acc: int) -> Operand:
        return self.layout.accumulator.matrix(self.config.cube_s0, self.config.cube_s1, acc)

    def _weighted_sum(self, acc: int) -> Operand:
        return self.layout.accumulator.matrix(self.config.cube_s0, self.config.head_size, acc)

    def _write_load(self, name: str, buffer: int) -> Instruction:
        layout, m, n, h = self.layout, self.config.cube_s0, self.config.cube_s1, self.config.head_size
        if name == "Q":
            return load(layout.q_tile.matrix(m, h), layout.q.matrix(m, h, shift="q"))
        if name == "K":
            return load(layout.k_tile.matrix(h, n, buffer, shift="k drift"), layout.k.matrix(h, n, shift="keys"))
        if name == "V":
            return load(layout.v_tile.matrix(n, h, buffer), layout.v.matrix(n, h, shift="keys"))
        return load(layout.p_tile.matrix(m, n, buffer), layout.p_ring.matrix(m, n, shift="p"))

    def _write_store(self, name: str, acc: int) -> Instruction:
        layout = self.layout
        ring, result = (
            (layout.qk_ring, self._scores(acc)) if name == "qk" else (layout.pv_ring, self._weighted_sum(acc))
        )
        return store(ring.matrix(result.rows, result.cols, shift=name), result)

    def _write_qk_product(self, buffer: int, half: int, acc: int) -> list[Instruction]:
        layout, m, n, depth = self.layout, self.config.cube_s0, self.config.cube_s1, self.layout.qk_depth
        result, out = self._scores(acc), []
        for segment in range(self.qk_segments):
            moved = depth * segment * (segment + 1)  # upstream adds each segment's offset to the last one's
            left = layout.q_tile.matrix(m, depth, offset=moved * m, shift="q drift")
            right = layout.k_tile.matrix(depth, n, buffer, offset=moved * n, shift="k drift")
            out += self._multiply(result, left, right, half + segment, segment == 0, segment == self.qk_segments - 1)
        return out

    def _write_pv_product(self, buffer: int, half: int, acc: int, first: int, final: int) -> list[Instruction]:
        layout, config = self.layout, self.config
        m, n, h, depth = config.cube_s0, config.cube_s1, config.head_size, layout.pv_depth
        left, right = layout.p_tile.matrix(m, depth, buffer), layout.v_tile.matrix(depth, h, buffer, pitch=n)
        result, out = self._weighted_sum(acc), []
        for segment in range(self.pv_segments):
            init, done = bool(first) and segment == 0, bool(final) and segment == self.pv_segments - 1
            probe = (("P", layout.p_tile.matrix(m, n, buffer)),) * (segment == 0)
            out += self._multiply(result, left, right, half + segment, init, done, probe)
        return out

    def _multiply(
        self, result: Operand, left: Operand, right: Operand, turn: int, init: bool, final: bool,
        probes: tuple[tuple[str, Operand], ...] = (),
    ) -> list[Instruction]:  # fmt: skip
        half = turn % 2
        in_l0a = self.layout.left.matrix(left.rows, left.cols, half)
        in_l0b = self.layout.right.matrix(right.rows, right.cols, half)
        return [
            wait_event("M", "MTE1", half),
            Instruction("extract", "MTE1", in_l0a, (left,), probes=probes),
            extract(in_l0b, right),
            *hand_on("MTE1", "M", half),
            mmad(result, in_l0a, in_l0b, init, final),
            set_event("M", "MTE1", half),
        ]

    # A5 has no unit flag, so events guard each accumulator there.
    def _claim(self, acc: int) -> list[Instruction]:
        return [wait_event("FIX", "M", acc)] * self.handover.a5

    def _await_result(self) -> list[Instruction]:
        return hand_on("M", "FIX") * self.handover.a5

    def _release(self, acc: int) -> list[Instruction]:
        return [set_event("FIX", "M", acc)] * self.handover.a5


def _move_split(dst: Operand, result: Operand) -> Instruction:
    """The upper rows go to vec0's UB and the lower rows to vec1's, at the same address."""
    return Instruction("move_split", "FIX", dst, (result,))
