"""Score tests of a column against a fitted null model."""
