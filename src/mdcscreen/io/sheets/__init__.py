"""Sample sheets: tables of per-sample variables that are joined to a dataset by ID."""
