"""A pipeline between the cores that empties after each item or block, and fills again for the next."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sim.analysis.waste.rewriting import Suspect, Variants, chief_frames, replaced, streams
from sim.engine.launch import Launch
from sim.program.instructions import Instruction
from sim.program.program import SETUP, Ints, Program, Stream

_LEAST_LEAD = 2  # tiles by which the first stage runs ahead, before a meeting of the stages counts as an item's end


def drains(program: Program, launch: Launch) -> Iterator[Suspect]:
    """An item's *tail* is what a core runs after its first stage's last call.

    If the next item's first stage ran meanwhile, the tail's data would be there in time. So the rewritten tail takes
    the other core's flags without waiting. The last item of a group keeps its waits, unless it is only a sample's last.
    """
    if program.cores != "mixed" or program.has_meetings:
        return
    group = launch.blocks.group
    is_followed = np.ones(len(group), bool)
    if not launch.shortcut:
        is_followed[len(group) - 1 - np.unique(group[::-1], return_index=True)[1]] = False
        if program.second_phase:
            is_followed[max(program.second_phase - program.groups, 0) : program.second_phase] = False
    tails, stage, has_items = {}, _stage_numbers(program), False
    known: dict[tuple[int, int, bool], NDArray[np.bool_]] = {}
    for stream in streams(program):
        key = stream.first_call, len(stream.calls), bool(is_followed[stream.block])
        if key not in known:
            ends = _item_ends(stream, stages := stage[stream.calls["template"]])
            has_items |= len(ends) > 1
            known[key] = _in_tails(stages, ends, is_followed[stream.block])
        if known[key].any():
            tails[stream.block, stream.core] = known[key]
    if not tails:
        return
    uses = sum(
        np.bincount(program.calls["template"][first : first + count][tail], minlength=len(stage))
        for (first, count, _), tail in known.items()
    )
    frames = chief_frames(
        (site[-1:], count)
        for template, count in zip(program.templates, np.asarray(uses).tolist(), strict=True)
        for each, site in zip(template.instructions, template.sites, strict=True)
        if _waits_for_other_core(each)
    )

    def rewrite(given: Program) -> Program:
        variants, twins = Variants(given), dict[int, int]()
        for (block, core), tail in tails.items():
            stream = given.stream(block, core)
            templates = stream.calls["template"].astype(np.int64)
            for number in set(templates[tail].tolist()) - twins.keys():
                own = given.templates[number]
                # A wait on a pipe that the core lacks takes its token, and holds nothing.
                lacking, lines = "V" if own.on_cube else "M", enumerate(own.instructions)
                passes = {at: each._replace(pipe=lacking) for at, each in lines if _waits_for_other_core(each)}
                twins[number] = variants.add(replaced(own, passes))
            templates[tail] = [twins[number] for number in templates[tail].tolist()]
            variants.assign(stream, templates)
        return variants.program()

    unit, how = ("item", "") if has_items else ("block", ", in one block that stays on its group")
    message = (
        f"The pipeline drains between {unit}s: the cores wait for each other over one {unit}'s last tiles before they "
        f"start the next. Let the first stages run ahead into the next {unit}{how}"
    )
    if frames:
        yield Suspect("draining", message, frames, rewrite)


def _waits_for_other_core(instruction: Instruction) -> bool:
    return instruction.op == "xwait" and not instruction.modes


def _stage_numbers(program: Program) -> Ints:
    """For each template, or -1 unless its stage both works and has flags."""
    having = [
        {t.stage for t in program.templates if any(map(test, t.instructions))}
        for test in (lambda each: each.op in ("xset", "xwait"), lambda each: each.dst)
    ]
    names = sorted((having[0] & having[1]) - {SETUP})
    return np.array([names.index(t.stage) if t.stage in names else -1 for t in program.templates], np.int64)


def _item_ends(stream: Stream, stages: Ints) -> Ints:
    """The call after each item. Where the kernel names none, one ends when the last stage catches up with the first."""
    if (items := stream.program.items) and (rows := items.rows(stream.block)[1:]):
        return np.asarray(items.calls[rows, stream.core] - stream.first_call)
    whole, (present, firsts) = np.array([len(stages)]), np.unique(stages[stages >= 0], return_index=True)
    if len(present) < 2:
        return whole
    first, last = ((stages == present[place]).cumsum() for place in (firsts.argmin(), firsts.argmax()))
    lead = first * last[-1] - last * first[-1]
    if lead.max() < _LEAST_LEAD * first[-1] * max(1, last[-1] // first[-1]):
        return whole
    met = np.flatnonzero((lead == 0) & (stages == present[firsts.argmax()])) + 1
    return np.append(met[:-1], whole)


def _in_tails(stages: Ints, ends: Ints, with_last: bool) -> NDArray[np.bool_]:
    found, staged = np.zeros(len(stages), bool), stages >= 0
    if staged.any():
        leading = np.flatnonzero(stages == stages[staged.argmax()])
        ends = ends if with_last else ends[:-1]
        for last, end in zip(leading[np.searchsorted(leading, ends) - 1].tolist(), ends.tolist(), strict=True):
            found[last + 1 : end] = True
    return found & staged
