"""A text input that steps through sensible values, and shows why a value was refused."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import param

from explorer.updates import told_later, updating
from explorer.views.widgets import Scripted, sheet
from explorer.wording import for_the_page
from sim import InputError

_PATIENCE_MS = 5000


class Field(Scripted):
    """`action` gets the text at each Enter, changed or not, and refuses it by raising InputError.

    The arrow keys and two buttons move along `ladder`. With several `rows`, Shift+Enter starts a new line.
    """

    shown: Any = param.Dict(default={}, doc="For the browser: label, hint, text, error, ladder, and `seen`.")
    entered: Any = param.Dict(default={}, doc="From the browser: the text, and the number of this entry.")

    _template = '<div id="box" class="fa-field"></div>'
    _scripts: ClassVar[dict[str, Any]] = {
        "render": f"""
            const add = (parent, name, properties) =>
                parent.appendChild(Object.assign(document.createElement(name), properties));
            const label = add(box, "label", {{htmlFor: "text"}}), line = add(box, "div", {{className: "fa-entry"}});
            const rows = data.shown.rows, input = add(line, rows > 1 ? "textarea" : "input", {{id: "text"}});
            Object.assign(input, {{className: "bk-input", spellcheck: false, autocomplete: "off", rows}});
            Object.assign(state, {{label, input, sent: data.shown.seen, typing: false}});
            state.mark = (cause) => {{
                box.querySelector(".fa-message")?.remove();
                input.setAttribute("aria-invalid", !!cause);
                if (cause)
                    add(box, "p", {{className: "fa-message", role: "alert", textContent: cause}})
                        .scrollIntoView({{block: "nearest"}});
            }};
            const enter = () => {{
                state.typing = false;
                data.entered = {{text: input.value, number: state.sent = Math.max(state.sent + 1, Date.now())}};
                clearTimeout(state.timer);
                state.timer = setTimeout(() => state.mark("No answer to this value yet."), {_PATIENCE_MS});
            }};
            const step = (up) => {{
                if (input.readOnly) return;
                const now = Number(input.value), ladder = data.shown.ladder;
                const from = Number.isNaN(now) ? Number(data.shown.accepted) : now;
                const next = up ? ladder.find((each) => each > from) : ladder.findLast((each) => each < from);
                if (next !== undefined) {{ input.value = next; enter() }}
            }};
            input.oninput = () => state.typing = true;
            input.onblur = () => state.typing && enter();
            input.onkeydown = (event) => {{
                if (input.readOnly) return;
                const arrow = data.shown.ladder.length && ["ArrowUp", "ArrowDown"].includes(event.key);
                if (!arrow && (event.key != "Enter" || event.shiftKey || event.isComposing)) return;
                event.preventDefault();
                arrow ? step(event.key == "ArrowUp") : enter();
            }};
            state.fixed = add(box, "p", {{className: "fa-fixed"}});
            state.steps = add(line, "span", {{className: "fa-steps"}});
            for (const [title, up] of [["Next value", true], ["Previous value", false]])
                add(state.steps, "button", {{title, tabIndex: -1, type: "button", onclick: () => step(up)}});
            self.shown();
        """,
        "shown": """
            const shown = data.shown, input = state.input;
            if (!input) return;
            state.label.textContent = shown.label;
            state.label.title = input.title = shown.hint;
            input.placeholder = shown.placeholder;
            state.fixed.textContent = shown.fixed;
            state.fixed.hidden = !(input.readOnly = !!shown.fixed);
            state.steps.hidden = !shown.ladder.length || input.readOnly;
            if (shown.seen < state.sent) return;  // it answers an earlier entry
            clearTimeout(state.timer);
            if (!state.typing && input.value !== shown.text) input.value = shown.text;
            state.mark(shown.error);
        """,
    }

    def __init__(
        self,
        label: str,
        action: Callable[[str], object],
        *,
        text: object = "",
        hint: str = "",
        placeholder: str = "",
        ladder: Sequence[float] = (),
        rows: int = 1,
        **params: Any,
    ) -> None:
        fixed = {"label": label, "hint": hint, "placeholder": placeholder, "ladder": list(ladder), "rows": rows}
        shown = fixed | {"text": str(text), "accepted": str(text), "error": "", "fixed": "", "seen": 0}
        super().__init__(shown=shown, stylesheets=[sheet("controls")], **{"margin": (4, 6)} | params)
        self._action = action
        self.param.watch(self._entered, "entered")

    @property
    def text(self) -> str:
        """The last that was accepted or set."""
        return str(self.shown["accepted"])

    @property
    def error(self) -> str:
        return str(self.shown["error"])

    def put(self, text: object, **others: Any) -> None:
        """Set the text, and perhaps the label, hint, ladder, or why it is `fixed`. That ends a refusal."""
        self.shown = self.shown | others | {"text": str(text), "accepted": str(text), "error": ""}

    def enter(self, text: str) -> None:
        """As the user does."""
        self.entered = {"text": text, "number": self.shown["seen"] + 1}

    @updating()
    def _entered(self, event: Any) -> None:
        text, accepted = str(event.new["text"]), self.text
        # If the browser shows just this already, the receipt can wait until the answer is painted.
        with contextlib.nullcontext() if self.error else told_later(self, "shown"):
            self.shown = self.shown | {"text": text, "accepted": text, "error": "", "seen": event.new["number"]}
        try:
            self._action(text)
        except InputError as error:
            self.shown = self.shown | {"accepted": accepted, "error": for_the_page(str(error))}
