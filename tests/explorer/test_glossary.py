import re

import pytest
from markupsafe import Markup

from explorer.markup.elements import legend, note, table, tag
from explorer.markup.glossary import TERMS, glossed, meanings
from sim.program.instructions import LANE_NAMES, ON_CHIP


def explained(markup):
    return re.findall(r'<abbr title="[^"]+">(.*?)</abbr>', markup)


@pytest.mark.parametrize("name", [*LANE_NAMES, *ON_CHIP])
def test_every_pipe_and_memory_is_explained_in_full(name):
    assert ".".join(explained(glossed(name))) in (name, name.removeprefix("cube."))


def test_prose_tables_and_legends_explain_once_and_code_stays_as_it_is():
    assert explained(note("From L1 to L0A.", tag("b", "", "UB"))) == ["L1", "L0A", "UB"]
    assert explained(table(["TFLOPS"], [["fp16"]])) == ["TFLOPS", "fp16"]
    assert explained(note(tag("code", "", "load UB"))) == []
    assert "the consumer to free a slot" in legend({"FIFO credit": "red"})


def test_a_users_text_stays_text_and_their_names_stay_whole():
    text = "<b>L1</b> & dir/UB, L1.py, MY_UB, L10"
    assert explained(glossed(text)) == ["L1"]
    assert Markup(glossed(text)).striptags() == text


def test_a_constants_name_is_explained_part_by_part():
    assert meanings("CV_FIFO_SIZE").splitlines() == [f"{term}: {TERMS[term]}" for term in ("CV", "FIFO")]
