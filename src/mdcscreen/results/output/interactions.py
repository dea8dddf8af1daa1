"""The summary and the Methods paragraph of an `InteractionResult`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mdcscreen.methods.interactions.features import LINE_WEIGHT
from mdcscreen.results.output.column_model_text import describe_counts
from mdcscreen.results.output.methods_text import EFFECTS, MethodsText, join_sentences
from mdcscreen.results.output.text import (
    escape_control_characters,
    format_count,
    format_first_names,
)
from mdcscreen.stats.cutoffs import FDR

if TYPE_CHECKING:
    from mdcscreen.results.interactions import InteractionResult

# By `effect_kind`: the quantity on which two variables act additively under the null hypothesis.
SCALES = {"slope": "mean", "log_odds_ratio": "log odds", "log_hazard_ratio": "log hazard"}


def summarize_interactions(result: InteractionResult) -> list[str]:
    """Return the lines that describe the data and the analysis."""
    reading = result.reading
    partners = f"each column with {result.by}" if result.by else "all pairs"
    columns = format_count(result.p, "column")
    lines = [
        f"Interactions of {partners}: n = {result.n:,} rows, p = {columns}",
        f"Response: {_describe_response(result)}",
    ]
    if covariates := _list_covariates(result):
        products = f", and their products with {result.by}" if result.by else ""
        lines.append(f"Covariates: {', '.join(covariates)}{products}")
    if result.main_effects:
        lines.append(
            f"Strong main effects, in every pair's model: {', '.join(result.main_effects)}"
        )
    counts = [
        (reading.dropped_rows, "row", "dropped for a missing response or variable"),
        (reading.unexplained_constant_columns, "constant column", "never kept"),
        (reading.incomplete_columns, "column", "with missing values"),
    ]
    lines += [f"{format_count(count, noun)} {text}" for count, noun, text in counts if count]
    lines += [
        *reading.remarks,
        f"P-values: null additive effects on the {SCALES[result.effect_kind]}, against "
        f"{_describe_products(result)}; the score is -log10 p",
        "Effect: the coefficient of the product of the two centred variables",
        f"Kept {len(result):,} of {format_count(result.tests, 'pair')}; cut-off: "
        f"{result.settings.keep or 'the default count, n / log n'}",
    ]
    return list(map(escape_control_characters, lines))


def build_interaction_methods_text(result: InteractionResult) -> MethodsText:
    """Describe a call of `screen_interactions`."""
    partners = f"each with {result.by}" if result.by else "in all pairs"
    sentences = [
        f"We screened {format_count(result.p, 'column')} in {format_count(result.n, 'row')} for "
        f"interactions, {partners}, on the {SCALES[result.effect_kind]} of "
        f"{_describe_response(result)}.",
        *describe_counts(result.reading.counts),
        *_describe_null_model(result),
        *_describe_test(result),
        _describe_selection(result),
        "Effects are the coefficients of the product of the centred variables, "
        f"{EFFECTS[result.effect_kind][1]}.",
        "Neither effects nor intervals are corrected for selection.",
    ]
    return join_sentences(sentences, seed=None)


def _list_covariates(result: InteractionResult) -> list[str]:
    return [name for name in result.reading.covariates if name != result.by]


def _describe_response(result: InteractionResult) -> str:
    (name,) = result.response.names
    if result.response.event is not None:
        return f"{name} (right-censored, {format_count(int(result.response.event.sum()), 'event')})"
    if result.contrast:
        return f"{name} ({result.contrast.event!r} against {result.contrast.reference!r})"
    return name


def _describe_products(result: InteractionResult) -> str:
    return "straight products" if result.settings.method == "sis" else "straight or curved products"


def _describe_null_model(result: InteractionResult) -> Iterator[str]:
    yield (
        "Each pair was tested on its complete rows, given flexible main effects of its variables. "
        "Rows were treated as independent."
    )
    if covariates := _list_covariates(result):
        products = f" and their products with {result.by}" if result.by else ""
        yield f"The model also had the covariates ({format_first_names(covariates)}){products}."
    if result.main_effects:
        yield (
            f"The model held the effects of {format_count(len(result.main_effects), 'column')}, "
            "which a stepwise search chose by Bayes factors (Zellner 1986)."
        )


def _describe_test(result: InteractionResult) -> Iterator[str]:
    yield "A score test was applied to the product of the two variables' normal scores."
    if result.settings.method != "sis":
        yield (
            "Another was applied jointly to the products of those and of a parabola in each "
            "variable's ranks. The two were combined by Bonferroni's rule, with the weights "
            f"{LINE_WEIGHT:g} and {1 - LINE_WEIGHT:.1g}."
        )
    if result.has_categorical_variables:
        yield "A categorical variable had only a joint test, of the contrasts of its levels."
    if result.effect_kind == "slope":
        yield (
            "The errors' log variance was modelled as additive in the two variables, and its "
            "estimation was allowed for by Student's distribution (Satterthwaite 1946)."
        )
    yield (
        "Tails came from a saddlepoint approximation (Skovgaard 1987). The p-value was the larger "
        "of that and of an approximate one, by which the pairs had been prefiltered."
    )


def _describe_selection(result: InteractionResult) -> str:
    selected = format_count(len(result), "pair")
    cutoff = result.settings.keep
    if isinstance(cutoff, FDR):
        return (
            f"We selected {selected} at {cutoff}, by the Benjamini–Hochberg procedure (Benjamini "
            f"and Hochberg 1995) over {format_count(result.tests, 'test')}."
        )
    return f"We selected {selected} ({cutoff or 'the top n / log n'}), with unadjusted p-values."
