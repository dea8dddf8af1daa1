"""Execution of scorers over columns or groups of columns, on threads or on Dask."""
