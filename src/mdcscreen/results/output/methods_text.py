"""A Methods paragraph: the sentences that apply to an `Analysis`, and the works that they cite."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from mdcscreen.methods.capabilities import Capability
from mdcscreen.results.output.analysis import Analysis, ResponseModel, RowModel
from mdcscreen.results.output.column_model_text import (
    describe_changes,
    describe_counts,
    describe_design,
)
from mdcscreen.results.output.references import find_references
from mdcscreen.results.output.text import (
    escape_control_characters,
    format_count,
    format_first_names,
)
from mdcscreen.stats.cutoffs import FDR, NoiseFloor, PValue
from mdcscreen.stats.null_model.fitted import NoteTopic
from mdcscreen.version import __version__

if TYPE_CHECKING:
    from mdcscreen.results.pairs import EachResult
    from mdcscreen.results.result import Result

ITERATION = (
    "Screening was iterated (Fan and Lv 2008): a stepwise search by Bayes factors (Zellner 1986) "
    "chose columns, and the others were scored again with those as covariates, so the scores give "
    "an order and not the strength of effects."
)
# The target without covariates, and with them.
TARGETS = {
    ResponseModel.LEAST_SQUARES: (
        "the standardised response",
        "the residual from a least-squares regression on the covariates",
    ),
    ResponseModel.LOGISTIC: (
        "the indicator of each class",
        "each class's residual from a logistic regression on the covariates",
    ),
    ResponseModel.COX: (
        "the martingale residual (Therneau et al. 1990) from a Cox model without covariates "
        "(Cox 1972)",
        "the martingale residual (Therneau et al. 1990) from a Cox regression on the covariates "
        "(Cox 1972)",
    ),
    ResponseModel.QUANTILE: (
        "the indicator that the response exceeds its sample quantile (Shao and Zhang 2014)",
        "the indicator that the response exceeds its quantile regression on the covariates "
        "(Koenker and Bassett 1978)",
    ),
}
ROW_MODELS = {
    RowModel.INDEPENDENT: "Rows were treated as independent.",
    RowModel.SUBJECT_MEANS: (
        "Subjects were the independent units, and since the response was constant within them, "
        "each column's features were averaged by subject."
    ),
    RowModel.RANDOM_INTERCEPT: (
        "Subjects were the independent units, with a random intercept as the working covariance "
        "(Liang and Zeger 1986)."
    ),
    RowModel.SUBJECTS_BY_RESPONSE: (
        "Subjects were the independent units: features were averaged by subject for a response "
        "that was constant within them, and otherwise a random intercept was the working "
        "covariance (Liang and Zeger 1986)."
    ),
    RowModel.KINSHIP: (
        "Related rows were modelled by a random effect whose covariance was a kinship matrix "
        "(Kang et al. 2010)."
    ),
}
PERMUTATION_MOMENTS = "the first three moments of its permutation distribution (Mielke 1979)"
KERNEL_MOMENTS = "the moments of a kernel score test (Liu et al. 2007)"
SIGN_FLIPPING = "an analytic approximation of the wild bootstrap (Liu 1988)"
# By `Result.effect_kind`: the name of the effect, and its estimator.
EFFECTS = {
    "slope": ("least-squares slopes", "with 95% t intervals"),
    "log_odds_ratio": (
        "log odds ratios",
        "from logistic regression with Firth's penalty (Firth 1993), with 95% Wald intervals",
    ),
    "log_hazard_ratio": (
        "log hazard ratios",
        "from Cox regression with Breslow's treatment of ties and Firth's penalty (Heinze and "
        "Schemper 2001), with 95% Wald intervals",
    ),
}


class MethodsText(NamedTuple):
    """A paragraph, and the references that it cites."""

    paragraph: str
    references: list[str]

    def __str__(self) -> str:
        return "\n".join([self.paragraph, "", "References", *self.references])


def format_methods(result: Result) -> str:
    """Format the paragraph and the references for a result of `screen`."""
    return str(build_methods_text(result))


def format_pair_methods(result: EachResult) -> str:
    """Format the paragraph and the references for a result of `screen_each`."""
    return str(build_pair_methods_text(result))


def build_methods_text(result: Result) -> MethodsText:
    """Describe a call of `screen`."""
    analysis = Analysis.from_result(result)
    response = result.response
    response_phrase = format_first_names(response.names)
    if response.event is not None:
        response_phrase += f" (right-censored, {format_count(int(response.event.sum()), 'event')})"
    elif response.labels:
        response_phrase += f" ({len(response.labels):,} classes)"
    elif len(response.names) > 1:
        response_phrase += " jointly"
    sentences = [
        *_describe_screen(
            analysis, format_count(len(result.scores), analysis.unit), response_phrase
        ),
        *_describe_selection(analysis, len(result.selected)),
    ]
    if result.stability is not None:
        sentences.append(
            "Stability is the frequency of selection in random half-samples (Meinshausen and "
            "Bühlmann 2010)."
        )
    if result.contrast:
        sentences += describe_changes(result.change_fields)
    if result.effect_kind:
        contrast = result.contrast
        classes = f" of {contrast.event!r} against {contrast.reference!r}" if contrast else ""
        sentences += _describe_effects(analysis, result.effect_kind, classes)
    return join_sentences(sentences, result.seed if result.is_random else None)


def build_pair_methods_text(result: EachResult) -> MethodsText:
    """Describe a call of `screen_each`."""
    analysis = Analysis.from_pairs(result)
    response_count = len(result.response_names)
    response_phrase = f"each of {format_count(response_count, 'response')} separately"
    if result.class_variable:
        baseline = "the rest" if result.reference is None else repr(result.reference)
        response_phrase = f"each class of {result.class_variable} against {baseline}"
    elif result.responses_are_columns:
        response_phrase = "each other"
    sentences = [
        *_describe_screen(analysis, format_count(result.p, "column"), response_phrase),
        *_describe_selection(analysis, len(result)),
    ]
    if result.class_variable:
        sentences += describe_changes(result.change_names)
        sentences += _describe_effects(analysis, "log_odds_ratio")
    elif not result.settings.tau:
        sentences += _describe_effects(analysis, "slope")
        sentences.append("A response with two values was modelled by logistic regression instead.")
    return join_sentences(sentences, seed=None)


def join_sentences(sentences: Iterable[str], seed: int | None) -> MethodsText:
    seed_clause = "" if seed is None else f", with the random seed {seed}"
    software = f"The analysis used mdcscreen {__version__}{seed_clause}."
    paragraph = escape_control_characters(" ".join([*sentences, software]))
    return MethodsText(paragraph, find_references(paragraph))


def _describe_screen(analysis: Analysis, columns: str, response: str) -> Iterator[str]:
    """Describe everything before the cut-off, for the phrases `columns` and `response`."""
    settings = analysis.settings
    screener = settings.screener
    citation = f" ({screener.citation})" if screener.citation else ""
    levels = ", ".join(f"{level:g}" for level in settings.tau)
    quantiles = f", at the quantile level{'s' * (len(settings.tau) > 1)} {levels}" if levels else ""
    rows = format_count(analysis.row_count, "row")
    if analysis.subject_count:
        rows += f" from {analysis.subject_count:,} subjects"
    yield (
        f"We screened {columns} in {rows} for association with {response}{quantiles}, "
        f"by the method “{settings.title}”{citation}."
    )
    yield from describe_counts(analysis.reading.counts)
    yield from _describe_null_model(analysis)
    yield screener.summary
    if screener.details:
        yield screener.details
    if settings.iterate:
        yield ITERATION
    yield from _describe_columns(analysis)
    if settings.null and not settings.screener.pools_variances:
        yield from _describe_test(analysis)


def _describe_null_model(analysis: Analysis) -> Iterator[str]:
    reading = analysis.reading
    if reading.dropped_rows:
        yield f"We excluded {format_count(reading.dropped_rows, 'further row')} as incomplete."
    if analysis.settings.screener.pools_variances:
        yield from describe_design(analysis)
        return
    yield f"The target was {_describe_target(analysis)}."
    if reading.covariates:
        names_note = f"Covariates: {', '.join(reading.covariates)}"
        yield f"{analysis.notes_by_topic.get(NoteTopic.COVARIATES, names_note)}."
        yield "Their terms were chosen by score tests."
    if NoteTopic.WEIGHTS in analysis.notes_by_topic:
        yield "The response's variance was modelled as a function of the covariates."
    yield ROW_MODELS[analysis.row_model]
    if analysis.estimates_kinship:
        yield "That matrix was estimated from the standardised columns (VanRaden 2008)."
    if NoteTopic.CHROMOSOME_LEFT_OUT in analysis.notes_by_topic:
        yield "It omitted the chromosome of the tested column (Yang et al. 2014)."
    if NoteTopic.SPARSE_KINSHIP in analysis.notes_by_topic:
        yield "It was sparse, with a block for each group of relatives (Jiang et al. 2019)."


def _describe_target(analysis: Analysis) -> str:
    """Name the quantity that the method's `summary` refers to."""
    has_covariates = bool(analysis.reading.covariates)
    is_numeric = analysis.response_model is ResponseModel.LEAST_SQUARES
    if is_numeric and analysis.settings.single_pass_method is None:
        return "the response and its normal scores, in additive models with any covariates"
    if _uses_residual_model(analysis):
        return TARGETS[analysis.response_model][has_covariates]
    if not has_covariates:
        return "the response itself"
    return (
        "the response's residual given the covariates, which were regressed out of each column too"
    )


