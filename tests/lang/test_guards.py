import bisect
import itertools

from sim.lang.symbols import RANK, condensed


def test_condensed_guards_tell_apart_all_that_the_guards_do():
    guards = ["a - b < 0", "a - b <= 3", "a - b == -2", "a - b < 7", "b == 1", "((a)%(3))", "2 * a + b"]
    fewer, answers = condensed(guards), {}
    assert len(fewer) == 4
    for a, b in itertools.product(range(-9, 10), repeat=2):
        names = {"a": a, "b": b, RANK: bisect.bisect_right}
        short, whole = (tuple(eval(each, names) for each in listed) for listed in (fewer[:3], guards[:6]))
        assert answers.setdefault(short, whole) == whole
    assert {rank for rank, _, _ in answers} == set(range(6))
