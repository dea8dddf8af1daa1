"""Block scorers, which combine a method, a null model and a score test, and their output."""
