"""What `screen_each` and `screen_interactions` share: selection among too many pairs to store.

A prefilter (`block_filter`) retains the pairs whose ranking statistic reaches a threshold. Those
candidates are then tested exactly, and `cutoffs` selects among them. In `screen_interactions`, a
pair's other column takes the role of its response.
"""
