"""The linear model of each column given the design: x = covariates + response + normal error.

The null model regresses the response on the covariates. This model reverses the roles, as in
differential expression. It gives the moderated F test, fold changes and mean differences.
"""
