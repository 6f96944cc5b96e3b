"""Chips as data: the model, the presets, and the files that describe others."""

from sim.chips.catalog import featured, preset, presets
from sim.chips.chip import Chip
from sim.chips.chip_file import dump_chip
from sim.chips.loading import load_chip, parse_chip

__all__ = ["Chip", "dump_chip", "featured", "load_chip", "parse_chip", "preset", "presets"]
