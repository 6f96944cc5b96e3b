"""Runs a Python kernel's loops, and keeps what they issue."""
