"""What every kernel's configuration shares: constants declared once, with their limits and help."""

import dataclasses
import functools
import itertools
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sim.support.errors import InputError, suggestion

Value = int | bool | str | tuple[int, ...]
Changes = dict[str, Value]
SOURCE = "Source"  # the group of a constant that chooses among revisions of a kernel, and so stands beside it
GROUPS = (SOURCE, "Problem", "Tiling", "Pipeline", "Variant")

_SWITCH_WORDS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_SMALLEST_SIZE = 16
LONGEST_LIST = 4096
_LONGEST_DESCRIBED, _FIRST_DESCRIBED = 8, 3
_EMPTY_LIST = "none"
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:\.0{1,2})?")


@dataclass(frozen=True)
class Constant:
    """One setting. Flags, URL parameters, widgets and file columns are all derived from it."""

    default: Value
    label: str
    doc: str
    group: str
    minimum: int = 1
    maximum: int = 65536
    choices: tuple[str, ...] = ()
    is_size: bool = False  # of a matrix or a tile, though the default does not show it
    replaces: tuple[str, ...] = ()  # the constants that a list stands in for, unless it is empty

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def ladder(self) -> list[int]:
        """The values that are worth stepping through: sizes double, and counts go one by one."""
        if isinstance(self.default, bool | str | tuple):
            return []
        small = [0] if self.is_size or self.default >= _SMALLEST_SIZE else range(2 * _SMALLEST_SIZE)
        values = {*small, self.default, *(_SMALLEST_SIZE << power for power in range(32))}
        return sorted(value for value in values if self.minimum <= value <= self.maximum)

    def parse(self, name: str, value: object) -> Value:
        """The value itself, or the one that its text spells. Raises InputError."""
        if self.is_list:
            return self._list(name, value)
        text = str(value).strip().lower()
        shown = repr(str(value)[:40])
        if isinstance(self.default, bool):
            if text not in _SWITCH_WORDS:
                raise InputError(f"{name} must be on or off (1 or 0), not {shown}")
            return _SWITCH_WORDS[text]
        if self.choices:
            known = {plain_name(each): each for each in self.choices}
            if (choice := known.get(plain_name(text), known.get(f"v{text}") if text.isdigit() else None)) is None:
                raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {shown}")
            return choice
        return self.number(name, value)

    def _list(self, name: str, value: object) -> tuple[int, ...]:
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            items = list(itertools.islice(value, LONGEST_LIST + 1))
        else:
            text = unicodedata.normalize("NFKC", str(value)).strip().strip("[]()")
            items = re.findall(r"[^\s,;]+", text) if text.lower() != _EMPTY_LIST else []
            for word in (word for word in items if re.fullmatch(r"0\d\d", word)):
                raise InputError(f"{name} holds {word!r}: a comma always separates here, so write 8000, not 8,000")
        if len(items) > LONGEST_LIST:
            raise InputError(f"{name} holds more numbers than the limit of {LONGEST_LIST}")
        return tuple(self.number(f"each of {name}", item) for item in items)

    def number(self, name: str, value: object) -> int:
        if isinstance(value, numbers.Integral) and not isinstance(value, bool):
            number = int(value)
        elif match := _WHOLE_NUMBER.fullmatch(str(value).strip()):
            number = int(match[1])
        else:
            raise InputError(f"{name} must be a whole number, not {str(value)[:40]!r}")
        if number < self.minimum:
            raise InputError(f"{name} must be at least {self.minimum}, not {number}")
        if number > self.maximum:
            raise InputError(f"{name.removeprefix('each of ')} = {number} is past the limit of {self.maximum}")
        return number


def constant(default: Value, label: str, doc: str = "", group: str = "Tiling", **limits: Any) -> Any:
    """Declare a constant. The limits are `minimum` and `maximum`, or for text the `choices`.

    The limits default to 1 and 65,536, widened to hold the default. A choice such as `v3` may be given as `3`.
    The group is Problem, Tiling, Pipeline, Variant, or Source for a choice among revisions.
    With `is_size`, the page steps it by doubling, though its default is small.
    A tuple makes it a list of up to 4,096 whole numbers, each within the limits, typed as `1000,8000` or `none`.
    Unless a list is empty, the constants that it `replaces` are shown as unused.
    """
    if group not in GROUPS:
        raise InputError(f"a constant's group is one of {', '.join(GROUPS)}, not {group!r}")
    if type(default) not in (int, bool, str, tuple):
        kinds = "a whole number, a tuple of them, True or False, or a choice"
        raise InputError(f"a constant's default is {kinds}, not {default!r:.40}")
    if not (isinstance(label, str) and isinstance(doc, str)):
        raise InputError('after its default, a constant takes a label and a sentence: constant(2, "SLOTS", "Help.")')
    known: dict[str, Any] = (
        {"choices": (tuple, list)} if isinstance(default, str) else {"minimum": int, "maximum": int, "is_size": bool}
    ) | ({"replaces": tuple} if isinstance(default, tuple) else {})
    for name, limit in limits.items():
        if not isinstance(limit, known.get(name, ())) or (name == "choices" and set(map(type, limit)) - {str}):
            raise InputError(f"{name}={limit!r:.40}: a number takes a whole minimum and maximum, and text its choices")
    if isinstance(default, str):
        limits["choices"] = tuple(limits.get("choices") or (default,))
    elif type(default) is int:
        limits = {"minimum": min(default, 1), "maximum": max(default, 65536)} | limits
    elif isinstance(default, tuple):
        limits = {"maximum": 2**31} | limits
    spec = Constant(default, label, doc, group, **limits)
    spec.parse(f"the default of {label}", default)
    return dataclasses.field(default=default, metadata={"constant": spec})


