"""The result types and their tables. Model fitting is delegated to `stats.effects`."""