def _uses_residual_model(analysis: Analysis) -> bool:
    """Return whether the method scores the null model's targets, and not the response's values."""
    capabilities = analysis.settings.screener.capabilities
    return bool(capabilities & {Capability.ADJUSTED_PVALUES, Capability.EVENT})


def _describe_columns(analysis: Analysis) -> Iterator[str]:
    """Describe how columns that are not complete and numeric were scored."""
    reading = analysis.reading
    has_categories = any(len(labels) > 2 for labels in reading.levels.values())
    method = analysis.settings.single_pass_method
    has_matched_scores = method is not None and not method.score_is_log_pvalue
    if has_matched_scores and (reading.grouped or has_categories):
        yield (
            f"Scores of {'groups' if reading.grouped else 'categorical columns'} were put on the "
            "scale of a numeric column, by matching null quantiles for weak associations and by "
            "the adjusted R² for strong ones."
        )
    if reading.incomplete_columns and not reading.grouped:
        yield "A column with missing values was scored on its complete rows."


def _describe_test(analysis: Analysis) -> Iterator[str]:
    settings = analysis.settings
    has_covariates = bool(analysis.reading.covariates)
    hypothesis = "the response is independent of the column"
    if settings.null == "mean":
        hypothesis = "the target's conditional mean does not depend on the column"
    yield f"P-values tested whether {hypothesis}{', given the covariates' * has_covariates}."

    if analysis.row_model is RowModel.RANDOM_INTERCEPT:
        yield (
            f"Each was the larger of the working model's and that from {SIGN_FLIPPING} with one "
            "sign per subject. A column that was constant within subjects was tested with one row "
            "per subject."
        )
        if analysis.has_several_targets:
            yield "The targets' p-values were combined by Simes's rule (Simes 1986)."
        return
    if analysis.row_model is RowModel.SUBJECTS_BY_RESPONSE:
        yield (
            "For a response that varied within subjects, each was the larger of the working "
            f"model's and that from {SIGN_FLIPPING} with one sign per subject. For any other, the "
            "subjects' means were tested as follows."
        )
    is_exchangeable = not has_covariates and analysis.row_model is not RowModel.KINSHIP
    moments = PERMUTATION_MOMENTS if is_exchangeable else KERNEL_MOMENTS
    yield f"Each statistic's null distribution was approximated from {moments}."
    if not _uses_residual_model(analysis):
        return
    refit = (
        "was regressed again on the covariates and on curves in the column's fitted value (see "
        "Shah and Peters 2020), and "
    )
    yield (
        "Columns with small p-values got a second stage, in which the statistic's leading "
        f"direction {refit * has_covariates}was tested by a saddlepoint approximation (Skovgaard "
        "1987). That test recalibrated the statistic (Zhao et al. 2020), and the larger of the two "
        "stages' p-values was reported."
    )
    if settings.null == "mean":
        yield f"To allow for unequal variances, that from {SIGN_FLIPPING} replaced it if larger."


