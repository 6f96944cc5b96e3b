"""A file picker that checks the size in the browser: one oversized message would close the page's socket."""

import base64
from collections.abc import Callable
from typing import Any, ClassVar

import param

from explorer.state import Store
from explorer.updates import updating
from explorer.views.widgets import Scripted, control
from sim import InputError

UPLOAD_LIMIT = 6 * 2**20  # as base64 it stays under Jupyter's limit of 10 MiB for a message
Files = dict[str, bytes]


class FilePicker(Scripted):
    caption: Any = param.String()
    several: Any = param.Boolean()
    picked: Any = param.Dict(default={})
    refusal: Any = param.Dict(default={"cause": ""})  # Panel would take a plain string for HTML

    _child_config: ClassVar[dict[str, str]] = {"caption": "literal"}
    _template = """<div id="box"><label class="fa-upload">{{ caption }}
        <input id="picker" type="file" {{ "multiple" if several else "" }} onchange="${script('pick')}"></input>
    </label></div>"""
    _scripts: ClassVar[dict[str, Any]] = {
        "render": "self.refusal()",
        "refusal": """
            box.querySelector(".fa-message")?.remove();
            if (!data.refusal.cause) return;
            const properties = {className: "fa-message", role: "alert", textContent: data.refusal.cause};
            const message = box.appendChild(Object.assign(document.createElement("p"), properties));
            message.style.cssText = "contain: inline-size; margin: 2px 0 0; color: var(--fa-wrong); font-size: 11.5px";
            message.style.overflowWrap = "anywhere";
            message.scrollIntoView({block: "nearest"});
        """,
        "pick": f"""
            const files = [...picker.files], size = files.reduce((sum, file) => sum + file.size, 0);
            const read = (file) => new Promise((resolve) => {{
                const reader = new FileReader();
                reader.onloadend = () => resolve([file.name, (reader.result || "").split(",")[1] || ""]);
                reader.readAsDataURL(file);
            }});
            Promise.all(size > {UPLOAD_LIMIT} ? [] : files.map(read)).then((contents) => {{
                data.picked = {{size, contents, at: Date.now()}};
                picker.value = "";
            }});
        """,
    }


def upload(store: Store, caption: str, receive: Callable[[Files], None], several: bool = False) -> Any:
    """`receive` refuses files by raising InputError. The picker says why, until the next file or another setup."""
    picker = control(FilePicker, caption=f"{caption} (up to {UPLOAD_LIMIT >> 20} MiB)", several=several)

    def mark(cause: str) -> None:
        picker.refusal = {"cause": cause}

    @updating()
    def arrived(event: Any) -> None:
        mark("")
        if (size := event.new["size"]) > UPLOAD_LIMIT:
            mark(
                f"That is {size / 2**20:.1f} MiB, and the upload limit is {UPLOAD_LIMIT >> 20} MiB. "
                "The command line reads larger files."
            )
        elif event.new["contents"]:
            try:
                receive({name: base64.b64decode(content) for name, content in event.new["contents"]})
            except InputError as error:
                mark(str(error))

    picker.param.watch(arrived, "picked")
    store.param.watch(lambda _: mark(""), "setup")
    return picker
