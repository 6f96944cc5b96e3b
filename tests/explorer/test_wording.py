"""Messages on the page name its controls."""

import ast
import json
from pathlib import Path

import pytest

import sim
from explorer.wording import PHRASES, for_the_page
from sim import InputError, Layer
from sim.formats.models import parse_model
from tests.layer.test_models import BARE


def test_every_phrase_is_still_in_a_message_of_the_core():
    sources = (path.read_text(encoding="utf-8") for path in Path(sim.__file__).parent.rglob("*.py"))
    trees = (ast.parse(source) for source in sources if "--" in source or "fa-explorer" in source)
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    assert [phrase for phrase in PHRASES if phrase not in texts] == []


@pytest.mark.parametrize(
    ("facts", "asked"),
    [(BARE, "give CAUSAL_MASK = on or CAUSAL_MASK = off"), ({"vocab_size": 9}, "give HEADS, KV_HEADS and HEAD_SIZE")],
)
def test_a_models_refusal_asks_for_constants(facts, asked):
    with pytest.raises(InputError) as refusal:
        parse_model(json.dumps(facts).encode(), Layer(), "config.json")
    assert for_the_page(str(refusal.value)).endswith(asked)


def test_values_are_kept_and_so_are_the_flags_of_other_tools():
    assert for_the_page("choose one kind: --kv-heads 4 --head-size 256, or --kv-heads 2 --head-size 512") == (
        "choose one kind: KV_HEADS = 4 HEAD_SIZE = 256, or KV_HEADS = 2 HEAD_SIZE = 512"
    )
    for message in ("the run.sh command names no sizes: add --cases", "other parameters than pto-isa's, give --call."):
        assert for_the_page(message) == message
