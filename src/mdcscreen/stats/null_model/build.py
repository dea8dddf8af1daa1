"""The entry point that fits a null model to validated inputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mdcscreen.data.inputs import Inputs
from mdcscreen.errors import InputError
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.independent import fit_independent_model
from mdcscreen.stats.null_model.subjects import fit_subject_model


def fit_null_model(
    inputs: Inputs,
    tau: tuple[float, ...] = (),
    classes: bool = False,
    allows_separation: bool = False,
) -> FittedNullModel:
    """Fit the responses of `inputs` on their covariates and subjects.

    Kinship may need a pass over X, so `kinship.fit_mixed_model` adds it to the result.

    Parameters
    ----------
    inputs
        The responses, and any `event`, covariates and subjects.
    tau
        The quantile levels to model, instead of the mean.
    classes
        Whether a numeric response holds class labels.
    allows_separation
        Whether to omit the covariates if the response cannot be regressed on them. That suits a
        method whose test adjusts for them itself: in six rows they often separate two classes.
    """
    fit_response = bind_responses(inputs, tau, classes)
    try:
        return fit_response(covariates=inputs.covariates)
    except InputError:
        if not allows_separation:
            raise
    return replace(fit_response(), omits_covariates=True)


def bind_responses(
    inputs: Inputs, tau: tuple[float, ...], classes: bool
) -> Callable[..., FittedNullModel]:
    """Return `fit_null_model` as a function of `covariates`. It holds no reference to X."""
    fit_model = (
        fit_independent_model
        if inputs.subjects is None
        else partial(fit_subject_model, subjects=inputs.subjects)
    )
    return partial(fit_model, inputs.responses, tau=tau, classes=classes, event=inputs.event)
