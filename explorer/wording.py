"""The core's messages are written for the command line. On the page they name its controls instead."""

import re

from sim.formats.models import layer_kind

PHRASES = {
    "`fa-explorer chips` lists the presets; a .toml or .ini file also works": (
        "The Chip menu lists the presets, and Chips loads a .toml or .ini file"
    ),
    "Use --chip A5": "Pick an A5 chip, such as 950PR_9589, in the Chip menu",
    "which --all-blocks proves": "which “All blocks” in Numerics proves",
    "only --all-blocks does that": "only “All blocks” in Numerics does that",
    "of what --exact gives": "of a full simulation's",
    "--warm starts": "“Warm cache” starts",
    ", and not with --exact": "",
    "what program --full writes": "what “Save full listing” writes",
    "write one with program --full": "write one with “Save full listing”",
    "use --set NAME=VALUE": "set its constants in the sidebar",
    "use tune --kernel layer, with --heads and --kv-heads or --model": "use “Size a model”",
    "or pick rows by their op (--op NAME)": "or keep only the rows of one op in the file",
    "Pick one by its op (--op NAME), or keep only its rows": "Keep only the rows of one in the file",
    "runs only if --kernel names it": "runs only if the server was started on it",
    "; or use sweep": "; or draw a map over two constants",
}
_ASKING = re.compile(r"(?:\bgive|choose one kind:) --.*")  # run.sh has flags too, and those stay
_FLAG = re.compile(r"--(no-)?([a-z][a-z-]*)(?: (\d+|True|False|[bf][fp]16)\b)?")


def for_the_page(message: str) -> str:
    for phrase, ours in PHRASES.items():
        message = message.replace(phrase, ours)
    return _ASKING.sub(lambda asking: _FLAG.sub(_as_constant, asking[0]), message)


def _as_constant(flag: re.Match[str]) -> str:
    """A model's refusal asks for constants."""
    kind, (negated, word, value) = layer_kind(), flag.groups()
    if (name := kind.constant_named(word)) is None:
        return flag[0]
    spec = kind.constants()[name]
    if isinstance(spec.default, bool):
        value = "off" if negated or value == "False" else "on"
    return f"{spec.label} = {value}" if value else spec.label
