"""The benchmarks. `cases/` lists them, `python -m benchmarks` prints them, and asv tracks them."""
