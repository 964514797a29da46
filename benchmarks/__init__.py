"""Error, coverage, time and memory of pymc_bridge on models with known answers. See `python -m benchmarks --help`."""
