"""Proves what ordering can of any program, for every schedule. It knows no kernel."""
