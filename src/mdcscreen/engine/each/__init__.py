"""Selection among all pairs of a response and a column, for `screen_each`.

1. `responses` fits the null model that `screen` would fit to each response.
2. `prefilter` makes one pass over X and retains the pairs that may pass the cut-off. It compares
   an upper bound on each pair's ranking statistic (`ranking`, `bounds`) with a threshold.
3. `scoring` gives each response's candidate columns to the single pass that `screen` runs. All
   reported scores and p-values come from this step.
4. `selection` applies the cut-off.

Memory is proportional to the number of candidates, not to the number of pairs.
"""
