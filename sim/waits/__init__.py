"""Which synchronisation a program needs, which it can spare, and which it lacks. It knows no kernel and no text."""
