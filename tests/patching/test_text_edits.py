"""Edits of text as people write it, and the diffs that carry them."""

import shutil
import subprocess

import pytest

from sim.patching.cpp import CppText
from sim.patching.diffs import unified_diff
from sim.patching.listing import ListingText
from sim.patching.python import PythonText
from sim.patching.text import Uneditable
from sim.program.instructions import set_event, wait_event
from sim.program.sites import Frame
from sim.waits.changes import AFTER, BEFORE, REMOVE, REPLACE, Edit

EVENT = (set_event("V", "MTE3", 2), wait_event("V", "MTE3", 2))
SET, WAIT = (f"{op}_flag(PIPE_V, PIPE_MTE3, EVENT_ID2);" for op in ("set", "wait"))
SYNC, ALL = 'c.sync("V", "MTE3", 2)', "pipe_barrier(PIPE_ALL);"
WRAPPERS = (
    f"#define DRAIN \\\n  do {{ Drain<1>(); }} while (0)\ntemplate <int N> void Drain() {{ if (N == 2) {ALL} }}\n"
)


def put(line, action, new):
    return Edit(action, Frame("", line), new)


def cut(line=1, new=()):
    return put(line, REPLACE if new else REMOVE, new)


@pytest.mark.parametrize(
    ("old", "edits", "new"),
    [
        (f"a();\n  {ALL} // why\nb();\n", [cut(2)], "a();\nb();\n"),
        (f"if (f(x))\n  {ALL}\nb();\n", [cut(2)], "if (f(x))\n  {}\nb();\n"),
        (f"if (x) a(); else {ALL}\n", [cut()], "if (x) a(); else {}\n"),
        (f"for (int i = 0; i < 2; ++i) {ALL}\n", [cut(1, EVENT)], f"for (int i = 0; i < 2; ++i) {{ {SET} {WAIT} }}\n"),
        (f"switch (x) {{ case A::b: {ALL} }}", [cut()], "switch (x) { case A::b: {} }"),
        (f"a(); {ALL} b();\n", [cut()], "a(); b();\n"),
        (f'/* {ALL} */ f("{ALL}"); {ALL} // {ALL}\n', [cut()], f'/* {ALL} */ f("{ALL}"); // {ALL}\n'),
        (f"{ALL} /* one\n two */\n", [cut()], "/* one\n two */\n"),
        ("a();\npipe_barrier(\n    PIPE_ALL);\nb();", [cut(3)], "a();\nb();"),
        (f"if (x) {{}}\n{ALL}\nT y{{1'000, 2}};\n", [cut(2)], "if (x) {}\nT y{1'000, 2};\n"),
        (f"each([&] {{\n  {ALL}\n}});\n", [cut(2)], "each([&] {\n});\n"),
        (f"#if X\n#define Y {{\n{ALL}\n#endif\n", [cut(3)], "#if X\n#define Y {\n#endif\n"),
        (f"{WRAPPERS}utils::Drain<2>();\nDRAIN;\nb();", [cut(4), cut(5)], f"{WRAPPERS}b();"),
        (f"\t{ALL}\r\n", [cut(1, EVENT)], f"\t{SET}\r\n\t{WAIT}\r\n"),
        (" T(a,\n   b); // c\n", [put(2, AFTER, EVENT[:1])], f" T(a,\n   b); // c\n {SET}\n"),
        ("if (x) T(a);\nelse b();", [put(1, BEFORE, EVENT)], f"if (x) {{ {SET} {WAIT} T(a); }}\nelse b();"),
        (" T<X>(a, {1, 2});\n", [put(1, BEFORE, EVENT[1:])], f" {WAIT}\n T<X>(a, {{1, 2}});\n"),
    ],
)
def test_cpp(old, edits, new):
    assert CppText(old.encode()).edited(edits).decode() == new


