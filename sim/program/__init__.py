"""The instruction set, the programs written in it, and what their flags allow."""
