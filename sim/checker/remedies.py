"""What would order two instructions, in the language of the kernel's source."""

from typing import TYPE_CHECKING, NamedTuple

from sim.program.instructions import EVENT_IDS, FLAG_IDS, SCALAR_UNIT, SECOND_VECTOR
from sim.program.steps import FLAG_KINDS

if TYPE_CHECKING:  # it loads numba
    from sim.checker.graph import Graph


class Spelling(NamedTuple):
    set_event: str
    wait_event: str
    set_flag: str
    wait_flag: str
    set_pair: str  # point to point
    wait_pair: str
    barrier: str


_PYTHON_FLAG = 'c.set(ready)`, of `ready = Flag({id}, "ready", "{source}"'
SPELLINGS = {
    "listing": Spelling(
        *("set {source} {target} {id}", "wait {source} {target} {id}", "xset {source} {id}", "xwait {id}"),
        *("xset {source} {sent}", "xwait {target} {awaited}", "barrier {pipe}"),
    ),
    "python": Spelling(
        *('c.set(Event("{source}", "{target}", {id}))', 'c.wait(Event("{source}", "{target}", {id}))'),
        *(_PYTHON_FLAG + ")", "c.wait(ready)", _PYTHON_FLAG + ', "{target}")', "c.wait(ready)", 'c.barrier("{pipe}")'),
    ),
    "c++": Spelling(
        "set_flag(PIPE_{source}, PIPE_{target}, EVENT_ID{id})",
        "wait_flag(PIPE_{source}, PIPE_{target}, EVENT_ID{id})",
        "ffts_cross_core_sync(PIPE_{source}, 0x21 | {id} << 8)",
        "wait_flag_dev({id})",
        *("set_intra_block(PIPE_{source}, {sent})", "wait_intra_block(PIPE_{target}, {awaited})"),
        "pipe_barrier(PIPE_{pipe})",
    ),
}


def free_event(graph: "Graph", source: str, target: str) -> int | None:
    used = {channel.number for channel in graph.steps.channels if channel.event == (source, target)}
    exists = source not in (target, SCALAR_UNIT) and (source, target) != ("MTE1", SCALAR_UNIT)
    return next((number for number in EVENT_IDS if number not in used), None) if exists else None


def remedy(graph: "Graph", first: int, second: int) -> str:
    """For two steps. It names only an event or a flag that exists, and is not yet in use."""
    source, target = (graph.instruction_at(step).pipe or SCALAR_UNIT for step in (first, second))
    cores, words = graph.core[[first, second]].tolist(), SPELLINGS[graph.program.language]
    names: dict[str, object] = {"source": source, "target": target}
    if cores[0] == cores[1]:
        if (number := free_event(graph, source, target)) is None:
            return f"`{words.barrier.format(pipe=source if source == target else 'ALL')}` between them"
        pair = words.set_event, words.wait_event
    elif 0 not in cores:
        return "Giving each vector core bytes of its own, or a flag to the cube and one back,"
    else:
        used = {channel.number for channel in graph.steps.channels if channel.kind in FLAG_KINDS}
        if (number := next((each for each in FLAG_IDS if each not in used), None)) is None:
            return "A flag from the first to the second, for which one that is in use must be spared,"
        names["sent"], names["awaited"] = (number + SECOND_VECTOR * (core == 0 and 2 in cores) for core in cores)
        pair = (words.set_pair, words.wait_pair) if graph.program.point_to_point else (words.set_flag, words.wait_flag)
    setting, waiting = (each.format(id=number, **names) for each in pair)
    both = ", alike on both vector cores," * (cores[0] != cores[1] and not graph.program.point_to_point)
    return f"`{setting}` after the first and `{waiting}` before the second{both}"
