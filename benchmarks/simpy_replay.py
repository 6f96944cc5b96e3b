"""A plain SimPy replay of a program: the baseline for speed, and an independent check of the engine.

Each scalar unit and each pipe is a process. Only the instruction costs are shared with the engine.
"""

import functools
import heapq
import itertools
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import simpy

from sim.chips import Chip
from sim.engine.costs import pool_bytes
from sim.program.instructions import PIPES_OF_CORE, SECOND_VECTOR, Instruction, set_event
from sim.program.operations import cycles
from sim.program.program import Program

Process = Generator[simpy.Event, Any, None]
Job = tuple[Instruction, float, float]  # with its cycles when alone, and its bytes from the pool

CUBE, VECTORS = 0, (1, 2)
OVERLAP = 7 / 8  # under the unit flag, of the shorter of an mmad and a store that follow each other


def replay_us(program: Program, chip: Chip) -> float | None:
    """From the first core's start to the last core's end, or None if the program hangs."""
    board = Board(program, chip)
    launch = board.env.process(board.dispatch())
    board.env.run()
    return board.last_end / chip.mhz if launch.triggered else None


class Pool:
    """Bandwidth that slows every transfer under way by the same factor."""

    def __init__(self, env: simpy.Environment, rate: float) -> None:
        self.env, self.rate = env, rate
        self.transfers: list[tuple[float, int, float, simpy.Event]] = []
        self.numbers = itertools.count()
        self.demand = self.progress = self.updated = 0.0
        self.timer: simpy.Event | None = None

    def transfer(self, alone: float, size: float) -> simpy.Event:
        self._catch_up()
        done = self.env.event()
        heapq.heappush(self.transfers, (self.progress + alone, next(self.numbers), size / alone, done))
        self.demand += size / alone
        self._set_timer()
        return done

    def _catch_up(self) -> None:
        self.progress += (self.env.now - self.updated) / max(1, self.demand / self.rate)
        self.updated = self.env.now

    def _set_timer(self) -> None:
        if self.transfers:
            left = max(0, self.transfers[0][0] - self.progress)
            self.timer = self.env.timeout(left * max(1, self.demand / self.rate))
            self.timer.callbacks.append(self._finish_first)

    def _finish_first(self, timer: simpy.Event) -> None:
        if timer is self.timer:  # else the demand has changed since it was set
            self._catch_up()
            _, _, demand, done = heapq.heappop(self.transfers)
            self.demand -= demand
            done.succeed()
            self._set_timer()


class Board:
    """What the blocks share."""

    def __init__(self, program: Program, chip: Chip) -> None:
        self.program, self.chip, self.env = program, chip, simpy.Environment()
        self.pool, self.flag_server = Pool(self.env, chip.pool_rate), simpy.Resource(self.env)
        self.jobs = [[self._job(each) for each in template.instructions] for template in program.templates]
        self.last_end = 0.0

    def _job(self, instruction: Instruction) -> Job:
        if instruction.dst is None:
            return instruction, 0, 0
        return instruction, cycles(instruction, self.chip), pool_bytes(instruction)

    def dispatch(self) -> Process:
        free_groups = simpy.Container(self.env, init=self.program.groups)
        started: list[simpy.Process] = []
        for number in range(self.program.blocks):
            if number == self.program.second_phase:
                yield self.env.all_of(started)
            yield free_groups.get(1)
            if number:
                yield self.env.timeout(self.chip.dispatch_cycles)
            started.append(self.env.process(Block(self, number).run(free_groups)))
        yield self.env.all_of(started)


