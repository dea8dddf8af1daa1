"""The model of the response given the covariates, under the null hypothesis."""
