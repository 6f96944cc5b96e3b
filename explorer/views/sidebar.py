"""The kernel, the chip and the constants."""

import functools
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import panel as pn

from explorer.links import Setup
from explorer.markup import summary
from explorer.markup.elements import heading, join, key_button, note, tag
from explorer.markup.glossary import meanings
from explorer.own_chips import working_copy
from explorer.state import Store
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.view import View
from explorer.views.widgets import InputFold, button, column, control, explained_switch, html, on_edit, row
from sim import Result
from sim.chips import featured, presets
from sim.kernels.loading import flags_of
from sim.kernels.registry import CONFIGS
from sim.lang.config import GROUPS, SOURCE, Changes, Config, Constant, Value, spell_value
from sim.offers.facts import Facts

_NARROW, _HALF, _WHOLE = 90, 104, 220  # widths
_SHORT_CHOICE = 11
_NARROW_LABEL, _SHORT_LABEL = 8, 12  # letters that fit the first two
_WARM = "Take the cache to be in L2, as when a benchmark repeats a launch. A served model reads it from HBM."


class Sidebar(View):
    deferred = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._forms: dict[str, _Form] = {}
        self._in_force: dict[str, Changes] = {}  # by kernel, from its last result: a user's code runs only in a job
        self._latest: dict[str, Config] = {}
        self._titles = {Facts.kind_for(kind).title: name for name, kind in CONFIGS.items()}
        self._offer(store.start.config)
        kernel = control(pn.widgets.Select, label="Kernel", options=dict(self._titles), width=_WHOLE)
        self._chip = control(pn.widgets.Select, label="Chip", width=_WHOLE)
        self._set_kernel = on_edit(kernel, lambda name: store.load(self._latest.get(name) or CONFIGS[name]()))
        self._set_chip = on_edit(self._chip, lambda name: store.change({"chip": name}))
        self._warm, self._set_warm = explained_switch("Warm cache", _WARM, _WHOLE, self._start_warm)
        self._warm.visible = False
        self._source, self._form, self._facts = column(), column(), html()
        self._reset = button("Reset constants", store.reset_constants, width=_WHOLE)
        self.layout = column(kernel, self._source, self._chip, self._warm, self._form, self._reset, self._facts)
        store.param.watch(lambda _: store.jobs.later(self._follow), "setup", onlychanged=False)
        self._follow()

    def refresh(self, result: Result) -> None:
        if (in_force := result.facts.in_force()) != self._in_force.get(result.config.kernel, {}):
            self._in_force[result.config.kernel] = in_force
            self._follow()
        if result.proof:
            self._warm.visible = bool(result.caches)
        facts = summary.facts(result)
        derived = heading("Derived") + facts
        if result.facts.foremost:
            derived = tag("details", "", tag("summary", "fa-link", "Derived figures"), facts)
        flags = shlex.join(flags_of(result.config))
        self._facts.object = join(
            [
                heading("Built with") + tag("code", "fa-flags", flags) if flags else "",
                derived if facts else "",
                note(result.facts.caveat),
            ]
        )

    def _start_warm(self, warm: bool) -> None:
        changes = {"starts_warm": warm, "starts_cold": False}
        self.store.load(chip=working_copy(self.store.own_chips, self.store.setup.chip, changes))

    def _offer(self, config: Config) -> None:
        """The user's kernel, and the last listing, stay in the menu."""
        self._latest[config.kernel] = config
        self._titles[Facts.kind_for(config).title or config.kernel] = config.kernel

    def _follow(self) -> None:
        config, chip = self.store.setup
        self._offer(config)
        if config.kernel not in self._forms or self._forms[config.kernel].specs != list(config.constants().items()):
            self._forms[config.kernel] = _Form(type(config), self.store)
        form = self._forms[config.kernel]
        form.show(config, self._in_force.get(config.kernel, {}))
        if self._form.objects != [form.layout]:
            self._source.objects, self._form.objects = form.sources, [form.layout]
        self._reset.visible = bool(config.constants())
        self._set_kernel(config.kernel, options=dict(self._titles))
        names = [*self.store.own_chips, *featured(), *(each.name for each in presets()), chip.name]
        self._set_chip(chip.name, options=list(dict.fromkeys(names)))
        self._set_warm(chip.starts_warm and not chip.starts_cold)


