"""Attention for a whole layer: the public multi-head fork, and what-ifs beyond it."""
