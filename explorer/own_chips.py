"""Names for the chips that are made on the page, so that none takes another's place or its evidence."""

import itertools
from collections.abc import Mapping

from explorer.links import edited_chip
from sim import Chip
from sim.chips.chip import FITTED_TO_USER

_EDITED = " edited"


def apart_from(kept: Mapping[str, Chip], chip: Chip) -> Chip:
    """Numbered, if a different one is `kept` under its name."""
    versions = (chip.edited({}, name=f"{chip.name} ({number})") for number in itertools.count(2))
    return next(each for each in itertools.chain([chip], versions) if kept.get(each.name, each) == each)


def working_copy(kept: Mapping[str, Chip], chip: Chip, changes: Mapping[str, object]) -> Chip:
    """An edit goes to a copy, which no fit vouches for, and further edits change that. Undone, it is the original."""
    changed = edited_chip(chip, changes)
    if changed.values() == chip.values():
        return chip
    original = kept.get(chip.name.removesuffix(_EDITED))
    if original and original.values() == changed.values():
        return original
    if changed.name == chip.name and not chip.name.endswith(_EDITED):
        changed = changed.edited({}, name=chip.name + _EDITED)
    fitted = {name: getattr(changed, name) for name in changed.marked(FITTED_TO_USER)}
    return changed.edited(fitted, f"copied from {chip.name}")
