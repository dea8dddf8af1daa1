"""`Dataset`, column sources, per-sample variables, and the validation of user data."""