@dataclass(frozen=True, kw_only=True)
class Config:
    """A kernel's constants, validated and immutable."""

    kernel: ClassVar[str]
    is_builtin: ClassVar[bool] = False  # our tests hold it to the language, so it runs unguarded
    is_compiled: ClassVar[bool] = False  # from C++, so that each configuration takes a build
    default_chip: ClassVar[str] = "910B2"  # a preset, for when no chip is given

    def __post_init__(self) -> None:
        for name, spec in self.constants().items():
            value = getattr(self, name)
            if value is not spec.default:
                object.__setattr__(self, name, spec.parse(name, value))

    @classmethod
    @functools.cache
    def constants(cls) -> dict[str, Constant]:
        return {field.name: field.metadata["constant"] for field in dataclasses.fields(cls) if field.metadata}

    @classmethod
    def constant_named(cls, word: str) -> str | None:
        """The constant that a name, a flag or a label spells."""
        labels = {plain_name(spec.label): name for name, spec in cls.constants().items()}
        return (labels | {plain_name(name): name for name in cls.constants()}).get(plain_name(word))

    def replace(self, changes: Mapping[str, object]) -> Self:
        """A copy with these constants changed. Values may be text, as in a file or a URL."""
        for name in changes.keys() - self.constants().keys():
            raise InputError(f"{self.kernel} has no constant {name!r}.{suggestion(name, self.constants())}")
        return dataclasses.replace(self, **changes)

    def as_dict(self) -> dict[str, Value]:
        return {name: getattr(self, name) for name in self.constants()}

    def changes_from(self, other: Self) -> dict[str, Value]:
        """The constants of this configuration that differ from the other's."""
        return {name: value for name, value in self.as_dict().items() if value != getattr(other, name, None)}

    def sources(self) -> dict[str, Value]:
        """The constants that choose a revision, which every result names."""
        return {name: getattr(self, name) for name, spec in self.constants().items() if spec.group == SOURCE}

    def replaced(self) -> dict[str, str]:
        """The constants that have no effect, each with the list that stands in for it."""
        lists = {name: spec for name, spec in self.constants().items() if spec.replaces and getattr(self, name)}
        return {other: name for name, spec in lists.items() for other in spec.replaces}

    def describe(self) -> str:
        """The problem, and any other constant that is not at its default."""
        specs, replaced = self.constants(), self.replaced()
        shown = {
            name: value
            for name, value in self.as_dict().items()
            if name not in replaced
            if value != specs[name].default
            or (specs[name].group == "Problem" and type(value) is int and value != 0)
            or specs[name].group == SOURCE
        }
        return self.spell(shown)

    def spell(self, changes: Mapping[str, object]) -> str:
        """Changes under their upstream names: 'QK_PRELOAD = 7, TILE_S1 = 512'."""
        labels = {name: spec.label for name, spec in self.constants().items()}
        return ", ".join(f"{labels.get(name, name)} = {brief_value(value)}" for name, value in changes.items())


def sizes_of(kind: type[Config]) -> tuple[str, ...]:
    """The numbers that state the problem. A user's file need not sort its constants into groups."""
    specs = {name: spec for name, spec in kind.constants().items() if type(spec.default) in (int, tuple)}
    return tuple(name for name, spec in specs.items() if spec.group == "Problem") or tuple(specs)


def with_default(kind: type[Config], name: str, default: object) -> Any:
    """One of its constants, to declare again in a subclass."""
    spec = kind.constants()[name]
    spec = dataclasses.replace(spec, default=spec.parse(spec.label, default))
    return dataclasses.field(default=spec.default, metadata={"constant": spec})


def plain_name(word: str) -> str:
    """`--qk-preload` and `QK_PRELOAD` are both `qk_preload`."""
    return re.sub(r"[-\s]", "_", word.strip().lstrip("-").lower())


def spell_value(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or _EMPTY_LIST
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def brief_value(value: object) -> str:
    """For a title or a table's cell, where a long list has no room."""
    if isinstance(value, tuple | list) and len(value) > _LONGEST_DESCRIBED:
        return f"{spell_value(value[:_FIRST_DESCRIBED])},… ({len(value)} that add up to {sum(value)})"
    return spell_value(value)
