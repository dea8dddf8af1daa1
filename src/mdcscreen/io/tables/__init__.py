"""Format-independent interpretation of table cells as numbers, labels and sample IDs."""
