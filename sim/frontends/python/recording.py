"""Records a launch quickly where that is sure to give the same program, and else runs every call."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable

from sim.chips import Chip
from sim.frontends.python.recorder import Recorder
from sim.frontends.python.state import left_as_it_is
from sim.frontends.python.vigil import Unrepeatable
from sim.lang.config import Config
from sim.lang.declaring import declared
from sim.lang.guard import guarded, place_of
from sim.program.program import Program
from sim.program.sampling import Excerpt
from sim.support.errors import PastLimit

_USERS_CODE = threading.RLock()  # two recordings may share its globals


class Recording:
    """Records excerpts of one launch. A stage that one of them has run, the next need not run."""

    def __init__(self, config: Config, chip: Chip) -> None:
        self._config, self._chip = config, chip
        self._idle: dict[None, Recorder] = {}  # taken out while at work, so no two threads share it
        self._reason = ""  # to run every call
        self._whole: Program | None = None
        self._refusal: PastLimit | None = None  # of the whole, which may have taken long to reach
        self._keeps_state: bool | None = False if config.is_builtin else None

    def __call__(self, only: Excerpt | None) -> Program:
        """The whole launch also where it has no excerpts."""
        if self._config.is_builtin:
            return self._quickly(self._recorder(), only, lambda: None)
        with _USERS_CODE:
            if only is not None and self.has_excerpts():
                excerpt = self._record(only)
                if not self._keeps_state:
                    return excerpt
            if self._refusal:
                raise self._refusal
            try:
                self._whole = self._whole or self._record(None)
            except PastLimit as refusal:
                self._refusal = refusal
                raise
            return self._whole

    def has_excerpts(self) -> bool:
        """Not if one stream leaves state for the next. Where the code could do that, only running them all can tell."""
        if self._keeps_state is None:
            with _USERS_CODE, contextlib.suppress(PastLimit), guarded(self._config) as watch:
                self._keeps_state, recorder = False, self._idle.setdefault(None, self._recorder())
                if recorder.vigil and recorder.vigil.at_every_call:
                    self._whole = self._attempt(None, watch.restart)
        return not self._keeps_state

    def _recorder(self) -> Recorder:
        return self._idle.pop(None, None) or Recorder(declared(self._config, self._chip), repeats=True)

    def _record(self, only: Excerpt | None) -> Program:
        with guarded(self._config) as watch:
            return self._attempt(only, watch.restart) or self._plainly(only, watch.restart)

    def _quickly(self, recorder: Recorder, only: Excerpt | None, next_stream: Callable[[], None]) -> Program:
        program = recorder.run(only, next_stream)
        if only is not None:
            self._idle[None] = recorder
        return program

    def _attempt(self, only: Excerpt | None, next_stream: Callable[[], None]) -> Program | None:
        if self._reason:
            return None
        vigil = (recorder := self._recorder()).vigil
        assert vigil
        try:
            vigil.before_launch()
            return self._quickly(recorder, only, next_stream)
        except PastLimit:
            raise
        except Exception as error:  # if it is a slip, it will happen again
            self._reason = vigil.fail(
                str(error)
                if isinstance(error, Unrepeatable)
                else f"a call cannot be reused ({place_of(error, self._config)}{error})"
            )
        finally:
            self._keeps_state = self._keeps_state or vigil.suspects_state
            vigil.restore()
        return None

    def _plainly(self, only: Excerpt | None, next_stream: Callable[[], None]) -> Program:
        note = f"Every call of a stage is run, which is slow, since {self._reason}"
        with left_as_it_is(lambda: declared(self._config, self._chip)) as kernel:
            try:
                program = Recorder(kernel, repeats=False).run(only, next_stream)
            except PastLimit as limit:
                limit.args = (f"{limit}. {note}",)
                raise
        return dataclasses.replace(program, notes=[f"{note}."])
