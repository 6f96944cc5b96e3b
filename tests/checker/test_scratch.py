"""What the library overwrites besides an instruction's results."""

import numpy as np
import pytest

from sim import Attention, Layer, check, load_chip, record, verify
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.lang import fp32
from tests.attention.shapes import A2, A5, rules
from tests.checker.programs import kernel_of

START = 188_416


def keeping(address, work, chip=A2, rows=64, waits=True):
    """Copies a row of x through UB at that address, while `work` runs on other data."""

    def declare(self):
        self.o, self.kept = self.output("o", 1, 8, fp32), self.buffers(1, "UB", "kept", 1, 8, address=address)[0]
        self.data, self.column = self.tile.reshape(rows, 8), self.tile.moved(12288).reshape(rows, 1)

    def vector(self, c):
        if c.half == 0:
            c.load(self.kept, self.x[:1, :8])
            c.fill(self.tile, 1)
            if waits:
                c.barrier()
            work(self, c)
            c.barrier()
            c.store(self.o, self.kept)

    return kernel_of(declare, None, vector, lambda self, wanted, inputs: inputs["x"][:1, :8], chip)


def by_row(op="rowmul"):
    return lambda self, c: getattr(c, op)(self.data, self.data, self.column)


def is_lost(config):
    """The checker and the numbers must agree."""
    result = verify(config)
    assert rules(result) == (set() if result.passed else {"scratch-overwritten"})
    return not result.passed


@pytest.mark.parametrize("op", ["rowsub", "rowmul", "rowdiv"])
@pytest.mark.parametrize(("rows", "size"), [(1, 256), (9, 512), (64, 2048), (255, 8192), (256, 7680)])
def test_a_column_is_spread_over_32_bytes_a_row(op, rows, size):
    lost = [is_lost(keeping(START + offset, by_row(op), rows=rows)) for offset in (-32, 0, size - 32)]
    assert lost == [False, True, True]
    assert size == 8192 or not is_lost(keeping(START + size, by_row(op), rows=rows))


def test_a5_needs_no_scratch():
    assert not is_lost(keeping(load_chip(A5).ub_bytes - 8192, by_row(), A5))
    assert not is_lost(keeping(2**16, lambda self, c: c.rowmax(self.column, self.data, self.kept), A5))


def test_the_finding_names_the_buffer_both_lines_and_the_bytes():
    (ordered,), (racing,) = (check(keeping(START, by_row(), waits=waits)).findings[:1] for waits in (True, False))
    assert [[line.text.split()[0] for line in f.instructions] for f in (ordered, racing)] == [
        ["rowmul", "store"],
        ["load", "rowmul"],
    ]
    for finding in (ordered, racing):
        assert finding.rule == "scratch-overwritten"
        assert all(words in finding.message for words in ("kept in UB", "188,416 to 196,608", "2,048"))


def test_data_may_lie_there_between_two_uses():
    def work(self, c):
        by_row()(self, c)
        c.barrier()
        c.load(self.kept, self.x[:1, :8])

    assert not is_lost(keeping(START, work))


@pytest.mark.parametrize("role", ["dst", "x", "column"])
def test_an_instructions_own_operands_must_keep_clear(role):
    def work(self, c):
        dst, x = (self.kept if role == name else self.data for name in ("dst", "x"))
        c.rowmul(dst, x, self.kept.reshape(1, 1) if role == "column" else self.column)

    assert is_lost(keeping(START, work, rows=1))


@pytest.mark.parametrize("op", ["rowmax", "rowsum"])
def test_a_reduction_overwrites_the_tile_that_it_is_given(op):
    def given(tile):
        return keeping(2**16, lambda self, c: getattr(c, op)(self.column, self.data, scratch=tile(self)))

    assert [is_lost(given(tile)) for tile in (lambda k: k.kept, lambda k: k.data, lambda k: None)] == [
        True,
        False,
        False,
    ]
    listing = parse_listing("\n".join(full_listing(record(config := given(lambda k: k.kept)), 0)), kernel=type(config))
    assert is_lost(listing)


def test_a_tile_of_the_callers_spares_the_librarys():
    assert not is_lost(keeping(START, lambda self, c: c.rowmul(self.data, self.data, self.column, self.tile[32:40])))


def test_scratch_is_not_data():
    def vector(self, c):
        c.fill(self.tile[:32], 1)
        c.rowsum(self.tile.reshape(16, 1), self.tile[16:32], self.tile[32:48])
        c.exp(self.tile[48:], self.tile[32:48])

    assert [finding.rule for finding in check(kernel_of(vector=vector)).findings] == ["unwritten-read"]


@pytest.mark.parametrize("seed", range(12))
def test_attentions_rule_is_what_the_checker_finds_without_it(seed):
    pick = np.random.default_rng(seed).choice
    tile, tiles, causal = int(pick([128, 256])), int(pick([2, 2, 3, 5])), bool(pick([False, True]))
    config = Attention(
        s0=256, s1=tile * tiles, tile_s1=tile, causal_mask=causal, cv_fifo_size=int(pick([76, 77, 80, 108]))
    )
    ours, plain = verify(config), check(record(config))
    assert (ours.verdict, ours.passed) == (plain.verdict, plain.verdict == "ok")
    assert ("ub-library-scratch" in {f.rule for f in ours.findings}) == (config.cv_fifo_size > 76)
    assert rules(ours) <= {"ub-library-scratch"}
    assert all(finding.instructions for finding in ours.findings if finding.severity == "error")


def test_the_layer_keeps_what_it_uses_clear():
    config = Layer(cv_fifo_size=16, causal_mask=True)
    assert rules(check(config)) == {"ub-library-scratch"}
    assert check(config, A5).verdict == check(config.replace({"causal_mask": False})).verdict == "ok"
