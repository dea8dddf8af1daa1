"""Benchmarks of time, calibration and accuracy. Run each with `python -m` from the repository root.

Throughout, n is the number of rows, p the number of columns, X the n-by-p matrix, x one of its
columns, y the response and z the covariates.
"""
