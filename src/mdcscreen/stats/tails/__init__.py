"""Approximations of tail probabilities, as pure functions of arrays."""
