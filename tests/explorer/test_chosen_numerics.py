"""A replay of one block or item, and the view that follows the choice."""

import pytest

from sim import Attention, InputError, Layer, Matmul, verify
from sim.answers import verdict
from tests.explorer.page import Page

THREE_ITEMS = Layer(heads=3, s1=512, head_size=64, groups=1)


def rows_of(*args, **part):
    replayed = verify(*args, **part)
    assert replayed.passed
    return replayed.experiment.rows.tolist()


def test_a_part_is_judged_by_its_own_rows():
    assert rows_of(Attention(s0=384), block=1) == [*range(128, 256)]
    by_item = [rows_of(THREE_ITEMS, block=0, item=item) for item in range(3)]
    assert sorted(row for rows in by_item for row in rows) == rows_of(THREE_ITEMS)


def test_an_item_that_the_check_did_not_record_is_replayed(monkeypatch):
    monkeypatch.setattr(verdict, "_MOST_ITEMS", 3)
    config = THREE_ITEMS.replace({"heads": 9})
    assert verify(config).proof.excerpt
    assert rows_of(config, block=0, item=5) == [*range(5 * 128, 6 * 128)]


def test_a_part_that_has_no_output_is_refused():
    with pytest.raises(InputError, match="no item 3"):
        verify(THREE_ITEMS, item=3)
    with pytest.raises(InputError, match="block 0 stores none of o"):
        verify(Matmul(m=128, n=256, k=512, split_k=2), block=0)


def test_numerics_follows_the_chosen_item():
    page = Page(THREE_ITEMS, "numerics")
    assert "The run agrees with fp64" in page.text
    assert "The chosen" not in page.text
    page.store.load(block=0, item=1)
    assert "The chosen item 1 of block 0 agrees with fp64" in page.text
    assert "coversitem 1 of block 0, 33.3% of the output" in page.text
    page.click("Draw the run instead")
    assert "coversthe only block, 100%" in page.text
