"""Selection among the interactions of all pairs of columns, or of each column with one variable.

1. `null_model` fits what every pair is tested against.
2. `prefilter` applies the test's first stage to all pairs, and retains those that may be selected.
3. `candidates` applies the second stage to those.
4. `screening` applies the cut-off, and estimates the selected pairs' effects.

Memory is proportional to the number of candidates, not to the number of pairs.
"""
