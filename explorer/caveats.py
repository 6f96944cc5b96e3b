"""What a result leaves out of the user's real problem. The constants do not show it, so it is kept beside them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sim import Check
from sim.lang.config import Changes, Config, Value
from sim.offers.rules import Rules

MODEL, FIX, TILING, LISTING = TOPICS = ("model", "fix", "tiling", "listing")
_OF_A_MODEL = ("heads", "kv_heads", "head_size", "v_head_size")


class Caveat(NamedTuple):
    """It holds for one kernel, while the constants that are its cause have these values."""

    topic: str
    text: str
    kernel: str
    cause: tuple[tuple[str, Value], ...]

    def holds_for(self, config: Config) -> bool:
        return config.kernel == self.kernel and config.as_dict().items() >= set(self.cause)

    def following(self, changes: Changes) -> "Caveat":
        return self._replace(cause=tuple((name, changes.get(name, value)) for name, value in self.cause))


def caveats_on(topic: str, texts: Iterable[str], config: Config, names: Iterable[str] = ()) -> list[Caveat]:
    """`names` are the constants that are their cause."""
    chosen = set(names)
    cause = tuple((name, value) for name, value in config.as_dict().items() if name in chosen)
    return [Caveat(topic, text, config.kernel, cause) for text in texts]


def of_model(config: Config, notes: Iterable[str]) -> list[Caveat]:
    """They outlast a change of the lengths or the tiling."""
    return caveats_on(MODEL, notes, config, _OF_A_MODEL)


def notes_on_fix(checked: Check) -> list[str]:
    """Those of its notes that speak of the fix. May take long."""
    if not checked.fix:
        return []
    rules = Rules.of(checked.config, checked.chip)
    regardless = set(rules.notes(checked.verdict, None))
    return [note for note in rules.notes(checked.verdict, checked.fix) if note not in regardless]


def of_fix(before: Config, changes: Mapping[str, Value], notes: Iterable[str]) -> list[Caveat]:
    """For the fixed configuration. They outlast a change of its tiling or its pipeline."""
    specs = before.constants()
    changed = [name for name in changes if name in specs and specs[name].group not in ("Tiling", "Pipeline")]
    if not (text := " ".join(notes)):
        return []
    was = before.spell({name: getattr(before, name) for name in changed})
    problem = [name for name, spec in specs.items() if spec.group == "Problem"]
    fixed = before.replace({name: value for name, value in changes.items() if name in specs})
    return caveats_on(FIX, [f"In place of {was}: {text}" if was else text], fixed, [*problem, *changed])
