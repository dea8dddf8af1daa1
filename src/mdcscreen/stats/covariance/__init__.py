"""Random effects for dependent rows: variance components, and the precision matrices they imply."""
