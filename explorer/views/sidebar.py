"""The kernel, the chip and the constants."""

import functools
from collections.abc import Callable
from typing import Any

import panel as pn

from explorer.markup import summary
from explorer.markup.elements import heading, note
from explorer.state import Store
from explorer.views.field import Field
from explorer.views.view import View
from explorer.views.widgets import button, column, control, explained_switch, html, on_edit, row
from sim import Result
from sim.chips import featured, presets
from sim.kernels.listed import Listing
from sim.kernels.registry import CONFIGS, KERNELS, kernel_of
from sim.lang.config import Config, Constant

_GROUPS = ("Source", "Problem", "Tiling", "Pipeline", "Variant")
_HALF, _WHOLE = 104, 220  # widths
_SHORT_LABEL = 12  # letters that fit half the width


class Sidebar(View):
    deferred = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._forms: dict[str, _Form] = {}
        self._latest: dict[str, Config] = {}
        self._titles = {kernel.title: name for name, kernel in KERNELS.items()}
        kernel = control(pn.widgets.Select, label="Kernel", options=dict(self._titles), width=_WHOLE)
        self._chip = control(pn.widgets.Select, label="Chip", width=_WHOLE)
        self._set_kernel = on_edit(kernel, lambda name: store.load(self._latest.get(name) or CONFIGS[name]()))
        self._set_chip = on_edit(self._chip, lambda name: store.change({"chip": name}))
        self._form, self._facts = column(), html()
        self._reset = button("Reset constants", lambda: store.load(type(store.setup.config)()), width=_WHOLE)
        self.layout = column(kernel, self._chip, self._form, self._reset, self._facts)
        store.param.watch(lambda _: store.jobs.later(self._follow), "setup", onlychanged=False)
        self._follow()

    def refresh(self, result: Result) -> None:
        self._facts.object = heading("Derived") + summary.facts(result) + note(kernel_of(result.config).caveat)

    def _follow(self) -> None:
        config, chip = self.store.setup
        self._latest[config.kernel] = config
        if config.kernel not in self._forms:
            self._forms[config.kernel] = _Form(type(config), self.store)
        form = self._forms[config.kernel]
        form.show(config)
        if self._form.objects != [form.layout]:
            self._form.objects = [form.layout]
        self._reset.visible = not isinstance(config, Listing)
        self._titles[kernel_of(config).title] = config.kernel  # the last listing stays on offer
        self._set_kernel(config.kernel, options=dict(self._titles))
        names = [*self.store.own_chips, *featured(), *(each.name for each in presets()), chip.name]
        self._set_chip(chip.name, options=list(dict.fromkeys(names)))


class _Form:
    """An input for each constant of one kernel."""

    def __init__(self, kind: type[Config], store: Store) -> None:
        self._setters: dict[str, Callable[[Any], None]] = {}
        self._store, self.layout = store, column()
        for group in _GROUPS:
            inputs = [self._input(name, spec) for name, spec in kind.constants().items() if spec.group == group]
            self.layout.extend([html(heading(group)), row(*inputs, css_classes=["fa-form"])] if inputs else [])

    def _input(self, name: str, spec: Constant) -> Any:
        edit = functools.partial(self._edit, name)
        if isinstance(spec.default, bool):
            layout, self._setters[name] = explained_switch(spec.label, spec.doc, _WHOLE, edit)
            return layout
        width = _HALF if len(spec.label) <= _SHORT_LABEL else _WHOLE
        if spec.choices:
            choices = list(spec.choices)
            widget = control(pn.widgets.Select, label=spec.label, description=spec.doc, width=width, options=choices)
            self._setters[name] = on_edit(widget, edit)
            return widget
        field = Field(
            spec.label, lambda text: self._store.edit({name: text}), hint=spec.doc, ladder=spec.ladder, width=width
        )
        self._setters[name] = field.put
        return field

    def _edit(self, name: str, value: object) -> None:
        self._store.change({name: value})

    def show(self, config: Config) -> None:
        for name, setter in self._setters.items():
            setter(getattr(config, name))
