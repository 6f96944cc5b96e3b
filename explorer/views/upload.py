"""A file picker that checks the size in the browser: one oversized message would close the page's socket."""

import base64
import gzip
import io
from collections.abc import Callable
from typing import Any, ClassVar

import param

from explorer.state import Store
from explorer.updates import updating
from explorer.views.widgets import Scripted, control
from explorer.wording import for_the_page
from sim import InputError

UPLOAD_LIMIT = 6 * 2**20  # as base64 it stays under Jupyter's limit of 10 MiB for a message
Files = dict[str, bytes]


class FilePicker(Scripted):
    caption: Any = param.String()
    several: Any = param.Boolean()
    limit: Any = param.Integer(UPLOAD_LIMIT, doc="Files past UPLOAD_LIMIT travel compressed, and must then fit it.")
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
            const total = (blobs) => blobs.reduce((sum, blob) => sum + blob.size, 0);
            const files = [...picker.files], size = total(files), packed = size > {UPLOAD_LIMIT};
            const pack = (file) => new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
            const read = (blob, at) => new Promise((resolve) => {{
                const reader = new FileReader();
                reader.onloadend = () => resolve([files[at].name, (reader.result || "").split(",")[1] || ""]);
                reader.readAsDataURL(blob);
            }});
            Promise.all(size > data.limit ? [] : packed ? files.map(pack) : files)
                .then((blobs) => Promise.all(total(blobs) > {UPLOAD_LIMIT} ? [] : blobs.map(read)))
                .then((contents) => {{
                    data.picked = {{size, packed, contents, at: Date.now()}};
                    picker.value = "";
                }});
        """,
    }


def upload(
    store: Store, caption: str, receive: Callable[[Files], None], several: bool = False, limit: int = UPLOAD_LIMIT
) -> Any:
    """`receive` refuses files by raising InputError. The picker says why, until the next file or another setup."""
    picker = control(FilePicker, caption=f"{caption} (up to {limit >> 20} MiB)", several=several, limit=limit)

    def mark(cause: str) -> None:
        picker.refusal = {"cause": for_the_page(cause)}

    @updating()
    def arrived(event: Any) -> None:
        mark("")
        size, is_packed, contents = event.new["size"], event.new.get("packed"), event.new["contents"]
        if size > limit or (is_packed and not contents):
            most = f"{limit >> 20} MiB" if size > limit else f"{UPLOAD_LIMIT >> 20} MiB once it is compressed"
            mark(
                f"That is {size / 2**20:.1f} MiB, and the upload limit is {most}. The command line reads larger files."
            )
        elif contents:
            sent = {name: base64.b64decode(content) for name, content in contents}
            try:
                receive({name: _unpacked(data, limit) for name, data in sent.items()} if is_packed else sent)
            except InputError as error:
                mark(str(error))

    picker.param.watch(arrived, "picked")
    store.param.watch(lambda _: mark(""), "setup")
    return picker


def can_be_uploaded(data: bytes, limit: int) -> bool:
    """The fastest compression stands for any browser's."""
    return len(data) <= limit and len(gzip.compress(data, 1)) <= UPLOAD_LIMIT


def _unpacked(data: bytes, limit: int) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit)
