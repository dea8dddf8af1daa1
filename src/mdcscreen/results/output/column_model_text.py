"""The Methods paragraph's sentences on counts, the moderated test's design, and changes."""

from collections.abc import Collection, Iterator

from mdcscreen.results.input_summary import CountSummary
from mdcscreen.results.output.analysis import Analysis, ResponseModel
from mdcscreen.results.output.text import format_count
from mdcscreen.stats.null_model.fitted import NoteTopic


def describe_counts(counts: CountSummary | None) -> Iterator[str]:
    """Describe how counts were summed, scaled and filtered."""
    if counts is None:
        return
    if counts.is_summed:
        yield "Counts were summed over each subject's rows with the same response."
    if counts.is_log_scaled:
        factors = "median-of-ratios size factors (Anders and Huber 2010)"
        if counts.has_depth_covariate:
            factors = "each row's relative total"
        yield f"Counts were divided by {factors} and transformed as log2(x + 1)."
    if counts.low_count_columns:
        columns = format_count(counts.low_count_columns, "column")
        yield f"We did not test {columns} with low counts."


def describe_design(analysis: Analysis) -> Iterator[str]:
    """Describe the linear model of the moderated test."""
    covariates = ", ".join(analysis.reading.covariates)
    adjustment = f" and on {covariates}" if covariates else ""
    yield f"Each column was regressed by least squares on the response{adjustment}."
    if analysis.subject_count:
        yield (
            "A subject's rows with the same response formed one sample, and subjects were a fixed "
            "factor if the response varied within them."
        )
    if note := analysis.notes_by_topic.get(NoteTopic.COLUMN_MODEL):
        yield f"{note}."
    if analysis.response_model is ResponseModel.LEAST_SQUARES:
        yield (
            "Where a numeric response allowed tests of several shapes, they were joined by the "
            "Cauchy combination (Liu and Xie 2020)."
        )


def describe_changes(field_names: Collection[str]) -> Iterator[str]:
    """Describe the change between two classes that is among `field_names`."""
    if "mean_difference" in field_names:
        yield "Mean differences are the class coefficients of that regression."
    elif "log2_fold_change" in field_names:
        yield (
            "Fold changes are ratios of the classes' mean normalised counts, weighted by least "
            "squares to balance the design."
        )
