"""Measurements against peers. `python -m benchmarks` measures every target."""
