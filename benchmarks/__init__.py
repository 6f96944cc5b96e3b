"""Measurements of the simulator itself. Run each as `python -m benchmarks.NAME`."""
