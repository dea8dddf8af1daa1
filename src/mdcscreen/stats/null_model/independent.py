"""The null model of independent rows, for each kind of response.

| Response | Model given the covariates | Targets |
|---|---|---|
| Numbers | Weighted least squares | Standardized residuals |
| Classes, or two numbers | Logistic regression for each class | Indicator - probability |
| Censored times | Cox regression | Martingale residuals |
| Quantiles | Quantile regression | Indicators of a positive residual |
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdcscreen.data.labels import encode_indicators, encode_labels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.numerics.scaling import round_residuals, standardize
from mdcscreen.stats.null_model import response_models
from mdcscreen.stats.null_model.covariates import build_covariate_terms
from mdcscreen.stats.null_model.fitted import Covariance, FittedNullModel, NoteTopic, is_two_valued
from mdcscreen.stats.null_model.quantiles import compute_quantile_residuals
from mdcscreen.stats.null_model.resampling import compute_log_tied_fraction, permute_rows
from mdcscreen.stats.null_model.response import Response
from mdcscreen.stats.null_model.term_selection import TermSelection
from mdcscreen.stats.regression.residual_model import ResidualModel

# Each class is one target of n values. More labels than this are probably numbers or identifiers.
MAX_CLASSES = 1_000
# The effective sample size of a regression, per row of a rare class or per event. A binary response
# with m rare rows has the information of about 4m rows of a balanced one.
ROWS_PER_EVENT = 4
# The covariates separate a class from the rest if none of its residuals exceeds this bound.
_MAX_SEPARATED_RESIDUAL = 0.01


class IndependentCovariance(Covariance):
    """Rows that are independent, given the covariates."""

    @property
    def adjusts_scores(self) -> bool:
        return False

    def get_working_model(self, null_model: FittedNullModel) -> FittedNullModel:
        return null_model

    def fit_derived_responses(
        self, null_model: FittedNullModel, responses: Mapping[str, Floats]
    ) -> FittedNullModel:
        derived_model = fit_independent_model(responses, covariates=null_model.covariates)
        return replace(derived_model, stratifier=null_model.stratifier)

    def compute_min_log_pvalue(self, null_model: FittedNullModel) -> float:
        return compute_log_tied_fraction(null_model)

    def permute(self, null_model: FittedNullModel, rng: np.random.Generator) -> FittedNullModel:
        return permute_rows(null_model, rng)

    def sample_half(self, null_model: FittedNullModel, rng: np.random.Generator) -> Indices:
        row_count = len(null_model.targets)
        return np.sort(rng.choice(row_count, row_count // 2, replace=False))


def fit_independent_model(
    responses: Mapping[str, Array],
    *,
    tau: tuple[float, ...] = (),
    classes: bool = False,
    event: Floats | None = None,
    covariates: Mapping[str, Array] | None = None,
) -> FittedNullModel:
    """Fit the null model of independent rows. The options must not conflict.

    Parameters
    ----------
    responses
        Arrays of length n without missing values: floats, or objects for class labels.
    tau
        The quantile levels to model, instead of the mean.
    classes
        Whether a numeric response holds class labels.
    event
        1 where the response is an observed time, and 0 where it is censored.
    covariates
        Arrays of length n without missing values.
    """
    for name, values in responses.items():
        if (values == values[0]).all():
            raise InputError(f"the response {name!r} is constant, so no column can explain it")
    names = tuple(responses)
    covariates = covariates or {}
    if classes or any(values.dtype == object for values in responses.values()):
        (name,) = names
        return _fit_classes(name, responses[name], covariates)
    observed = np.column_stack(list(responses.values()))
    if event is not None:
        return _fit_times(Response(names, "censored times", observed, event=event), covariates)
    response = Response(names, "numbers", observed, tau=tau)
    return _fit_quantiles(response, covariates) if tau else _fit_numbers(response, covariates)


def _fit_numbers(response: Response, covariates: Mapping[str, Array]) -> FittedNullModel:
    observed = response.observed
    standardized = standardize(observed)
    if not covariates:
        return _build_unadjusted_model(response, standardized)
    if observed.shape[1] == 1 and is_two_valued(observed):
        return _fit_indicators(response, np.where(standardized > 0, 1.0, 0.0), covariates)
    model, mean_terms, scale_terms, scales = response_models.fit_numeric_response(
        standardized, build_covariate_terms(covariates, len(observed))
    )
    # Halving prevents overflow in the range of very large values.
    response_scale = np.ptp(observed[:, 0] / 2) / np.ptp(standardized[:, 0] / 2)
    model = replace(model, effect_scale=model.effect_scale * response_scale)
    null_model = _build_adjusted_model(response, (model,), mean_terms, covariates)
    if scales is not None:
        null_model = replace(null_model, stratifier=round_residuals(np.log(scales)))
        names = ", ".join(scale_terms.describe_terms())
        note = f"The response's variance depends on {names}, and the model allows for that."
        return null_model.add_note(NoteTopic.WEIGHTS, note)
    return null_model


def _fit_classes(name: str, values: Array, covariates: Mapping[str, Array]) -> FittedNullModel:
    labels, codes = encode_labels(values)
    if len(labels) > min(MAX_CLASSES, len(values) / 2):
        raise InputError(
            f"the response {name!r} has {len(labels):,} different labels in {len(values):,} rows "
            f"(such as {str(labels[0])!r}), too many for classes; if it holds numbers, convert it "
            "to a numeric type"
        )
    label_texts = tuple(
        label if isinstance(label, str) else f"{label:.15g}" for label in labels.tolist()
    )
    response = Response((name,), "classes", codes[:, None].astype(np.float64), labels=label_texts)
    indicators = encode_indicators(codes, len(labels))
    if not covariates:
        return _build_unadjusted_model(response, indicators - indicators.mean(axis=0))
    return _fit_indicators(response, indicators, covariates)


def _fit_indicators(
    response: Response, indicators: Floats, covariates: Mapping[str, Array]
) -> FittedNullModel:
    """Fit a logistic regression to each column of `indicators`, and drop the separated ones."""
    row_count = len(indicators)
    class_sizes = indicators.sum(axis=0)
    event_count = np.minimum(class_sizes, row_count - class_sizes).max()
    candidate_terms = build_covariate_terms(
        covariates, min(row_count, ROWS_PER_EVENT * event_count)
    )
    models = []
    all_terms = TermSelection(candidate_terms)
    for indicator in indicators.T:
        model, terms = response_models.fit_class_indicator(indicator, candidate_terms)
        all_terms.merge_terms(terms)
        if np.abs(model.residuals).max() > _MAX_SEPARATED_RESIDUAL:
            models.append(model)
    if not models:
        raise response_models.create_perfect_fit_error()
    return _build_adjusted_model(response, tuple(models), all_terms, covariates)


def _fit_times(response: Response, covariates: Mapping[str, Array]) -> FittedNullModel:
    time = response.observed[:, 0]
    event = response.event
    assert event is not None
    if not covariates:
        model = response_models.fit_censored_response(time, event, None)
        return replace(_build_unadjusted_model(response, model.residuals), fitted_models=(model,))
    effective_row_count = min(len(time), ROWS_PER_EVENT * event.sum())
    terms = TermSelection(build_covariate_terms(covariates, effective_row_count))
    model = response_models.fit_with_term_selection(
        terms, lambda basis: response_models.fit_censored_response(time, event, basis)
    )
    return _build_adjusted_model(response, (model,), terms, covariates)


def _fit_quantiles(response: Response, covariates: Mapping[str, Array]) -> FittedNullModel:
    latest_residuals: list[Floats] = []

    def compute_exceedances(basis: Basis | None) -> Floats:
        latest_residuals.clear()
        for name, values in zip(response.names, response.observed.T, strict=True):
            for level in response.tau:
                residuals = compute_quantile_residuals(values, level, basis)
                if not (residuals > 0).any():
                    raise InputError(
                        f"no value of {name!r} lies above its {level:g} quantile, because of ties "
                        "or too few rows, so the quantile indicator is constant; lower `tau`"
                    )
                latest_residuals.append(residuals)
        return standardize((np.column_stack(latest_residuals) > 0).astype(np.float64))

    if not covariates:
        return _build_unadjusted_model(response, compute_exceedances(None))
    terms = TermSelection(build_covariate_terms(covariates, len(response.observed)))
    model = response_models.fit_with_term_selection(
        terms, lambda basis: response_models.fit_least_squares(compute_exceedances(basis), basis)
    )
    null_model = _build_adjusted_model(response, (model,), terms, covariates)
    return replace(null_model, values=round_residuals(latest_residuals[0]))


def _build_unadjusted_model(response: Response, targets: Floats) -> FittedNullModel:
    return FittedNullModel(response, response.observed[:, 0], targets, IndependentCovariance())


def _build_adjusted_model(
    response: Response,
    models: tuple[ResidualModel, ...],
    terms: TermSelection,
    covariates: Mapping[str, Array],
) -> FittedNullModel:
    descriptions = ", ".join(f"{name} ({text})" for name, text in terms.describe_terms().items())
    standardized = standardize(response.observed[:, 0])
    residuals = terms.basis.residualize(standardized)
    return FittedNullModel(
        response=response,
        values=round_residuals(residuals),
        targets=np.hstack([model.residuals for model in models]),
        covariance=IndependentCovariance(),
        basis=terms.basis,
        fitted_models=models,
        covariates=covariates,
        notes_by_topic={NoteTopic.COVARIATES: f"Covariates: {descriptions}"},
        stratifier=round_residuals(standardized - residuals),
    )
