"""check, simulate, verify and explain, and their results."""
