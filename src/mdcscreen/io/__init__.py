"""File input: `read` selects a reader from `formats`, then joins sample sheets by ID."""

from mdcscreen.io.kinship import read_kinship
from mdcscreen.io.reading import read

__all__ = ["read", "read_kinship"]
