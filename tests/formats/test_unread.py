"""Lengths under a title that we do not know must not give way to the defaults."""

import pytest

from sim import Attention, InputError, Layer, Matmul
from sim.formats.cases import parse_cases


@pytest.mark.parametrize("title", ["input_len", "序列长度", "L"])
@pytest.mark.parametrize(
    ("base", "text"),
    [
        (Layer(), "batch,{}\n1,512\n"),
        (Layer(s0=256, s1=512), "batch;{}\n1;1 024\n"),
        (Layer(), "batch,{}\n1,\n1,4K\n"),
        (Layer(), "{}\n512\n1024\n"),
        (Layer(), "Our traffic\n\nmodel,{}\nsmall,512\n"),
        (Layer(), "name,{}\nshort,512\n"),
        (Layer(), '{{"batch": 2, "{}": 512}}'),
        (Layer(), '{{"batch": 2, "{}": [512, 1024]}}'),
        (Attention(), "head_dim,{}\n64,512\n"),
        (Attention(), "kernel,batch,{}\nlayer,2,512\n"),
        (Matmul(), "process_m,{}\n64,512\n"),
    ],
)
def test_an_ignored_column_of_numbers_is_refused_by_name(base, text, title):
    with pytest.raises(InputError, match=f"no column or flag gives (s0 or s1|m or n or k), .* column '{title}'"):
        parse_cases(text.format(title), base, "f")


@pytest.mark.parametrize(("text", "chosen"), [("q_len,context_len\n1,4096", ()), ("batch,context_len\n1,4096", ["s0"])])
def test_one_length_does_not_excuse_the_other(text, chosen):
    with pytest.raises(InputError, match=r"gives s1, .* column 'context_len'"):
        parse_cases(text, Layer(), "f", chosen=chosen)


@pytest.mark.parametrize(
    ("text", "lengths", "notes"),
    [
        ("seq_len,output_len\n512,100", (512, 512), ()),
        ("name,chip,batch,why\n7,2201,2,a guess", (128, 1024), ()),
        ("s1,count\n512,100", (128, 512), ("Ignored column 'count', and assumed S0 = 128.",)),
    ],
)
def test_other_columns_do_no_harm(text, lengths, notes):
    (case,) = parse_cases(text, Layer(), "f")
    assert ((case.config.s0, case.config.s1), case.notes) == (lengths, notes)


@pytest.mark.parametrize(
    "name", ["check", "run", "verify", "tune", "explain", "program", "sweep --vary qk_preload=2,4"]
)
def test_every_command_refuses(refusal, tmp_path, name):
    (tmp_path / "lengths.csv").write_text("batch,序列长度\n1,512\n", "utf-8")
    assert "column '序列长度'" in refusal(f"{name} --kernel layer --cases lengths.csv")


def test_flags_may_give_the_lengths(command, tmp_path):
    (tmp_path / "batches.csv").write_text("batch,input_len\n2,512\n")
    (record,) = command("check --json --kernel layer --cases batches.csv --s0 128 --set s1=512").records
    assert [record["config"][name] for name in ("batch", "s0", "s1")] == [2, 128, 512]


def test_a_users_kernel_has_lengths_of_its_own(command, refusal, tmp_path):
    command("new mine.py")
    (tmp_path / "sizes.csv").write_text("name,height\na,512\n")
    assert "rows or cols, and mine.py does not read" in refusal("check --kernel mine.py --cases sizes.csv")
