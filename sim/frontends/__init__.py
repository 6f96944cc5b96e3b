"""Each front end makes programs, and everything else reads those."""

from collections.abc import Callable

from sim.chips import Chip
from sim.frontends.python.recording import Recording
from sim.frontends.recorded import Recorded
from sim.lang.config import Config
from sim.lang.declaring import body_of, declaration
from sim.program.program import Program
from sim.program.sampling import Excerpt

Recorder = Callable[[Excerpt | None], Program]  # what an excerpt leaves out may be left empty


def recorder_for(config: Config, chip: Chip) -> Recorder:
    """For a configuration that compiles. What it has learnt from one excerpt speeds up the next."""
    if body_of(config)._is_compiled:
        return declaration(config, chip)._record  # type: ignore[no-any-return]
    return (lambda _: config.on(chip)) if isinstance(config, Recorded) else Recording(config, chip)


def sampler_for(config: Config, chip: Chip) -> Recorder | None:
    """None if a part of the launch, recorded alone, could differ from what it is in the whole."""
    recorder = recorder_for(config, chip)
    return None if isinstance(recorder, Recording) and not recorder.has_excerpts() else recorder


def record(config: Config, chip: Chip, only: Excerpt | None = None) -> Program:
    return recorder_for(config, chip)(only)
