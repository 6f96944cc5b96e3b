"""One of our kernels as a single file, which a user can edit and which imports nothing else of its folder."""

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from sim.lang.config import Config
from sim.lang.kernel import Kernel

_WIDTH = 120


class Joined(NamedTuple):
    text: bytes
    shifts: dict[str, int]  # by the path of each file: how many lines lower its code stands in the text


def joined(kind: type[Config]) -> Joined:
    """The files of its kernel's bases, of its kernel and of its variants, under their imports taken together."""
    constants: Any = kind
    kernels = (each for top in (constants.body, *constants._variants) for each in reversed(top.__mro__))
    paths = list(dict.fromkeys(each._defined_at[0] for each in kernels if Kernel in each.__mro__[1:]))
    if len(paths) == 1:
        return Joined(Path(paths[0]).read_bytes(), {paths[0]: 0})
    texts = {path: Path(path).read_text(encoding="utf-8") for path in paths}
    trees = {path: ast.parse(text) for path, text in texts.items()}
    imports = {
        path: [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        for path, tree in trees.items()
    }
    among_themselves = {f"{kind.__module__.rpartition('.')[0]}.{Path(path).stem}" for path in paths}
    lines = ['"""' + "\n\n".join(ast.get_docstring(tree) or "" for tree in trees.values()), '"""', ""]
    lines += _merged((node for nodes in imports.values() for node in nodes), among_themselves)
    text, shifts = "\n".join(lines) + "\n", {}
    for path in paths:
        header = imports[path][-1].end_lineno or 0
        shifts[path] = text.count("\n") - header
        text += "".join(texts[path].splitlines(keepends=True)[header:])
    return Joined(text.encode(), shifts)


def _merged(imports: Iterable[ast.Import | ast.ImportFrom], dropped: set[str]) -> list[str]:
    modules, names = set[str](), defaultdict[str, set[str]](set)
    for node in imports:
        if isinstance(node, ast.Import):
            modules.add(ast.unparse(node))
        elif node.module and node.module not in dropped:
            names[node.module] |= {ast.unparse(alias) for alias in node.names}
    lines = sorted(modules)
    for module in sorted(names):
        listed = ", ".join(sorted(names[module]))
        wrapped = textwrap.fill(listed, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 4)
        line = f"from {module} import {listed}"
        lines.append(line if len(line) <= _WIDTH else f"from {module} import (\n{wrapped}\n)")
    return lines
