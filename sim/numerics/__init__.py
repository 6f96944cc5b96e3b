"""The hardware's arithmetic: rounding, Fixpipe and Fma."""