@pytest.mark.parametrize(
    ("old", "edits", "new"),
    [
        ("a('é')\nc.barrier()  # why\nb()\n", [cut(2)], "a('é')\nb()\n"),
        ("a('é'); c.barrier(); b()\n", [cut()], "a('é'); b()\n"),
        ("a(); c.barrier()\nb()\n", [cut()], "a();\nb()\n"),
        ("for t in x:\n  c.barrier()\n  c.barrier()\n", [cut(2), cut(3)], "for t in x:\n  pass\n"),
        ("a()\nif t > 0:\n  c.barrier()\nb()\n", [cut(3)], "a()\nb()\n"),
        ("if t:\n  a()\nelif u:\n  c.barrier()\n", [cut(4)], "if t:\n  a()\n"),
        ("if t:\n  c.barrier()\nelse:\n  a()\n", [cut(2)], "if t:\n  pass\nelse:\n  a()\n"),
        ("f(c)\ndef f(c):\n  if c: c.barrier()\n", [cut()], "def f(c):\n  if c: c.barrier()\n"),
        ("if f(): c.barrier()\n", [cut()], "if f(): pass\n"),
        ("a()\nc.barrier(\n  'ALL',\n)\n", [cut(2)], "a()\n"),
        ("x = [(lambda c, t: c.barrier(), 1)]\n", [cut()], "x = [(lambda c, t: None, 1)]\n"),
        ("if t:\r\n  c.barrier()\r\n", [cut(2, EVENT)], f"if t:\r\n  {SYNC}\r\n"),
        ("def f(c):\n  if t: g(c)\n", [put(2, BEFORE, EVENT)], f"def f(c):\n  if t: {SYNC}; g(c)\n"),
        (
            "import a\ndef f(k: Core):\n  k.exp(x)  # y",
            [put(3, AFTER, EVENT[:1])],
            'import a\nfrom sim.lang import Event\ndef f(k: Core):\n  k.exp(x)  # y\n  k.set(Event("V", "MTE3", 2))',
        ),
    ],
)
def test_python(old, edits, new):
    assert PythonText(old.encode()).edited(edits).decode() == new


def test_a_helper_in_a_header_keeps_its_barrier_unless_it_also_works():
    header = CppText(f"void Drain() {{ {ALL} }}\nvoid Step() {{ if (x) {{ {ALL} }} T(a); }}".encode(), is_header=True)
    assert header.edited([cut(2)]).count(ALL.encode()) == 1
    with pytest.raises(Uneditable, match="other kernels"):
        header.edited([cut(1)])


def test_listing():
    edited = ListingText(b"barrier ALL # a\r\n  exp x # b\r\nstore y").edited([cut(), put(2, AFTER, EVENT)])
    assert edited == b"  exp x # b\r\n  set V MTE3 2\r\n  wait V MTE3 2\r\nstore y"


@pytest.mark.parametrize(
    ("language", "text", "edit", "why"),
    [
        (CppText, "LOAD_AND_DRAIN(x);", cut(), "macro"),
        (CppText, "pipe_barrier(pipes[i++]);", cut(), "changes a variable"),
        (CppText, "pipe_barrier(\n#if X\nA\n#else\nB\n#endif\n);", cut(), "directive"),
        (CppText, "return T(x);", put(1, AFTER, EVENT), "return"),
        (PythonText, "c.barrier(pipes[c.turn(x)])", cut(), "changes a variable"),
        (PythonText, "x = self.drain_all(c)", cut(), "does more"),
        (PythonText, "f(c)\ndef f(c):\n  c.barrier()\n  c.turn(x)", cut(), "does more"),
        (CppText, f"NEXT();\n#define NEXT() {ALL} slot ^= 1", cut(), "macro"),
        (CppText, f"Flush();\nvoid Flush() {{ {ALL} dcci(p); }}", cut(), "does more"),
    ],
)
def test_what_cannot_be_edited_says_why(language, text, edit, why):
    with pytest.raises(Uneditable, match=why):
        language(text.encode()).edited([edit])


@pytest.mark.parametrize("tool", ["patch -p1 --binary", "patch -p1", "git apply"])
@pytest.mark.parametrize(
    "form",
    [b"%b\nb();\n", b"a();\r\n%b\r\nb();\r\n", b"\xef\xbb\xbf%b\nb();\n", b"// \xd6\xd0\x0c\xce\xc4\na();\n%b"],
    ids=["plain", "CRLF", "BOM", "GBK with no last newline"],
)
def test_the_diff_applies(tmp_path, tool, form):
    if not shutil.which(tool.split()[0]):
        pytest.skip(f"there is no {tool}")
    old, file = form % ALL.encode(), tmp_path / "my kernel.cpp"
    new = CppText(old).edited([cut(form.partition(b"%")[0].count(b"\n") + 1, EVENT)])
    file.write_bytes(old)
    subprocess.run(tool.split(), input=unified_diff(file.name, old, new), cwd=tmp_path, check=True)
    assert file.read_bytes() == new != old
    assert new.startswith(form.partition(b"%")[0])
