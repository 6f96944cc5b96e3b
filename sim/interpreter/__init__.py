"""Runs a program's instructions on real bytes."""