def _describe_selection(analysis: Analysis, selected_count: int) -> Iterator[str]:
    cutoff = analysis.settings.keep
    selected = format_count(selected_count, analysis.unit)
    adjustment = "the Benjamini–Hochberg procedure (Benjamini and Hochberg 1995)"
    if analysis.settings.has_credible_sets:
        yield (
            f"We selected {selected} at {cutoff}, as the members of credible sets (Wang et al. "
            "2020): groups of correlated columns, each with a posterior probability of at least 1 "
            "minus that rate of containing a column of the model. The probabilities came from a "
            "Gibbs sampler with a uniform prior over columns, and assume a sparse additive model."
        )
        return
    if isinstance(cutoff, FDR):
        tests = format_count(analysis.test_count, "test")
        yield f"We selected {selected} at {cutoff}, by {adjustment} over {tests}."
        return
    if analysis.settings.null:
        is_adjusted = analysis.unit != "pair"
        yield f"Q-values came from {adjustment}." if is_adjusted else "P-values were not adjusted."
    if isinstance(cutoff, NoiseFloor):
        yield (
            f"We selected {selected} at a family-wise error rate of {cutoff.alpha:g}, by the "
            f"single-step max-T procedure (Westfall and Young 1993) with "
            f"{cutoff.permutation_count:,} resamples of the target under the null hypothesis."
        )
        return
    if isinstance(cutoff, PValue):
        yield f"We selected {selected} with {cutoff}."
        return
    rule = cutoff or "the top n / log n, as in Fan and Lv 2008"
    scope = "for each response, " * (analysis.unit == "pair")
    yield f"We selected {selected} ({scope}{rule}); this cut-off controls no error rate."


def _describe_effects(analysis: Analysis, effect_kind: str, contrast: str = "") -> Iterator[str]:
    name, estimator = EFFECTS[effect_kind]
    adjustment = ", adjusted for the covariates" * bool(analysis.reading.covariates)
    yield f"Effects are {name}{contrast} per unit of one column at a time{adjustment}, {estimator}."
    if analysis.settings.is_search:
        yield "Those of the columns that the search chose are also given the other chosen columns."
    if analysis.row_model is not RowModel.INDEPENDENT:
        yield "They and their intervals allow for the dependence among rows."
    if effect_kind != "slope":
        yield "Weak effects may be one-step approximations, which the table marks."
    yield "Neither effects nor intervals are corrected for selection."
