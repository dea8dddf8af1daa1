"""Kernel matrices: the similarity of two rows in a column, computed on its runs of ties."""
