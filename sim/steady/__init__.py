"""Times a large launch from a sample of its steady state."""
