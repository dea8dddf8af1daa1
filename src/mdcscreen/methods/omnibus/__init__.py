"""The omnibus test: several tests of a column, combined by the Cauchy method (Liu and Xie 2020).

One test is the linear score test. Each other one, a component, pairs an aspect of the response
(targets T, n-by-k) with orthonormal polynomials of the column (F, n-by-d), and has the statistic
Q = ‖F'T‖². The score is -log10 of the combined p-value.

`components` chooses the components, `sums` computes F and Q, `normal_theory` gives every column
approximate p-values, and `scorer` tests the candidates with the null model's score test.
"""
