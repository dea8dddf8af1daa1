"""Effect estimates, fitted curves and shape descriptions of single columns."""
