"""Attention for one step of decoding, on a paged cache."""
