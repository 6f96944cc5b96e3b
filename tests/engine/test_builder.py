import numpy as np

from sim import Attention, load_chip
from sim.kernels.attention import program as attention
from sim.program.builder import Builder
from sim.program.instructions import set_event


def write(event, times):
    return [set_event("V", "MTE2", event)] * times


def test_each_distinct_row_is_written_once():
    builder = Builder(1)
    ids = builder.templates_for("stage", False, write, event=[True, False, True], times=[[2], [5]])
    assert len(builder.templates) == 4
    written = [[list(builder.templates[number].instructions) for number in row] for row in ids]
    assert written == [[write(event, times) for event in (1, 0, 1)] for times in (2, 5)]
    assert builder.templates_for("stage", False, write, event=0, times=5).tolist() == [ids[1, 1]]


def test_no_rows_need_no_template():
    builder = Builder(1)
    assert builder.templates_for("stage", False, write, event=np.zeros(0, int), times=1).tolist() == []
    assert builder.templates == []


def test_a_causal_block_is_the_same_alone_as_among_others():
    config, chip = Attention(s0=32768, s1=32768, causal_mask=True), load_chip("910B2")
    whole = attention.build(config, chip)
    for block in (0, 9, 129):  # the last is built in a later chunk
        alone = attention.build(config, chip, only=[block])
        for core in range(3):
            assert list(whole.stream(block, core)) == list(alone.stream(block, core))
