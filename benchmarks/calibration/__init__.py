"""Type I error rates, false discovery rates and power, by simulation.

The labels of a cell determine its seed (see `create_rng`), so rewording one changes its results.
"""
