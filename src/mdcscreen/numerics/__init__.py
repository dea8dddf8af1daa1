"""Numerical primitives that are independent of screening: sorting, splines, column blocks."""
