"""Parameters, priors and data sets as a batched density."""
