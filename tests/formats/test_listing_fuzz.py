"""However a listing is damaged, it gives a verdict or a message that says where and why."""

import functools
import json
import random
import re

import pytest

from explorer.report import report_html
from sim import InputError, Matmul, simulate, verify
from sim.answers.advice import cost_of_edits
from sim.formats.chrome_trace import chrome_trace
from sim.formats.listings import parse_listing
from sim.numerics.quant import MODES
from sim.program.validity import OPERATIONS
from tests.attention.shapes import A2, A5, small
from tests.checker.programs import Editor

pytestmark = pytest.mark.usefixtures("without_pipe_hazards")

TILES = {"m": 32, "n": 32, "k": 32, "tile_m": 16, "tile_n": 32, "tile_k": 16, "cores": 1}
SOURCES = [
    (small(2, s0=32, causal_mask=True, qk_preload=2), A2, 1),
    (small(2, cube_s0=32, fifo_mode=1, qk_preload=2, fused_update=True), A5, 0),
    (Matmul(**TILES, out_dtype="int8", quant_per_column=True), A2, 0),
    (Matmul(**TILES, out_dtype="fp8"), A5, 0),
    (Matmul(**TILES, out_dtype="uint8", epilogue="gelu", split_k=2), A2, 1),
]
NUMBERS = [0, 1, 2, 3, 15, 16, 17, 48, 4096, 65536, 2**18, 2**24, 2**31, 2**42, -4, 10**30]
KINDS = [
    ["f32", "f16", "bf16", "i8", "u8", "f8"],
    ["ND", "DN", "NZ", "ZN"],
    ["L1", "L0A", "L0B", "L0C", "UB", "o", "q", "x", "scales", "p_ring"],
    ["MTE1", "MTE2", "MTE3", "M", "V", "FIX", "S", "ALL"],
    ["true", "false", "null"],
    ["QK", "P", "setup", "<b>"],
    ["set", "wait", "xset", "xwait", "barrier"],
    list(OPERATIONS),
    [*MODES, "relu", "1e38", "1e300", "0", "-1", "nan", "init", "final"],
]
WHOLE_FILE = "has no section|no reference|past the limit"  # faults that belong to no one line


@functools.cache
def source_lines(number):
    return Editor(*SOURCES[number]).text.splitlines()


def damage(lines, random):
    work = [n for n, line in enumerate(lines) if "@" in line]
    header = [n for n, line in enumerate(lines) if line.startswith("#:")]
    at = random.choice(random.choice([work, work, header, None]) or range(len(lines)))
    line, how = lines[at], random.randrange(12)
    if how < 3 and (numbers := re.findall(r"(?<![A-Lf_])\d+", line)):
        old = random.choice(numbers)  # changed throughout the line, shapes still agree
        lines[at] = re.sub(rf"(?<![A-Lf\d]){old}(?!\d)", str(random.choice(NUMBERS)), line, count=random.randrange(2))
    elif how < 6:
        present = [(word, kind) for kind in KINDS for word in kind if word in re.findall(r"[A-Z]{2}|\w+", line)]
        word, kind = random.choice(present or [("[", ["", "[["])])
        lines[at] = line.replace(word, random.choice(kind), random.choice([1, 9]))
    elif how == 6:
        lines[at] = line.replace(" in=", f" {random.choice(KINDS[-1])} in=")
    elif how == 7:
        lines[at] = line.replace(random.choice(line.split() or [""]), "", 1)
    elif how == 8:
        del lines[at : at + random.choice([1, 1, 1, 5, 40])]
    elif how == 9:
        lines.insert(random.choice([at, random.randrange(len(lines))]), line)
    elif how == 10:
        dropped = random.choice(["@", "^[a-z]", "^x", "^(set|wait)", "^#: (buf|ring|ass)", "^#: (kern|flag|ring|stag)"])
        lines[:] = [each for each in lines if not re.search(dropped, each)]
    else:
        tag = random.choice(["", " in=setup:0:0", " in=P:9999999:7", " in=P:262144:7"])
        lines[at:] = [re.sub(r" in=\S+", tag, each) for each in lines[at:]]


