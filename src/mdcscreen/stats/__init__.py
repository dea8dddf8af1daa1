"""Statistical models, tests and estimates, independent of any screening method."""
