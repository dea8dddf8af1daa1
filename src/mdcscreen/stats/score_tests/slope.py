"""The test of each column's slope, for the field `pvalue_linear`. It is the test of `"sis"`."""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.base import ScoreTest
from mdcscreen.stats.score_tests.forms import QuadraticForm
from mdcscreen.stats.score_tests.pvalue_floor import apply_pvalue_floor, has_pvalue_floor


def compute_linear_form(score_test: ScoreTest, block: Block) -> QuadraticForm:
    """Compute the form of the linear kernel for the columns of `block`."""
    builder = score_test.form_builder
    return builder.compute_form(block, LinearKernel(block.get_runs(builder.row_vectors)))


def bound_linear_log_pvalues(
    null_model: FittedNullModel, hypothesis: str | None, form: QuadraticForm, log_pvalues: Floats
) -> Floats:
    """Return a copy of the `log_pvalues` of a linear `form`, raised to their lower bounds."""
    min_log_pvalue = -np.inf if null_model.is_adjusted else null_model.min_log_pvalue
    bounded_log_pvalues = np.maximum(log_pvalues, min_log_pvalue)
    if hypothesis == "independence" and has_pvalue_floor(null_model):
        apply_pvalue_floor(form, bounded_log_pvalues)
    return bounded_log_pvalues


@np.errstate(all="ignore")
def compute_slope_log_pvalues(
    null_model: FittedNullModel, hypothesis: str | None, score_test: ScoreTest, block: Block
) -> Floats:
    """Test the slope of each column of `block` by the `score_test` of `null_model`."""
    form = compute_linear_form(score_test, block)
    log_pvalues = score_test.compute_log_pvalues(form)
    return block.flatten_lanes(bound_linear_log_pvalues(null_model, hypothesis, form, log_pvalues))
