"""How well the ranking recovers the active columns, and how well the selection predicts."""