class Block:
    def __init__(self, board: Board, number: int) -> None:
        self.board, self.number, self.env, self.chip = board, number, board.env, board.chip
        self.flag_server = board.flag_server if self.chip.shared_flag_service else simpy.Resource(self.env)
        self.counters: dict[object, simpy.Container] = defaultdict(lambda: simpy.Container(self.env))
        self.results: dict[int, simpy.Store] = defaultdict(lambda: simpy.Store(self.env))
        self.free_accumulator = functools.cache(self._new_accumulator)

    def _new_accumulator(self, address: int) -> simpy.Store:
        """Holds an item while an mmad may write there: the length of the store that emptied it."""
        free = simpy.Store(self.env)
        free.put(0.0)
        return free

    def run(self, free_groups: simpy.Container) -> Process:
        pipes = []
        for core, names in enumerate(PIPES_OF_CORE):
            queues = {name: simpy.Store(self.env) for name in names}
            self.env.process(self._scalar_unit(core, queues))
            pipes += [self.env.process(self._pipe(core, queue)) for queue in queues.values()]
        yield self.env.all_of(pipes)
        self.board.last_end = self.env.now
        free_groups.put(1)

    def _scalar_unit(self, core: int, queues: dict[str, simpy.Store]) -> Process:
        templates = self.board.program.stream(self.number, core).calls["template"]
        pause, count = 0.0, int(self.board.program.lengths[templates].sum())
        for template in templates.tolist():
            for job in self.board.jobs[template]:
                instruction = job[0]
                count -= 1
                # A pipe works in order anyway, and a block ends when all have drained.
                if instruction.op != "barrier" or (instruction.pipe == "ALL" and count):
                    yield self.env.timeout(pause)
                    pause = 0.0
                    yield from self._issue(core, job, queues)
                pause += self.chip.issue_cycles
        for queue in queues.values():
            queue.put(None)

    def _issue(self, core: int, job: Job, queues: dict[str, simpy.Store]) -> Process:
        instruction = job[0]
        if instruction.op == "barrier":
            for name, queue in queues.items():
                queue.put((set_event(name, "ALL"), 0, 0))
            yield self.env.all_of([self.counters[core, (name, "ALL"), 0].get(1) for name in queues])
        elif instruction.pipe:
            queues[instruction.pipe].put(job)
        elif instruction.op == "wait":
            yield self.counters[core, instruction.event, instruction.flag].get(1)
        elif instruction.op == "xwait":
            yield from self._receive(core, instruction.flag)
        else:
            yield self.env.timeout(job[1])

    def _pipe(self, core: int, queue: simpy.Store) -> Process:
        while job := (yield queue.get()):
            instruction, alone, size = job
            if instruction.op == "set" and self.chip.event_cycles:
                self.env.process(self._raise_late(self.counters[core, instruction.event, instruction.flag]))
            elif instruction.op == "set":
                self.counters[core, instruction.event, instruction.flag].put(1)
            elif instruction.op == "wait":
                yield self.counters[core, instruction.event, instruction.flag].get(1)
            elif instruction.op == "xset":
                self.env.process(self._send(core, instruction.flag))
            elif instruction.op == "xwait":
                yield from self._receive(core, instruction.flag)
            elif self.board.program.unit_flag and instruction.pipe in ("M", "FIX"):
                yield from (self._mmad if instruction.pipe == "M" else self._drain)(*job)
            else:
                yield self.board.pool.transfer(alone, size) if size else self.env.timeout(alone)

    def _raise_late(self, event: simpy.Container) -> Process:
        yield self.env.timeout(self.chip.event_cycles)
        event.put(1)

    def _mmad(self, instruction: Instruction, alone: float, size: float) -> Process:
        address, ready = instruction.operands[0].address, self.env.now
        drain = yield self.free_accumulator(address).get()
        # A store's end is not known ahead, so credit the part that ran beside it afterwards.
        left = alone - min(self.env.now - ready, OVERLAP * min(drain, alone))
        if instruction.final:
            self.results[address].put((self.env.now + left, alone))
        else:
            self.free_accumulator(address).put(0.0)
        yield self.env.timeout(left)

    def _drain(self, instruction: Instruction, alone: float, size: float) -> Process:
        address = instruction.sources[0].address
        end, mmad = yield self.results[address].get()
        yield self.env.timeout(max(0, end - OVERLAP * min(mmad, alone) - self.env.now))
        yield self.board.pool.transfer(alone, size)
        self.free_accumulator(address).put(alone)

    def _partners(self, core: int, flag: int) -> tuple[int, ...]:
        if core != CUBE:
            return (CUBE,)
        return (VECTORS[flag // SECOND_VECTOR],) if self.board.program.point_to_point else VECTORS

    def _send(self, core: int, flag: int) -> Process:
        with self.flag_server.request() as turn:
            yield turn
            yield self.env.timeout(self.chip.flag_service_cycles)
        yield self.env.timeout(self.chip.flag_delivery_cycles)
        for partner in self._partners(core, flag):
            self.counters[core, partner, flag % SECOND_VECTOR].put(1)

    def _receive(self, core: int, flag: int) -> Process:
        for partner in self._partners(core, flag):
            yield self.counters[partner, core, flag % SECOND_VECTOR].get(1)
