"""Time: instruction costs, the event loop and the trace."""
