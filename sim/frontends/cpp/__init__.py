"""Reads a C++ kernel: its own compiler builds it against headers that only record, and each core is run."""
