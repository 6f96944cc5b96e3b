"""Makes changes to synchronisation in a copy of the text, and proves that copy afresh before it is offered."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sim.answers.results import Result
from sim.answers.run import simulate
from sim.answers.shapes import Problem
from sim.answers.verdict import checked
from sim.checker.findings import OK, Finding, verdict_of
from sim.frontends.listing import reader
from sim.frontends.recorded import Recorded
from sim.kernels.joining import joined
from sim.kernels.loading import texts_of, with_texts
from sim.lang.config import Config
from sim.patching.diffs import with_remark
from sim.patching.files import Files
from sim.patching.text import Uneditable, spell
from sim.support.errors import InputError
from sim.support.files import decode
from sim.support.progress import counted
from sim.waits.changes import REMOVE, REPLACE, Change, edits_of

_MOST_PROOFS = 12  # in search of the changes that hold, if not all do


@dataclass(frozen=True)
class Patch:
    data: bytes = b""  # a unified diff, in the files' own encoding
    time_us: float | None = None  # with it
    proved_for: Sequence[str] = ()
    by_hand: Sequence[str] = ()  # the changes that it lacks, and why
    made: Sequence[str] = ()
    not_proved: Sequence[str] = ()  # what it may not hold for
    was_us: float | None = None
    folder: str = ""  # where it applies, if not in the current one

    @property
    def diff(self) -> str:
        return self.data.decode(errors="replace")

    def to_dict(self) -> dict[str, Any]:
        lists = {name: list(getattr(self, name)) for name in ("made", "by_hand", "proved_for", "not_proved")}
        return {"diff": self.diff, "time_us": self.time_us, **lists}

    def summary(self) -> list[tuple[str, str]]:
        by_hand = [("by hand", each) for each in self.by_hand]
        if not self.data:
            return [("patch", "none" if by_hand else "none: no change that is safe would gain time"), *by_hand]
        outcome = f"{counted(len(self.made), 'change')}, after which it is ok and takes {self.time_us:,.2f} µs"
        return [
            ("patch", outcome + (f", against {self.was_us:,.2f}" if self.was_us else "")),
            *(("change", each) for each in self.made),
            ("proved", f"afresh, for {'; '.join(self.proved_for)}"),
            *(("unproved", each) for each in self.not_proved),
            *by_hand,
            ("apply", f"with patch -p1{self.folder and f', {self.folder}'}"),
        ]


def files_to_patch(config: Config, language: str) -> Files:
    if not isinstance(config, Recorded):
        return Files(texts_of(config), language, joined(type(config)).shifts if config.is_builtin else None)
    name, data = config.program.file, config.program.file_bytes
    return Files({name: data or config.program.sources[name].encode()} if name else {}, language)


def describe(change: Change, language: str) -> str:
    dropped = ", ".join(str(edit.line) for edit in change.edits if edit.action == REMOVE)
    parts = [f"drop the synchronisation at {dropped}"] * bool(dropped)
    for action, line, instructions in (edit for edit in change.edits if edit.action != REMOVE):
        new = "; ".join(spell(each, language) for each in instructions)
        parts.append(f"put `{new}` {'in place of' if action == REPLACE else action} {line}")
    words = ", and ".join(parts)
    return f"{words[:1].upper()}{words[1:]}."


class _Failed(Exception):
    """Its message says why, and can follow "since"."""


class _Proved(NamedTuple):
    texts: Mapping[str, bytes]
    time_us: float | None
    problems: list[str]
    not_proved: list[str]


class Patcher:
    def __init__(self, result: Result, others: Sequence[Problem], files: Files) -> None:
        self._result, self._others, self._files = result, others, files

    def patch(self, changes: Sequence[Change], by_hand: Sequence[Change], unrepaired: Sequence[Finding]) -> Patch:
        """Of as many of the changes as hold."""
        kept, proved, failures = self._those_that_hold(changes)
        failures = [(each, self._obstacle(each)) for each in by_hand] + failures
        language, config = self._files.language, self._result.config
        left = [
            f"{describe(each, language)} {each.reason} It is not in the patch, since {why}." for each, why in failures
        ]
        if proved is None:
            return Patch(
                by_hand=left
                + [f"No event mends this, and the verdict is {each.verdict}. {each.message}" for each in unrepaired]
            )
        folder = self._files.folder(proved.texts)
        where = "" if folder == Path.cwd() else f"in {folder}"
        return Patch(
            with_remark(self._files.diff(proved.texts), f"proved for {'; '.join(proved.problems)}"),
            proved.time_us,
            proved.problems,
            left,
            [describe(each, language) for each in kept],
            [*proved.not_proved, *self._beyond_reach(proved.texts)],
            self._result.time_us,
            f"to a copy of our {config.kernel}.py" if config.is_builtin and not isinstance(config, Recorded) else where,
        )

    def _beyond_reach(self, changed: Iterable[str]) -> list[str]:
        config, headers = self._result.config, [Path(path).name for path in changed if self._files.is_header(path)]
        what = "block" if isinstance(config, Recorded) else "size"
        alone = f"any other {what}, which may need a wait that this one does not"
        return [alone] * (not self._others) + [f"other kernels that include {name}" for name in headers]

    def _obstacle(self, change: Change) -> str:
        return next(filter(None, map(self._files.obstacle, change.edits)), "the text has no place for it")

    def _those_that_hold(
        self, changes: Sequence[Change]
    ) -> tuple[list[Change], _Proved | None, list[tuple[Change, str]]]:
        """All at once if they do. Else the repairs, which only hold together, and then the rest by halves."""
        kept, proved, failures = list[Change](), None, list[tuple[Change, str]]()
        waiting, proofs = [list(changes)] * bool(changes), 0
        while waiting:
            tried, proofs = waiting.pop(0), proofs + 1
            try:
                proved = self._prove([*kept, *tried])
                kept += tried
            except _Failed as reason:
                cut = sum(each.repairs for each in tried) or len(tried) // 2
                if 0 < cut < len(tried) and proofs < _MOST_PROOFS:
                    waiting[:0] = [tried[:cut], tried[cut:]]
                    continue
                failures += [(each, str(reason)) for each in tried]
                if tried[0].repairs:
                    break
        return kept, proved, failures

    def _prove(self, changes: Sequence[Change]) -> _Proved:
        """Raises _Failed."""
        old, problems, not_proved = self._result, list[str](), list[str]()
        try:
            texts = self._files.edited(edits_of(changes))
            patched = _with(old.config, texts)
            new = simulate(patched(old.config), old.chip, exact=old.exact)
            if fault := _error_in(new.findings) or _worsening(new.findings, old.findings):
                raise _Failed(f"the patched copy has this: {fault.message.removesuffix('.')}")
            if not any(each.repairs for each in changes) and (new.time_us or 0) > (old.time_us or 0) * (1 + 1e-9):
                raise _Failed("the patched copy is slower")
            for problem in self._others:
                findings, _ = checked(patched(problem.config), problem.chip, replays=False)
                if fault := _worsening(findings, problem.checked[0]):
                    raise _Failed(f"for {problem.words} the patched copy has this: {fault.message.removesuffix('.')}")
                if fault := _error_in(findings):
                    not_proved.append(f"{problem.words}: {fault.verdict} ({fault.rule}), as it is without the patch")
                else:
                    problems.append(problem.words)
        except (Uneditable, InputError) as error:
            raise _Failed(str(error).removesuffix(".")) from None
        return _Proved(texts, new.time_us, [f"{old.config.describe()} on {old.chip.name}", *problems], not_proved)


def _with(config: Config, texts: Mapping[str, bytes]) -> Callable[[Config], Config]:
    """Gives the same problems of the kernel that has these texts."""
    if not isinstance(config, Recorded):
        kernel = with_texts(config, texts)
        return lambda problem: kernel.replace(problem.as_dict())
    ((name, data),), origin = texts.items(), config.origin
    listing = Recorded(program=reader.parse(decode(data, name), name, lambda _: type(origin) if origin else None))
    return lambda _: listing


def _error_in(findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if each.verdict != OK), None)


def _worsening(findings: Iterable[Finding], before: Sequence[Finding]) -> Finding | None:
    """One of a kind that is new. An error may have hidden a warning, and only the checker's come from an edit."""
    for finding in (each for each in findings if each.verdict != OK or each.instructions):
        is_new = (finding.rule, finding.space) not in {(each.rule, each.space) for each in before}
        if is_new and (finding.verdict != OK or verdict_of(before) == OK):
            return finding
    return None
