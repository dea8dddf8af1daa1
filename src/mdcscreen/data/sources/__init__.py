"""Sources: one interface for reading ranges of columns from memory, from disk or from Dask."""
