"""Kernels: each is a configuration, a program and its rules."""
