"""Regression fitters, and the covariance model of their residuals."""
