"""Panel's plain widgets and layouts, with our stylesheets. Each has a shadow root, so each needs its own."""

import asyncio
import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import panel as pn
from markupsafe import Markup
from panel.reactive import ReactiveHTML

from explorer.bundle import asset_text
from explorer.markup.elements import tag
from explorer.state import Store
from explorer.updates import updating
from explorer.wording import for_the_page
from sim import InputError

_GAP = (4, 6)
_QUESTION_MARK = Markup(
    '<span title="{}" style="display: inline-block; width: 9px; border: 1px solid; border-radius: 50%; opacity: 0.6; '
    'font-size: 8px; line-height: 9px; text-align: center; vertical-align: 1px; cursor: help">?</span>'
)


@functools.cache
def sheet(name: str) -> str:
    return asset_text(f"{name}.css")


def control(kind: Callable[..., Any], **params: Any) -> Any:
    return kind(**{"margin": _GAP, "stylesheets": [sheet("controls")]} | params)


class _Html(pn.pane.HTML):
    priority = False  # never Panel's choice for other people's objects

    def _transform_object(self, obj: Any) -> dict[str, Any]:
        return super()._transform_object(str(obj))  # Panel would escape Markup twice

    def _update(self, ref: str, model: Any) -> None:
        # Panel would send the stylesheets again too: slower, and in a notebook as links to its CDN.
        model.text = self._transform_object(self.object)["object"]


class Scripted(ReactiveHTML):
    """A component with a script of our own."""

    _debounce = 0  # Panel would sit on each change for 50 ms
    _busy__ignore: ClassVar[list[str]] = ["entered"]  # it would first update a spinner that the page does not have

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)  # type: ignore[no-untyped-call]

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        # Panel would link a spinner's stylesheet from its CDN for a component that joins an open page.
        properties: dict[str, Any] = super()._process_param_change(params)  # type: ignore[no-untyped-call]
        return properties | ({"stylesheets": params["stylesheets"]} if "stylesheets" in params else {})


def html(content: str = "", **params: Any) -> Any:
    defaults = {"sizing_mode": "stretch_width", "margin": (2, 6), "disable_math": True}
    return control(_Html, object=content, stylesheets=[sheet("content")], **defaults | params)


def column(*objects: Any, **params: Any) -> Any:
    return pn.Column(*objects, stylesheets=[sheet("layout")], **{"sizing_mode": "stretch_width"} | params)


def row(*objects: Any, **params: Any) -> Any:
    return pn.Row(*objects, stylesheets=[sheet("layout")], **{"sizing_mode": "stretch_width"} | params)


def toolbar(*objects: Any) -> Any:
    return row(*objects, css_classes=["fa-toolbar"])


def apply_theme(layout: Any, store: Store, css_classes: Sequence[str]) -> None:
    """Make this the root, from which everything inherits the theme's colours."""

    def apply(*_: object) -> None:
        layout.css_classes = ["fa-theme", *css_classes, *["fa-dark"] * store.dark]

    layout.stylesheets = [sheet("theme"), sheet("layout")]
    store.param.watch(apply, "dark")
    apply()


def button(label: str, action: Callable[[], object], primary: bool = False, **params: Any) -> Any:
    widget = control(pn.widgets.Button, label=label, css_classes=["fa-primary"] * primary, **params)
    widget.on_click(updating()(lambda _: action()))
    return widget


def cancel_button(store: Store, *answers: Any) -> Any:
    """Drops those of these `Answer`s that are on their way, and is disabled while none is."""

    def running() -> list[Any]:
        return [answer for answer in answers if answer in store.jobs.running]

    widget = button("Cancel", lambda: [answer.drop("Cancelled.") for answer in running()], disabled=True)
    store.jobs.param.watch(lambda _: widget.param.update(disabled=not running()), "running")
    return widget


def switch(label: str, **params: Any) -> Any:
    """A checkbox. Its `value` is a list, empty when it is off. Unlike Panel's own, it has a real label."""
    return control(pn.widgets.CheckBoxGroup, options=[label], **params)


def explained_switch(
    label: str, doc: str, width: int, action: Callable[[bool], object]
) -> tuple[Any, Callable[[bool], None]]:
    """A checkbox with a tooltip, and its setter as from `on_edit`."""
    box = switch(label)
    set_ticked = on_edit(box, lambda ticked: action(bool(ticked)))
    # A plain title, as a Field has. Panel's TooltipIcon would store a DOM node in a model.
    mark = html(_QUESTION_MARK.format(doc), sizing_mode=None, margin=(2, 0))
    return row(box, mark, sizing_mode=None, width=width), lambda on: set_ticked([label] * on)


class Fold:
    """Details behind a button. The browser gets them only while it is open."""

    def __init__(self, title: str, *details: Any) -> None:
        self._title, self._details, self._body = title, list(details), column()
        styles = [sheet("controls"), sheet("fold")]
        self._toggle = control(pn.widgets.Toggle, label=title, css_classes=["fa-fold"], stylesheets=styles)
        on_edit(self._toggle, self._show)
        self._show(False)
        self.layout = column(self._toggle, self._body)

    def mark(self, changed: int) -> None:
        """Say how many of the details are off their defaults, and open at the first."""
        if changed and self._toggle.label == self._title:
            self._toggle.value = True
        self._toggle.label = self._title + f" ({changed} changed)" * bool(changed)

    def _show(self, is_open: bool) -> None:
        self._body.objects = self._details * is_open


class InputFold(Fold):
    """Its inputs are on the page even while it is shut, for the keyboard and screen readers. The focus opens it."""

    def _show(self, is_open: bool) -> None:
        self._body.param.update(objects=self._details, css_classes=["fa-shut"] * (not is_open))


class _Download(pn.widgets.FileDownload):
    def _sync_data(self, fileobj: io.BytesIO | None) -> None:
        if fileobj is not None:  # Panel has no way to decline a download
            super()._sync_data(fileobj)  # type: ignore[no-untyped-call]


def download(store: Store, label: str, filename: str, make: Callable[[], str | bytes]) -> Any:
    """`make` runs in a thread. Its InputError stands under the button, until the next click or another setup."""
    refusal = html(sizing_mode=None, width=240, visible=False)

    def mark(cause: str) -> None:
        refusal.param.update(object=tag("p", "fa-message fa-error", cause) if cause else "", visible=bool(cause))

    async def content() -> io.BytesIO | None:
        asked = store.setup
        try:
            made = await asyncio.to_thread(make)
        except InputError as error:
            mark(for_the_page(str(error)) if store.setup == asked else "")
            return None
        mark("")
        return io.BytesIO(made.encode() if isinstance(made, str) else made)

    store.param.watch(lambda _: mark(""), "setup")
    return column(control(_Download, label=label, filename=filename, callback=content), refusal, sizing_mode=None)


def on_edit(widget: Any, action: Callable[[Any], object]) -> Callable[..., None]:
    """Call `action` when the user sets a widget. Returns a setter that does not call it."""
    setting = False

    def set_quietly(value: Any, **others: Any) -> None:
        nonlocal setting
        setting = True
        try:
            widget.param.update(**others, value=value)
        finally:
            setting = False

    widget.param.watch(lambda event: None if setting else updating()(action)(event.new), "value")
    return set_quietly
