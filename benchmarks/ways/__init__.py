"""The ways to give a command. Each has `COMMANDS`, and `timing`, which yields a function from one to its usage."""