class _Form:
    """An input for each constant of one kernel."""

    def __init__(self, kind: type[Config], store: Store) -> None:
        self._setters: dict[str, Callable[[Any], None]] = {}
        self._fields: dict[str, Field] = {}
        self.comparers: dict[str, Clickable] = {}
        self._store, self.layout, self.specs = store, column(), list(kind.constants().items())
        self.sources = [self._source(name, spec) for name, spec in self.specs if spec.group == SOURCE]
        foremost = Facts.kind_for(kind).foremost
        others = {name: spec for name, spec in self.specs if spec.group != SOURCE and name not in foremost}
        self._folded = {name: spec.default for name, spec in others.items()} if foremost else {}
        self._fold = InputFold("All other constants", *self._grouped(others)) if foremost else None
        explained = [self._explained(name, kind.constants()[name], words) for name, words in foremost.items()]
        self.layout.objects = [*explained, self._fold.layout] if self._fold else self._grouped(others)

    def _grouped(self, specs: Mapping[str, Constant]) -> list[Any]:
        parts = []
        for group in GROUPS:
            if inputs := [self._input(name, spec) for name, spec in specs.items() if spec.group == group]:
                parts += [html(heading(group)), row(*inputs, css_classes=["fa-form"])]
        return parts

    def _explained(self, name: str, spec: Constant, words: str) -> Any:
        """The input keeps its constant's name, and the words stand beside it."""
        meaning = html(note(words), sizing_mode=None, width=_HALF + 12, margin=(0, 0, 4, 6))
        return row(self._input(name, spec), *[meaning] * bool(words), css_classes=["fa-toolbar"])

    def _source(self, name: str, spec: Constant) -> Any:
        """It stands beside the kernel, with a button for each other choice."""
        self.comparers[name] = buttons = Clickable(
            functools.partial(self._compare, name), sizing_mode=None, margin=(4, 0, 4, 0), css_classes=["fa-compare"]
        )
        return row(self._input(name, spec), buttons, css_classes=["fa-toolbar"])

    def _compare(self, name: str, value: str) -> None:
        config, chip = self._store.setup
        with self._store.guard():
            self._store.pin(Setup(config.replace({name: value}), chip))
            self._store.tab = "Compare"

    def _input(self, name: str, spec: Constant) -> Any:
        edit = functools.partial(self._edit, name)
        hint = f"{spec.doc}\n{meanings(f'{spec.label} {spec.doc}')}".strip()
        if isinstance(spec.default, bool):
            layout, self._setters[name] = explained_switch(spec.label, hint, _WHOLE, edit)
            return layout
        width = (
            _HALF if len(spec.label) <= _SHORT_LABEL and all(len(c) <= _SHORT_CHOICE for c in spec.choices) else _WHOLE
        )
        if spec.group == SOURCE and max(map(len, (spec.label, *spec.choices))) <= _NARROW_LABEL:
            width = _NARROW
        if spec.choices:
            choices = list(spec.choices)
            widget = control(pn.widgets.Select, label=spec.label, description=hint, width=width, options=choices)
            widget.css_classes = ["fa-narrow"] * (width == _NARROW)
            self._setters[name] = on_edit(widget, edit)
            return widget
        form: Any = (
            {"width": _WHOLE, "placeholder": "none, or such as 1000, 8000"} if spec.is_list else {"width": width}
        )
        field = Field(spec.label, lambda text: self._store.edit({name: text}), hint=hint, ladder=spec.ladder, **form)
        self._setters[name], self._fields[name] = field.put, field
        return field

    def _edit(self, name: str, value: object) -> None:
        self._store.change({name: value})

    def show(self, config: Config, in_force: Changes) -> None:
        for name, setter in self._setters.items():
            value = getattr(config, name)
            if field := self._fields.get(name):
                why = f"In force; the {value} that is set is ignored." * (name in in_force)
                if by := config.replaced().get(name):
                    why = f"See {config.constants()[by].label}."
                field.put("" if value == () else spell_value(in_force.get(name, value)), fixed=why)
            else:
                setter(value)
        if self._fold:
            self._fold.mark(sum(getattr(config, name) != default for name, default in self._folded.items()))
        for name, buttons in self.comparers.items():
            spec = config.constants()[name]
            choices: Sequence[Value] = (False, True) if isinstance(spec.default, bool) else spec.choices
            others = (spell_value(each) for each in choices if each != getattr(config, name))
            buttons.object = join(key_button(each, f"Compare with {each}") for each in others)
