"""The test that two variables a and b interact.

The null hypothesis is that they act additively, on the scale of the response's model:

    g(E y) = f(a) + h(b) + the null model's terms,

with any functions f and h, and g the identity, the log odds or the log hazard. Each variable has a
few `features`, such as a line and a parabola in its ranks. Two tests use their products: one of the
two lines' product alone, and a joint one of all products. The p-value is the smaller of theirs,
after a weighted Bonferroni correction.

`first_stage` approximates both tests for all pairs, by one matrix product. `second_stage` fits the
main effects of each candidate pair. The larger of the two stages' p-values counts, so the first
stage's is a lower bound by which pairs can be excluded.
"""
