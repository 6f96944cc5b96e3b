import base64
import json

from explorer.links import Setup
from explorer.state import Store
from explorer.views.lengths import Lengths
from explorer.views.models import ModelUpload
from sim import Layer, load_chip
from tests.layer.test_models import BARE, PLAIN


def pick(picker, text):
    """The refusal, if any."""
    picker.picked = {"size": len(text), "contents": [["f", base64.b64encode(text.encode()).decode()]]}
    return picker.refusal["cause"]


def test_lengths_under_an_unknown_title_are_refused():
    view = Lengths(Store(Setup(Layer(s0=256), load_chip("910B2"))), lambda _: None)
    assert "column 'input_len'" in pick(view.picker, "batch,input_len\n1,512\n")
    assert view.tuned.value is None


def test_the_flags_that_a_model_needs_can_be_typed_and_do_not_outlast_it():
    store = Store(Setup(Layer(), load_chip("910B2")))
    view = ModelUpload(store)
    assert "--no-causal-mask" in pick(view.picker, json.dumps(BARE))
    assert (store.setup.config, view._asking.visible) == (Layer(), True)

    view.flags.enter("causal")
    assert "expected flags" in view.flags.error
    view.flags.enter("--no-causal-mask --kv-heads=4")
    assert (store.setup.config, view.picker.refusal["cause"]) == (Layer(heads=12, kv_heads=4, head_size=64), "")

    assert pick(view.picker, json.dumps(PLAIN)) == ""
    assert (store.setup.config.kv_heads, store.setup.config.causal_mask, view._asking.visible) == (8, True, False)
