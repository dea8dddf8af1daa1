"""Delimited text, such as CSV and TSV."""

from mdcscreen.io.formats.delimited.parser import parse_table, read_dataset, read_table

__all__ = ["parse_table", "read_dataset", "read_table"]
