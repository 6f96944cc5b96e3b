"""Edits the lines that synchronise, in the text of a kernel or a listing, and writes the diff."""
