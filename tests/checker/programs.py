"""Hand-written programs of a few instructions, and listings to edit."""

import numpy as np

from sim import load_chip
from sim.formats.listings import parse_listing
from sim.frontends import record
from sim.frontends.listing.writer import full_listing
from sim.lang import Constants, Kernel, fp32
from sim.program.instructions import CORES, ON_CHIP
from sim.program.memory_map import Region
from sim.program.program import CALL, FlagLabel, GlobalTensor, Program, Template


def program_of(cube=(), vec0=(), vec1=(), blocks=1, **fields):
    """Core c runs its instructions as tile c of its own stage."""
    streams = zip("ABC", (cube, vec0, vec1), strict=True)
    plain = {
        "stages": tuple("ABC"),
        "templates": [
            Template(stage, stage == "A", tuple(instructions), ((),) * len(instructions))
            for stage, instructions in streams
        ],
        "calls": np.array([(core, core, 0) for core in range(3)], CALL),
        "spans": np.array([[[0, 1], [1, 2], [2, 3]]] * blocks),
        "arguments": np.zeros((3, 2), int),
        "chip": load_chip("910B2"),
        "flags": {0: FlagLabel("ready", "data"), 1: FlagLabel("freed", "credit")},
        "rings": {},
        "regions": [Region("ring", "ring", 0, 4096)],
        "tensors": {"x": GlobalTensor.of_bytes(4096, True), "y": GlobalTensor.of_bytes(4096, False)},
        "capacities": dict.fromkeys(ON_CHIP, 4096),
        "groups": 24,
        "unit_flag": False,
    }
    return Program(**plain | fields)


def built(builder, spans, **fields):
    """A builder's program, with the chip and the memory of `program_of`."""
    names = "chip", "flags", "rings", "regions", "tensors", "capacities", "groups", "unit_flag"
    return builder.program([], spans, **{name: getattr(program_of(), name) for name in names} | fields)


def kernel_of(declare=None, cube=None, vector=None, reference=None, chip="910B2"):
    """A configuration of a kernel with these methods. It starts with an input x, and a UB tile as large."""

    class Nothing(Constants):
        default_chip = chip

    class Made(Kernel[Nothing]):
        def declare(self):
            self.x, self.tile = self.input("x", 64, 64, fp32), self.buffer("UB", "tile", 64, 64)
            if declare:
                declare(self)

    for name, method in (("cube", cube), ("vector", vector), ("reference", reference)):
        if method:
            setattr(Made, name, method)
    return Nothing()


class Editor:
    """A full listing as its header and a list of lines for each core."""

    def __init__(self, config, chip="910B2", block=0):
        chip = load_chip(chip)
        lines = list(full_listing(record(config, chip), block))
        starts = [lines.index(f"[{core}]") for core in CORES]
        self.header = lines[: starts[0]]
        self.cores = {core: lines[a + 1 : b] for core, a, b in zip(CORES, starts, [*starts[1:], None], strict=True)}

    def without(self, core, *lines):
        """Delete the first line with each of these texts."""
        for line in lines:
            self.cores[core].remove(line)
        return self

    @property
    def text(self):
        return "\n".join([*self.header, *(line for core in CORES for line in (f"[{core}]", *self.cores[core]))]) + "\n"

    @property
    def listing(self):
        return parse_listing(self.text, "edited.txt")
