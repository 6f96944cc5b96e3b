"""Searches over configurations, and fits to measurements."""
