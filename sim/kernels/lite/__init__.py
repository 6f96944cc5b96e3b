"""The vendor's teaching kernel for A5, as a starting point."""
