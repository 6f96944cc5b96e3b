"""The table of operations, the program, its builder, and which blocks stand for the rest."""
