"""A look at a few units of a launch. It rules out most changes that leave a fault in, far sooner than a check."""

from contextlib import suppress

import numpy as np

from sim.answers.experiment import experiment
from sim.answers.replay import replay
from sim.answers.sampling import Part, Sampling
from sim.checker.findings import OK
from sim.checker.proof import prove_block
from sim.checker.schedules import CUBE_AHEAD
from sim.chips import Chip
from sim.frontends import sampler_for
from sim.lang.config import Config
from sim.lang.declaring import declaration, units_of
from sim.offers.numerics import Numerics
from sim.offers.rules import Rules
from sim.program.program import Program
from sim.support.errors import InputError

_FIRST_ITEMS = 3  # of a list: enough to take its rings round


class Glimpses:
    """The largest unit is proved. With a pattern of inputs a small one is, and is also replayed on that."""

    def __init__(self, chip: Chip, pattern: str) -> None:
        self._chip, self._pattern = chip, pattern
        self._fails: dict[object, bool] = {}  # many changes leave a unit's instructions as they are

    def show_a_fault(self, config: Config) -> bool:
        """Of a configuration that its rules accept. False proves nothing."""
        chip = self._chip
        if config.is_compiled or Rules.of(config, chip).cover_the_numbers:  # the build is what costs, or the rules know
            return False
        if declaration(config, chip).second_phase is not None or (record := sampler_for(config, chip)) is None:
            return False
        units = units_of(config, chip)
        unit = int(np.argsort(units.kind, kind="stable")[len(units) // 4]) if self._pattern else units.extremes[1]
        part = Part(int(units.block[unit]), int(units.number[unit]) if units.are_items else None)
        openers = range(*units.firsts[part.block : part.block + 2])[: 1 if self._pattern else _FIRST_ITEMS]
        program = record(units.excerpt([*openers, unit]))
        if program.has_meetings:
            return False
        if (key := (part, *program.templates, program.calls.tobytes(), *program.arguments.flat)) not in self._fails:
            is_unordered = any(finding.verdict != OK for finding in prove_block(program, part.block))
            self._fails[key] = is_unordered or (bool(self._pattern) and self._replay_fails(config, program, part))
        return self._fails[key]

    def _replay_fails(self, config: Config, program: Program, part: Part) -> bool:
        sampling = Sampling(self._pattern, among=[part.block], part=part)
        with suppress(InputError):  # the blocks may make the output together
            trial = experiment(Numerics.of(config, self._chip), program, sampling)
            return not (np.isnan(trial.reference).any() or replay(trial, CUBE_AHEAD).passes)
        return False
