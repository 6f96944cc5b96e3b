"""The program against recordings of the real kernel source."""

import hashlib
import re

import pytest

from explorer.cli import main
from sim import Attention, load_chip
from sim.frontends import record

# SHA-256 of listings recorded from pto-isa at defdb75f.
DIGESTS = {
    "": "0f6224e47e68c7d6df67e1bd9aeb65b9d011710ebbf89f2bacae9330f04910d1",
    "--s0 1024 --qk-preload 2 --cv-fifo-size 3 --cons-sync-period 1 --causal-mask --block 6": (
        "86ac3046a7964bbb3c627e8320e42df67bb38424e458adb569a1692e593977f5"
    ),
    "--head-size 64 --s1 2048 --cube-s0 64 --tile-s1 512 --qk-preload 2 --block 1": (
        "c3701b6f33ded7eac4cfc5fcdd8a441296b784b2f6b94f4737679c720e54005f"
    ),
    "--s0 3200 --s1 384 --tile-s1 128 --qk-preload 1 --block 24": (
        "15971b16a1720a0b1116e2a64f3cf513ab2544ab56376260089e97417cbf8b6d"
    ),
}
A5_NAMES = {
    "cross_set": "xset",
    "cross_wait": "xwait",
    "matmul": "mmad",
    "matmul_acc": "mmad",
    "to_f16": "cvt",
    "triangle": "tri",
}


@pytest.mark.parametrize("flags", DIGESTS)
def test_listing_has_the_digest_of_its_recording(flags, capsys):
    assert main(["program", *flags.split()]) == 0
    assert hashlib.sha256(capsys.readouterr().out.encode()).hexdigest() == DIGESTS[flags]


def test_every_recording_is_printed_exactly(shared, capsys):
    recordings = sorted([*shared.glob("data/streams/*.txt"), *shared.glob("data/revision/streams/*.txt")])
    assert len(recordings) > 7
    for path in recordings:
        recorded = path.read_text().splitlines()
        assert main(["program", *recorded[0].split()[1:]]) == 0
        assert capsys.readouterr().out.splitlines() == recorded, path.name


def recorded_a5(line, l1_p_address):
    pipe, op, *rest = line.split()
    op = A5_NAMES.get(op, op)
    if op == "barrier":
        return (op,)
    if op in ("set", "wait", "xset", "xwait"):
        return pipe, op, *rest
    places = [place.lower() for place in re.findall(r"\w+@\d+", line)]
    if corner := re.search(r"L1@(\d+)\[(\d+)x(\d+) f16\] from row (\d+), column (\d+)", line):
        address, rows, cols, top, left = map(int, corner.groups())
        is_k = "L0B" in line and address < l1_p_address  # K is held transposed
        places[1] = f"l1@{address + (2 * top * cols if is_k else 2 * (left * rows + 16 * top))}"
    return pipe, op, *places


def built_a5(instruction):
    if instruction.op == "barrier":
        return (instruction.op,)
    if instruction.dst is None:
        event = ["->".join(instruction.event)] if instruction.op in ("set", "wait") else []
        return instruction.pipe, instruction.op, *event, str(instruction.flag)
    return instruction.pipe, instruction.op, *(f"{o.space}@{o.address}".lower() for o in instruction.operands)


def test_a5_has_the_order_and_addresses_of_its_recordings(shared):
    recordings = sorted([*shared.glob("data/streams_a5/*.txt"), *shared.glob("data/revision/streams_a5/*.txt")])
    assert len(recordings) > 3
    for path in recordings:
        header, *cores = re.split(r"^## .*\n", path.read_text(), flags=re.M)
        constants = dict(re.findall(r"(\w+)=(\d+)", header) + re.findall(r"--(revision) (\S+)", header))
        program, block = (
            record(Attention().replace(constants), load_chip("3510")),
            int(re.search(r"block (\d+)", header)[1]),
        )
        assert len(cores) == 2
        for core, text in enumerate(cores):
            recorded = [recorded_a5(line, program.region("P").address) for line in text.strip().splitlines()]
            assert [*map(built_a5, program.stream(block, core))] == recorded, path.name
