"""A chip that is no preset, in full, so that a report's reader can make it again."""

from markupsafe import Markup

from explorer.links import nearest_preset
from explorer.markup.elements import note, table, tag
from sim import Chip
from sim.lang.config import spell_value


def chip_figures(chip: Chip) -> Markup:
    """Those that differ from the nearest preset's, and the others folded."""
    base, specs = nearest_preset(chip), Chip.figures()
    differing = [name for name in specs if getattr(chip, name) != getattr(base, name)]
    changed = table(
        ("figure", chip.name, base.name, "source", "meaning"),
        (
            (name, _figure(chip, name), _figure(base, name), chip.sources.get(name), specs[name].doc)
            for name in differing
        ),
    )
    others = table(
        ("figure", "value", "meaning"),
        ((name, _figure(chip, name), spec.doc) for name, spec in specs.items() if name not in differing),
    )
    lead = f"It differs from the preset {base.name} in these figures." if differing else f"It is {base.name}, renamed."
    return note(lead) + changed + tag("details", "", tag("summary", "", f"The figures that are {base.name}'s"), others)


def _figure(chip: Chip, name: str) -> str:
    value = getattr(chip, name)
    text = spell_value(value) if isinstance(value, bool) else f"{value:.12g}"
    return f"{text} {Chip.figures()[name].unit}".strip()
