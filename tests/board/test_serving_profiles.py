"""The vendor's operators for serving, in a profile. The rows are written here, after the operators' prototypes."""

from pathlib import Path

import pytest

from sim import Attention, Decode, InputError, Layer
from sim.formats.measurements import parse_measurements

HEADER = "Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes\n"
PLACES = {"mask": 4, "rows": 5, "keys": 6, "table": 14, "prefix": 21, "rotary": 24}


def fused(q, k, v=None, kind="FusedInferAttentionScore", places=PLACES, types="DT_BF16;DT_BF16;DT_BF16", **others):
    shapes = [q, k, v or k, *[""] * 28]
    for name, shape in others.items():
        shapes[places[name]] = shape
    return f'aclnn{kind}V3,{kind},MIX_AIC,105.5,"""{";".join(shapes)}""",{types},"""{q};"""\n'


def incremental(q, k, **others):
    return fused(q, k, kind="IncreFlashAttention", places={"keys": 5, "table": 13}, **others)


def read(rows, **flags):
    base = (Decode if "lengths" in flags else Layer if flags else Attention)().replace(flags)
    return parse_measurements(HEADER + rows, base, "f", flagged=flags)


PAGED = fused("16,32,128", "900,64,1024", mask="2048,2048", rows="16", keys="16", table="16,40")
PREFILL = fused("1000,32,128", "1000,8,128", mask="2048,2048", rows="1", keys="1")
STEP = Decode(batch=16, heads=32, kv_heads=8, s1=2048, dtype="bf16")
PROMPT = Layer(heads=32, kv_heads=8, s0=1000, s1=1000, dtype="bf16", causal_mask=True, mask_align="bottom-right")
LATENT = STEP.replace({"heads": 128, "kv_heads": 1, "head_size": 576, "v_head_size": 512, "latent": True})


@pytest.mark.parametrize(
    ("row", "flags", "expected"),
    [
        (fused("16,32,1,128", "16,8,2048,128"), {}, STEP),
        (fused("16,1,32,128", "16,2048,8,128"), {}, STEP),
        (fused("16,2,32,128", "16,2048,8,128", mask="2048,2048"), {}, STEP.replace({"s0": 2})),
        (incremental("16,1,4096", "16,2048,1024"), {"heads": 32}, STEP),
        (incremental("16,1,4096", "16,4096,1024", keys="16"), {"head_size": 128, "s1": 2048}, STEP),
        (incremental("16,1,4096", "900,8,128,128", keys="16", table="16,16"), {"s1": 2048}, STEP),
        (PAGED, {"s1": 2048}, STEP.replace({"page_size": 64})),
        (PAGED, {"lengths": range(1, 17)}, STEP.replace({"page_size": 64, "s1": 16, "lengths": range(1, 17)})),
        (fused("16,128,1,512", "900,1,128,512", keys="16", table="16,16", rotary="16,128,1,64"), {"s1": 2048}, LATENT),
        (fused("16,1,128,576", "16,2048,1,576", "16,2048,1,512"), {}, LATENT),
        (PREFILL, {}, PROMPT),
        (
            fused("1000,32,128", "1000,8,128", mask="2048,2048", rows="2", keys="2"),
            {"lengths": "300,700"},
            PROMPT.replace({"batch": 2, "s0": 700, "s1": 700, "lengths": "300,700"}),
        ),
    ],
)
def test_heads_types_and_kernel_come_from_the_shapes(row, flags, expected):
    (found,) = read(row, **flags).rows
    assert found.config == expected
    assert found.other_kernel == row.split(",")[1]


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        (PAGED, {}, r"16 × 32 heads on 8, .* \(at most 2560\): give --s1 or --lengths"),
        (PAGED, {"s1": 4096}, "room for 2560 keys"),
        (PAGED, {"lengths": "5,6"}, "a batch of 16, where 2 lengths"),
        (fused("16,32,1,128", "16,8,4096,128", keys="16"), {}, "give --s1 or --lengths"),
        (incremental("16,1,4096", "16,2048,1024"), {}, "give --heads"),
        (fused("1000,32,128", "1000,8,128", rows="2", keys="2"), {}, "give --lengths"),
        (fused("16,32,1,128", "16,8,2048,128", types="DT_BF16;INT8;INT8"), {}, "bf16 and int8"),
        (fused("16,32,1,128", "16,8,2048,128", prefix="1,8,512,128"), {}, "shared prefix"),
        (fused("16,32,1,128", "15,8,2048,128"), {}, "make no attention"),
    ],
)
def test_only_what_the_file_lacks_is_asked_for(row, flags, message):
    with pytest.raises(InputError, match=message):
        read(row, **flags)


def test_one_profile_has_prefill_and_decoding(command):
    Path("f.csv").write_text(HEADER + PREFILL.replace("1000", "100") + PAGED)
    records = command("compare f.csv --s1 100 --json").records
    assert [(each["kernel"], each["config"]["s0"], each["verdict"]) for each in records] == [
        ("layer", 100, "ok"),
        ("decode", 1, "ok"),
    ]
    (only,) = command("compare f.csv --s1 100 --kernel decode --json").records
    assert "1 row that layer serves" in " ".join(only["notes"])


def test_a_table_says_how_l2_started(command):
    rows = (f"FusedInferAttentionScore,8,32,8,1,2048,{l2},100\n" for l2 in ("flushed", "repeated launch"))
    Path("f.csv").write_text("kernel,batch,heads,kv_heads,s0,s1,l2,time_us\n" + "".join(rows))
    cold, warm = command("compare f.csv --json").records
    assert (cold["kernel"], cold["other_kernel"]) == ("decode", "FusedInferAttentionScore")
    assert warm["predicted_us"] < 0.9 * cold["predicted_us"]
