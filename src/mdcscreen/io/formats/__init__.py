"""One reader per file format, and the registry that selects among them."""
