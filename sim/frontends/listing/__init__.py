"""A block as text that loses nothing, out and back in."""
