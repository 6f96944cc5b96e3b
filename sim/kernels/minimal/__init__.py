"""The smallest useful kernel, to start one from."""
