"""Finds each kind of waste in a program, and rewrites the program without it so that it can be timed."""