def outcome(seed, with_report=False):
    generator = random.Random(seed)
    lines = list(source_lines(seed % len(SOURCES)))
    for _ in range(generator.choice([1, 1, 2])):
        damage(lines, generator)
    try:
        listing = parse_listing("\n".join(lines), "a.txt")
        result = simulate(listing, listing.chip)
        json.dumps([result.to_dict(), result.summary(), cost_of_edits(result)], allow_nan=False)
        if result.trace:
            chrome_trace(result)
        if with_report:
            assert "<b>:" not in report_html(result)
        verification = verify(listing, listing.chip)
        json.dumps([verification.to_dict(), verification.summary()], allow_nan=False)
    except InputError as error:
        if not re.search(rf"^a\.txt, line \d+: \S|{WHOLE_FILE}", str(error)):
            raise
        return "refused"
    assert verification.verdict == result.verdict
    return result.verdict


@pytest.mark.thorough
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_damaged_listing_gives_a_verdict_or_a_clear_error():
    assert {outcome(seed, seed % 100 == 1) for seed in range(200)} >= {"refused", "ok", "wrong", "deadlock"}


def edited(source, old, new):
    text = "\n".join(source_lines(source))
    changed = re.sub(old, new, text)
    assert changed != text
    return parse_listing(changed, "a.txt")


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (2, "VQF322B8_PRE", "VQF322F16_PRE", "writes float16, not int8"),
        (2, "VQF322B8_PRE", "VREQ8", "reads int32"),
        (3, r"FP8_PRE \S+", "FP8_PRE 1e-44", "a normal number"),
        (0, "16x16", "16000x16000", "4,194,304 elements"),
        (0, "in=P:0", "in=P:9999999", "numbered up to"),
        (0, r"(rowmax \S+ \S+)", r"\1 L1@0:8x16:f32:ND16", "scratch tile of rowmax lies in UB"),
    ],
)
def test_an_instruction_that_no_core_has_gets_its_line_and_cause(source, old, new, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line \d+: .*{cause}"):
        edited(source, old, new)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"attention"', '"mine"', "names no kernel of ours"),
        ('"s1": 32', '"s1": 64', "no tensor k of"),
        ('"cube_s0": 16', '"cube_s0": 24', "do not compile"),
        (r"exp (\S+ \S+)", r"fused \1 fn=mine:10:1", "function mine computes"),
    ],
)
def test_a_header_that_is_not_our_kernels_leaves_the_numbers_unchecked(old, new, reason):
    result = simulate(listing := edited(0, old, new))
    assert (result.verdict, cost_of_edits(result)) == ("ok", "")
    assert reason in result.proof.not_checked[0]
    with pytest.raises(InputError, match=reason):
        verify(listing)


def test_a_listing_with_no_instructions_has_a_report():
    assert "No pipe does any work" in report_html(simulate(edited(0, "(?m)^[a-z].*", "")))


def test_a_mode_that_the_chip_lacks_is_rejected():
    listing = parse_listing("\n".join(source_lines(3)))
    assert {(f.rule, f.verdict) for f in verify(listing, A2).findings} == {("quant-mode", "rejected")}


@pytest.mark.parametrize(
    ("source", "old", "new", "rule"),
    [
        (1, r"(rowfma \S+ \S+):f32", r"\1:f16", "type"),
        (0, "MTE2 V 0", "MTE2 V 999999", "event-id"),
        (0, "exp UB@512:", "exp UB@513:", "alignment"),
        (1, r"\[vec0\]", "[vec0]\nbarrier V", "vector-barrier"),
    ],
)
def test_a_line_that_breaks_a_limit_is_rejected_with_its_number(source, old, new, rule):
    result = simulate(listing := edited(source, old, new))
    assert (result.verdict, result.time_us, {finding.rule for finding in result.findings}) == ("rejected", None, {rule})
    for (line,) in (finding.instructions for finding in result.findings):
        written = listing.sources["a.txt"].splitlines()[int(line.site.removeprefix("a.txt:")) - 1]
        assert written.split()[0] == line.text.split()[0]


def test_a_store_into_an_input_leaves_the_input_alone():
    spoiled = verify(edited(2, "store o@", "store x@"))
    sound = verify(parse_listing("\n".join(source_lines(2))))
    assert spoiled.verdict == "wrong"
    assert spoiled.experiment.inputs["x"].rows().tobytes() == sound.experiment.inputs["x"].rows().tobytes()
