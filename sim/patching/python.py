"""Edits the calls of a Python kernel, which `ast` finds."""

import ast
import functools
import re
from collections.abc import Collection, Iterator, Sequence

from sim.patching.text import INSTEAD, Splice, Text, Uneditable, by_place, chosen, spell
from sim.program.instructions import Instruction, wait_event
from sim.waits.changes import AFTER, BEFORE, Edit

_SYNCHRONISING = {
    *("barrier", "settle", "set", "wait", "sync"),
    *("claim", "hand_over", "free", "reserve", "release", "drain"),
}
_WITH_SIDE_EFFECT = {"turn", "next", "pop", "popleft"}

_Node = ast.stmt | ast.expr  # a simple statement, or the body of a lambda


def _calls(instructions: Sequence[Instruction], core: str) -> list[str]:
    """A set and the wait that follows it are one call."""
    calls, rest = [], list(instructions)
    while rest:
        each = rest.pop(0)
        if each.op == "set" and rest[:1] == [wait_event(*each.event, each.flag)]:
            calls.append('{}.sync("{}", "{}", {})'.format(core, *each.event, rest.pop(0).flag))
        else:
            calls.append(core + spell(each, "python").removeprefix("c"))
    return calls


class PythonText(Text):
    TRAILER = re.compile(r"[ \t]*;?[ \t]*(?:#[^\r\n]*)?(?![^\r\n])")

    def splices(self, edits: Collection[Edit]) -> Iterator[Splice]:
        spelt = {
            node: {place: _calls(each, self._core_at(node) if each else "") for place, each in new.items()}
            for node, new in by_place(edits, self._targets).items()
        }
        gone = {node for node, new in spelt.items() if isinstance(node, ast.stmt) and not any(new.values())}
        yield from self._removals(self._tree, gone)
        for node, new in spelt.items():
            start, end = self._span(node)
            if isinstance(node, ast.expr):
                parts = [*new.get(BEFORE, ()), *new.get(INSTEAD, [self.text[start:end]]), *new.get(AFTER, ())]
                yield Splice(start, end, f"({', '.join(parts)})" if parts[1:] else parts[0] if parts else "None")
            elif node not in gone:
                yield from self.changed(start, end, new, "; ")
        if any("(Event(" in call for new in spelt.values() for calls in new.values() for call in calls):
            yield from self._import_of_event()

    def _targets(self, edit: Edit) -> list[_Node]:
        there = [node for node in self._simple if node.lineno <= edit.line.line <= (node.end_lineno or 0)]
        there = [node for node in there if isinstance(node, ast.expr)] or there
        targets = chosen(edit, sorted(there, key=self._span), self._only_synchronises)
        for node in targets:
            if edit.action == AFTER and isinstance(node, ast.Return):
                raise Uneditable("nothing can follow a return")
            if edit.action not in (BEFORE, AFTER) and any(map(_has_side_effect, ast.walk(node))):
                raise Uneditable("its statement also changes a variable")
        return targets

    def _only_synchronises(self, node: _Node, callers: frozenset[str] = frozenset()) -> bool:
        """Also a call of one of the file's functions, if that does nothing else."""
        if isinstance(node, ast.If | ast.For):
            return all(self._only_synchronises(each, callers) for each in (*node.body, *node.orelse))
        if not (call := _call_in(node)) or _name_of(call) in callers:
            return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # a docstring
        functions = (each for each in ast.walk(self._tree) if isinstance(each, ast.FunctionDef))
        body = [line for each in functions if each.name == _name_of(call) for line in each.body]
        is_plain = not any(_has_side_effect(each) for line in body for each in ast.walk(line))
        deeper = callers | {_name_of(call)}
        return bool(
            _core_of(node) or (body and is_plain and all(self._only_synchronises(each, deeper) for each in body))
        )

    def _removals(self, parent: ast.AST, gone: Collection[ast.AST]) -> Iterator[Splice]:
        for _, block in ast.iter_fields(parent):
            nodes = [each for each in block if isinstance(each, ast.AST)] if isinstance(block, list) else []
            going = [node for node in nodes if isinstance(node, ast.stmt) and _goes(node, gone)]
            for node in (node for node in nodes if node not in going):
                yield from self._removals(node, gone)
            if going and going == nodes and not self.text.startswith("elif", self._span(going[0])[0]):
                yield from self.changed(*self._span(going.pop(0)), {INSTEAD: ["pass"]}, "")
            for start, end in map(self._span, going):
                semicolon = re.compile(r"(?:[ \t]*;)?").match(self.text, end)
                yield self.without(start, semicolon.end() if semicolon else end)

    def _import_of_event(self) -> Iterator[Splice]:
        imports = [node for node in self._tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        if not any((name.asname or name.name) == "Event" for node in imports for name in node.names):
            if not imports:
                raise Uneditable("the file has no imports to add Event to")
            yield from self.changed(*self._span(imports[-1]), {AFTER: ["from sim.lang import Event"]}, "; ")

    def _core_at(self, node: _Node) -> str:
        """The name that the core has there."""
        if name := _core_of(node):
            return name
        call, start = _call_in(node), self._span(node)[0]
        functions = (each for each in ast.walk(self._tree) if isinstance(each, ast.FunctionDef | ast.Lambda))
        for function in reversed([each for each in functions if start in range(*self._span(each))]):
            for given in function.args.args:
                if "Core" in ast.unparse(given) or given.arg in ("c", "core"):
                    return given.arg
        if call and isinstance(call.func, ast.Attribute) and (name := ast.unparse(call.func.value)) != "self":
            return name
        raise Uneditable("the core has no name there")

    def _span(self, node: _Node) -> tuple[int, int]:
        assert node.end_lineno
        assert node.end_col_offset is not None
        return self.starts[node.lineno - 1] + node.col_offset, self.starts[node.end_lineno - 1] + node.end_col_offset

    @functools.cached_property
    def _tree(self) -> ast.Module:
        """In ASCII, so that its columns count bytes in any encoding."""
        try:
            return ast.parse(re.sub(r"[^\0-\x7f]", "_", self.text))
        except SyntaxError:
            raise Uneditable("the file's encoding hides its statements") from None

    @functools.cached_property
    def _simple(self) -> list[_Node]:
        nodes = list(ast.walk(self._tree))
        statements = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return)
        lambdas = [node.body for node in nodes if isinstance(node, ast.Lambda)]
        return [*(node for node in nodes if isinstance(node, statements)), *filter(_call_in, lambdas)]


def _call_in(node: _Node) -> ast.Call | None:
    value = node.value if isinstance(node, ast.Expr) else node
    return value if isinstance(value, ast.Call) else None


def _name_of(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _core_of(node: _Node) -> str:
    """Of a call of one of the core's methods that synchronise."""
    call = _call_in(node)
    is_method = call and isinstance(call.func, ast.Attribute) and _name_of(call) in _SYNCHRONISING
    return name if call and is_method and (name := ast.unparse(call.func).rpartition(".")[0]) != "self" else ""


def _has_side_effect(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Call) and _name_of(node) in _WITH_SIDE_EFFECT
    return is_call or isinstance(node, ast.NamedExpr)


def _goes(node: ast.stmt, gone: Collection[ast.AST]) -> bool:
    """An `if` goes with the last of its statements, unless its test may do something."""
    if not isinstance(node, ast.If):
        return node in gone
    is_plain = not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node.test))
    return is_plain and all(_goes(each, gone) for each in (*node.body, *node.orelse))
