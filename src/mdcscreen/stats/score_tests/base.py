"""The interface of a score test, which turns a block's quadratic forms into p-values.

A test has two stages. The first gives every column a p-value from the moments of its statistic. The
second refines the p-values of the candidate columns, for which those moments are not sufficient.
"""

from abc import ABC, abstractmethod

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.stats.score_tests.forms import FormBuilder, QuadraticForm

# Keeps a column whose log p-value equals the refinement threshold, up to rounding, a candidate.
_THRESHOLD_TOLERANCE = 1e-9


class ScoreTest(ABC):
    """A null hypothesis about one null model, for the kernel of any screening method.

    Attributes
    ----------
    form_builder
        Computes the forms that this test accepts.
    log_pvalue_refinement_threshold
        Columns with a larger first-stage log p-value cannot be selected, and need no refinement.
    """

    def __init__(self, form_builder: FormBuilder, log_pvalue_refinement_threshold: float) -> None:
        self.form_builder = form_builder
        self.log_pvalue_refinement_threshold = log_pvalue_refinement_threshold

    @np.errstate(all="ignore")
    def compute_log_pvalues(self, form: QuadraticForm) -> Floats:
        """Compute each column's log p-value by both stages."""
        return self.refine_log_pvalues(form, self.compute_first_stage_log_pvalues(form))

    @abstractmethod
    def compute_first_stage_log_pvalues(self, form: QuadraticForm) -> Floats:
        """Approximate the log p-values of all columns, well enough to rank them."""

    @abstractmethod
    def refine_log_pvalues(self, form: QuadraticForm, log_pvalues: Floats) -> Floats:
        """Return the final log p-values, given the first stage's. Overwrites `log_pvalues`."""

    def select_candidates(
        self, form: QuadraticForm, log_pvalues: Floats, max_log_pvalue: float
    ) -> Indices:
        """Return the columns that are below both `max_log_pvalue` and the refinement threshold."""
        bound = min(max_log_pvalue, self.log_pvalue_refinement_threshold + _THRESHOLD_TOLERANCE)
        return np.flatnonzero(log_pvalues[: form.entry_count] < bound)
