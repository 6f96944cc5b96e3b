"""Bokeh charts. Each is built once; `show` then only swaps its data."""
