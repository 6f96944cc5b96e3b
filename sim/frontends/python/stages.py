"""Recognises the calls of a stage that repeat an earlier one."""

import functools
import inspect
import struct
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from sim.frontends.python.vigil import Unrepeatable
from sim.lang.symbols import Guards, Symbol, compiled, condensed
from sim.program.program import SETUP
from sim.support.errors import InputError

_MOST_REPEATS = 2**14
_OTHER_FORMS = (TypeError, ValueError, struct.error)  # as when None comes where a number came before


class _Question:
    """A node of the tree of guards. An answer leads to the next question, or to a template and a change of state."""

    def __init__(self, expression: str) -> None:
        self.expression, self.answers = expression, dict[Any, Any]()


class Stage:
    """Stands in for a stage's method while a launch is recorded.

    It writes a function that evaluates every guard seen so far and looks the answers up. That is all a repeat costs.
    """

    def __init__(self, recorder: Any, attribute: str, method: Callable[..., None]) -> None:
        self._recorder, self._attribute, self._method = recorder, attribute, method
        self.name: str = cast(Any, method).stage_name
        self._signature = _signature(cast(Any, method).__func__)
        self._parameters = list(self._signature.parameters)[1:]
        self._forms: tuple[Any, ...] | None = None  # for each parameter: int, a kind of tuple of numbers, or None
        self._guards_by_forms: dict[Any, dict[str, None]] = {}
        self._guards: dict[str, None] = {}  # of the latest forms
        self._roots: dict[Any, Any] = {}
        self._hits: dict[Any, tuple[int, int]] = {}  # by the answers: the template, and the state after it
        self._repeats: dict[Any, tuple[bytes, int]] = {}  # the same by the very arguments, with the call as it is kept

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        recorder = self._recorder
        if recorder.in_stage:
            return self._method(*args, **keywords)
        if keywords or len(args) != len(self._parameters) + 1:
            try:
                bound = self._signature.bind(*args, **keywords)
            except TypeError as error:
                name, listed = self._attribute, ", ".join(self._signature.parameters)
                raise InputError(f"{name}({listed}): {error}. A stage takes the core first, as in (c, t)") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        if recorder.repeats:
            return self._look_up(args[0], args[1:])
        places = [] if self.name == SETUP else [int(each) for each in args[1:] if _form_of(each) is int][:2]
        try:
            with recorder.template(self.name, None) as run:
                return self._run(args[0], args[1:])
        finally:  # the loops may catch what it raises
            recorder.call(run.template, places)

    def _run(self, core: Any, values: Any) -> Any:
        return self._method(core, **dict(zip(self._parameters, values, strict=True)))

    def _look_up(self, core: Any, values: tuple[Any, ...]) -> None:
        recorder, names, forms = self._recorder, self._recorder.names, tuple(map(_form_of, values))
        is_new, self._forms, columns = self._forms != forms, forms, [0, 0] * (self.name == SETUP)
        self._guards = self._guards_by_forms.setdefault(forms, {})
        for form, value in zip(forms, values, strict=True):
            columns += [int(value)] if form is int else map(int, value) if form else []
        arguments = {f"_a{number}": value for number, value in enumerate(columns)}
        others = tuple(value for form, value in zip(forms, values, strict=True) if form is None)
        if recorder.vigil:
            recorder.vigil.before(self._attribute, (*others, *filter(None, forms)))
        known = self._roots.get(root := (names["_s"] % 2, forms, others))
        while type(known) is _Question:
            known = known.answers.get(eval(compiled(known.expression), names, arguments))
        guards, state = len(self._guards), names["_s"]
        template, change = known or self._trace(core, values, columns, root)
        names["_s"] = state
        recorder.call(template, columns)
        if is_new or len(self._guards) > guards:
            self.rewrite()
        answers = eval(compiled(self._key), names, arguments | dict(zip(self._parameters, values, strict=True)))
        for guard in () if recorder.may_differ("_h") else (guard for guard in self._guards if "_h" in guard):
            if len({eval(compiled(each), names, arguments) for each in _both_halves(guard)}) > 1:
                recorder.depends_on("_h")
        names["_s"] += change
        self._hits[answers] = (template, names["_s"])

    def _trace(self, core: Any, values: tuple[Any, ...], columns: list[int], root: Any) -> tuple[int, int]:
        recorder, guards, state = self._recorder, cast(Guards, {}), self._recorder.names["_s"]
        symbols = (
            Symbol.named(f"_a{n}", value, guards) for n, value in enumerate(columns) if n > 1 or self.name != SETUP
        )
        given = [
            next(symbols) if form is int else form._make(next(symbols) for _ in value) if form else value
            for form, value in zip(self._forms or (), values, strict=True)
        ]
        try:
            with recorder.template(self.name, guards) as run:
                if self._run(core, given) is not None:
                    raise Unrepeatable(f"the stage {self._attribute} returns a value")
        except Exception as error:
            recorder.failure = recorder.failure or error  # the loops may catch it
            raise
        finally:
            if recorder.vigil:
                recorder.vigil.after(self._attribute, guards)
        outcome, answers, answer = (run.template, recorder.names["_s"] - state), self._roots, root
        for expression, value in guards.items():
            question = answers.setdefault(answer, _Question(expression))
            if type(question) is not _Question or question.expression != expression:
                raise Unrepeatable(f"the stage {self._attribute} does not always do the same")
            answers, answer = question.answers, value
            if "_b" in expression:
                recorder.depends_on("_b")
            if "_s" not in expression:  # the whole state is part of the key anyway
                self._guards[expression] = None
        if answers.setdefault(answer, outcome) != outcome:
            raise Unrepeatable(f"the stage {self._attribute} does not always do the same")
        return outcome

    def rewrite(self) -> None:
        """Give the kernel a function that knows the present guards."""
        if self._forms is None:
            return
        self._hits.clear()  # a loop may still hold the last function
        self._repeats.clear()
        self._hits, self._repeats, names = {}, {}, self._recorder.names
        count, unpacking = 2 * (self.name == SETUP), []
        columns = ["0"] * count
        for form, parameter in zip(self._forms, self._parameters, strict=True):
            targets = [f"_a{len(columns) + n}" for n in range(1 if form is int else len(form._fields) if form else 0)]
            unpacking += [f"{', '.join(targets)}{',' * (form is not int)} = {parameter}"] * bool(form)
            columns += targets
        by_value = (parameter for form, parameter in zip(self._forms, self._parameters, strict=True) if form is None)
        asked = condensed(each for guard in self._guards for each in _both_halves(guard))
        self._key = f"({', '.join(['_s', *by_value, *asked])},)"
        listed = ", ".join(self._signature.parameters)
        same = ", ".join(["_s", *self._parameters, *(each for each in asked if "_b" in each or "_h" in each)])
        # An item's own numbers come once in a launch, so remembering its very calls would only fill the memory.
        recurs = not (self._recorder.kernel.is_persistent and set(self._forms) - {int, None})
        vigil = self._recorder.vigil
        source = f"""
def make(_hits, _repeats, _pack, _add, _slowly, _change, _other_forms):
    def call({listed}):
        global _s
        if not _busy{" and not _change()" * bool(vigil and vigil.at_every_call)}:
            try:
                {"; ".join(unpacking) or "pass"}
                if {recurs} and (_known := _repeats.get(_same := ({same},))):
                    _call, _s = _known
                    return _add(_call)
                if _known := _hits.get({self._key}):
                    _call, _s = _pack({", ".join(["_known[0]", *columns])}), _known[1]
                    if {recurs} and len(_repeats) < {_MOST_REPEATS}:
                        _repeats[_same] = _call, _s
                    return _add(_call)
            except _other_forms:
                pass
        return _slowly({listed})
    return call"""
        exec(compiled(source, "exec"), names, made := dict[str, Any]())
        record = struct.Struct(f"={1 + len(columns)}i{4 * (self._recorder.builder.width - 1 - len(columns))}x")
        add, change = self._recorder.builder.calls.extend, vigil and vigil.change
        call = made["make"](self._hits, self._repeats, record.pack, add, self, change, _OTHER_FORMS)
        defaults = [each.default for each in self._signature.parameters.values() if each.default is not each.empty]
        call.__defaults__, call.__qualname__ = tuple(defaults), self._attribute
        vars(self._recorder.kernel)[self._attribute] = call


@functools.lru_cache(maxsize=256)
def _signature(function: Callable[..., None]) -> inspect.Signature:
    """Less `self`."""
    whole = inspect.signature(function)
    return whole.replace(parameters=list(whole.parameters.values())[1:])


def _both_halves(guard: str) -> Iterator[str]:
    """While no guard tells the vector cores apart, they share one stream."""
    yield guard
    if "_h" in guard:
        yield guard.replace("_h", "(1 - _h)")


def _form_of(value: Any) -> Any:
    if type(value) is int or isinstance(value, np.integer):
        return int
    if hasattr(value, "_fields") and all(_form_of(each) is int for each in value):
        return type(value)
    return None
