"""Arithmetic as the hardware does it."""
