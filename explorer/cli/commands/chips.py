"""chips: the presets."""

import argparse

from explorer.cli.options import Commands, add_command, add_json
from explorer.cli.output import print_json, print_table
from sim.chips import load_chip, presets
from sim.chips.chip import ESTIMATE, INHERITED
from sim.program.instructions import ON_CHIP


def register(commands: Commands) -> None:
    parser = add_command(commands, "chips", _chips, "list the chip presets")
    parser.add_argument("--chip", help="show every figure of this preset or file, with its source")
    add_json(parser)


def _chips(args: argparse.Namespace) -> int:
    chips = presets() if args.chip is None else [load_chip(args.chip)]
    if args.json:
        for chip in chips:
            marks = {"estimated": chip.marked(ESTIMATE), "inherited": chip.marked(INHERITED)}
            print_json({"name": chip.name, **chip.values(), **marks})
    elif args.chip is None:
        print_table(
            ["name", "arch", "split", "cube cores", "MHz", *(f"{space} KiB" for space in ON_CHIP)],
            (
                [c.name, c.arch, "yes" if c.split else "no", c.cube_cores, f"{c.mhz:g}"]
                + [c.capacity(space) // 1024 for space in ON_CHIP]
                for c in chips
            ),
        )
    else:
        (chip,) = chips
        rows = ([name, getattr(chip, name), spec.unit, chip.sources.get(name)] for name, spec in chip.figures().items())
        print_table([chip.name, "value", "unit", "source"], rows)
    return 0
