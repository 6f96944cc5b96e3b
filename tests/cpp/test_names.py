"""A buffer's name comes from the text around the lines that bind it."""

import pytest

from sim.frontends.cpp.names import Names
from sim.program.sites import Frame

SOURCE = """\
template <class A, class B> void place(Pair<A, B> unused, A (&tiles)[2], int at) {
    TASSIGN(
        tiles[0], at);  // TASSIGN(remark, 0)
}
void lay_out(Keys (&front)[2], Values (&rear)[2]) {
    place(pair(1, 2), front, 0);
    place<Box<int, 2>,
          int>(pair(1, 2), rear, 64);
}
void kernel() {
    lay_out(state.keys, v52);
    auto put = [&](int at, auto &dst) { TASSIGN(dst, at); };
    put(0, sums);
    TPUSH(product, pipe);
    TPOP<Pipe, Vec, TILE_UP_DOWN>(pipe, scores);
    TASSIGN(one, 0); TASSIGN(other, 64);
}
"""
FUNCTIONS = {2: "place", 3: "place", 6: "lay_out", 8: "lay_out", 12: "put"}


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ((2, 6, 11), "keys"),
        ((3, 8, 11), "rear"),  # what the kernel passes says nothing
        ((2,), None),
        ((12, 13), "sums"),
        ((14,), None),  # it binds the consumer's slot
        ((15,), "scores"),
        ((16,), None),
    ],
)
def test_a_parameter_is_followed_to_what_its_callers_pass(lines, name):
    site = tuple(Frame("k.cpp", line, FUNCTIONS.get(line, "kernel")) for line in lines)
    assert Names({"k.cpp": SOURCE.splitlines()}).best([site]) == name
