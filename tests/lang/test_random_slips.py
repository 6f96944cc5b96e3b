"""A slip in one block, item or tile of a launch that `check` only samples."""

import random

import numpy as np
import pytest

from sim import check, record, verify
from sim.program.instructions import ELEMENT_BYTES
from tests.attention.shapes import rules

EXP, LOAD = "c.exp(self.tiles[slot], self.tiles[slot])", "self.x[top : top + cfg.tile_rows]"
KEY_HEAD, KEYS = "head * cfg.kv_heads // cfg.stacks", "key_top + first, keys)"
APPEND = "lists[group].append(item)"
LAPS = "range(min(cfg.s0 // SIDE, self.groups) if self.persistent else cfg.s0 // SIDE)"


def of_the_list(blocks):
    return [
        (blocks, f"[b for b in {blocks} if b != <b>]"),
        (blocks, f"[*{blocks}, <b>]"),
        (blocks, f"[b - (b == <b>) for b in {blocks}]"),
        (blocks, f"sorted({blocks}, key=lambda b: b % <b>)"),  # harmless
    ]


# <b> is a block or a head, and <t> a tile or an item. <odd> is 1 in that block, and makes no new variant.
SLIPS = {
    "minimal": (
        {"rows": 2**14, "cols": 32},
        [
            *of_the_list("range(cfg.rows // cfg.block_rows)"),
            (EXP, f"(c.block, t) == (<b>, <t>) or {EXP}"),
            (LOAD, "self.x.part(16, 32, top - 16 * <odd>)"),
            ("self.exp(c, t)", "self.exp(c, t - (c.block == <b> and t == <t>))"),
            ("c.half * (cfg", "(c.half or c.block == <b>) * (cfg"),
            ('c.sync("V", "MTE3")', 'c.block == <b> or c.sync("V", "MTE3")'),
        ],
    ),
    "attention": (
        {"s0": 2048, "s1": 1024, "head_size": 64},
        [
            *of_the_list("range(cfg.blocks)"),
            ("first_tile=t == 0", "first_tile=t == 0 and c.block != <b>"),
            ("self.q[c.block * m : (c.block + 1) * m]", "self.q.part(m, h, m * (c.block - <odd>))"),
            ("causal_mask else 0)", "causal_mask else 0) - (c.block == <b>)"),
            ("self.v[index * n : (index + 1) * n]", "self.v.part(n, h, (index - (c.block == <b> and t == <t>)) * n)"),
            ("c.rowmul(output, output, self.factors[t])", "c.rowmul(output, output, self.factors[t - <odd>])"),
            ("c.block * cfg.cube_s0 + c.half * rows", "c.block * cfg.cube_s0 + c.half * rows - (c.block == <b>)"),
        ],
    ),
    "layer": (
        {"heads": 16, "kv_heads": 8, "s0": 512, "s1": 512, "head_size": 64, "causal_mask": True, "groups": 2},
        [
            (APPEND, f"item[1:] == (<b>, 3) or {APPEND}"),
            (APPEND, "lists[group].append(item._replace(head=item.head - (item[1:] == (<b>, <t>))))"),
            (KEY_HEAD, "head // 2 ^ (head == <b>)"),
            (KEY_HEAD, "head // 2 ^ (head == <b> and block == <t>)"),
            (KEYS, "key_top + first, keys - 128 * (item.head == <b> and item.block == <t>))"),
            ("item.block * cfg.cube_s0 % s0,", "item.block * cfg.cube_s0 % s0 - (item.head == <b>),"),
            ("first_tile=t == 0", "first_tile=t == 0 and u != <b>"),
            ("if t == 0 and j == 0:", "if t == 0 and j == 0 and u != <b>:"),
        ],
    ),
    "lite": (
        {"s0": 4096, "s1": 512, "version": "v8"},
        [
            *of_the_list(LAPS),
            ("c.fill(self.running_max, MASKED)", "c.block == <b> or c.fill(self.running_max, MASKED)"),
            ("self.k[t * SIDE : (t + 1) * SIDE]", "self.k.part(SIDE, SIDE, (t - <odd> * (t == <t>)) * SIDE)"),
            ("(c, output, self.factors[t], product)", "(c, output, self.factors[t - (c.block == <b>)], product)"),
        ],
    ),
}  # fmt: skip


def by_brute_force(program):
    """What the blocks' stores to the output come to, element by element."""
    form = program.tensors["o"]
    writers = np.zeros(form.elements, int)
    for block in range(program.blocks):
        own = np.zeros(form.elements, bool)
        for each in (each.dst for core in range(3) for each in program.stream(block, core)):
            if each and each.space == "o":
                elements = np.add.outer(np.arange(each.rows) * each.pitch, np.arange(each.cols))
                own[each.address // ELEMENT_BYTES[form.dtype] + elements] = True
        writers += own
    faults = {"output-incomplete": writers == 0, "race-between-blocks": writers > 1}
    return {rule for rule, where in faults.items() if where.any()}


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize(("start", "number"), [(s, n) for s, (_, slips) in SLIPS.items() for n in range(len(slips))])
def test_check_agrees_with_a_replay_of_all_and_with_every_footprint(edited, start, number):
    (constants, slips), draw = SLIPS[start], random.Random(f"{start} {number}").randrange
    old, new = slips[number][0], slips[number][1].replace("<odd>", "((c.block + 96 - <b>) % 97 // 96)")
    config = edited(start, old, new.replace("<b>", str(draw(2, 15))).replace("<t>", str(draw(1, 4))))(**constants)
    quick, thorough = check(config), verify(config, all_blocks=True)
    assert quick.verdict == thorough.verdict == ("ok" if "sorted" in new else "wrong")
    assert rules(quick) & {"output-incomplete", "race-between-blocks"} == by_brute_force(record(config))
    assert "100%" not in quick.proof.replayed


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("first_tile=t == 0", "first_tile=t == 0 and u != 27", "replay-failed"),
        ("c.wait(self.half_free[turn])", "c.wait(self.half_free[turn]); u == 27 and c.set(self.p_ring.ready)", "race"),
        (KEY_HEAD, "head // 2 ^ (head == 9 and block == 1)", "replay-failed"),
    ],
)
def test_a_list_too_long_to_prove_whole_hides_no_slip(edited, monkeypatch, old, new, rule):
    monkeypatch.setattr("sim.answers.verdict._LONGEST_PROVED", 0)
    result = check(edited("layer", old, new)(**SLIPS["layer"][0]))
    assert result.proof.excerpt
    assert rule in rules(result)
