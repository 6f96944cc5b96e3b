"""Markup whose buttons and rows answer a click. Unlike a widget's, its changes never lay the page out again."""

from collections.abc import Callable
from typing import Any, ClassVar

import param

from explorer.updates import updating
from explorer.views.widgets import Scripted, sheet


class Clickable(Scripted):
    """`action` gets the `data-key` of the element that was clicked."""

    markup: Any = param.Dict(default={"html": ""})  # Panel would strip the attributes from a plain string
    clicked: Any = param.Dict(default={})

    _template = '<div id="box"></div>'
    _scripts: ClassVar[dict[str, Any]] = {
        "render": """
            box.onclick = (event) => {
                const key = event.target.closest("[data-key]")?.dataset.key;
                if (key !== undefined) data.clicked = {key, at: performance.now()};
            };
            box.onkeydown = press => { if (press.key == "Enter" && press.target.matches("tr, a")) box.onclick(press) };
            self.markup();
        """,
        "markup": "box.innerHTML = data.markup.html",
    }

    def __init__(self, action: Callable[[str], object], content: str = "", **params: Any) -> None:
        defaults = {"sizing_mode": "stretch_width", "margin": (2, 6), "stylesheets": [sheet("content")]}
        super().__init__(markup={"html": str(content)}, **defaults | params)
        self.click = updating()(action)
        self.param.watch(lambda event: self.click(str(event.new["key"])), "clicked")

    @property
    def object(self) -> str:
        return str(self.markup["html"])

    @object.setter
    def object(self, content: str) -> None:
        self.markup = {"html": str(content)}
