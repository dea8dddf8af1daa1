"""Measurements, test data, peer implementations and tables that the benchmarks share."""
