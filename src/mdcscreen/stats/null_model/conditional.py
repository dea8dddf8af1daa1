"""Null models that also have some columns of X as covariates, such as those that a search chose."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from mdcscreen.data.inputs import Inputs
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array
from mdcscreen.stats.null_model.build import bind_responses
from mdcscreen.stats.null_model.covariates import SelectedColumnName
from mdcscreen.stats.null_model.fitted import FittedNullModel


class ConditionalModelFitter:
    """Refits `null_model`, which was fitted to `inputs`. It holds no reference to X."""

    def __init__(self, inputs: Inputs, null_model: FittedNullModel, classes: bool) -> None:
        self._null_model = null_model
        # The copies keep later fits independent of changes to the user's arrays.
        self._covariates = deepcopy(dict(inputs.covariates))
        self._fit_responses: Callable[..., FittedNullModel] = deepcopy(
            bind_responses(inputs, null_model.response.tau, classes)
        )

    def fit_model(
        self, columns: Sequence[Array], name_type: type[SelectedColumnName] = SelectedColumnName
    ) -> FittedNullModel:
        """Fit the null model with as many of the leading `columns` as covariates as it allows."""
        for count in range(len(columns), 0, -1):
            # It fails if the covariates determine the response, or if there are too few rows.
            with suppress(InputError):
                return self.fit_all_columns(columns[:count], name_type)
        return self._null_model

    def fit_all_columns(
        self, columns: Sequence[Array], name_type: type[SelectedColumnName]
    ) -> FittedNullModel:
        """Fit the null model with `columns` as further covariates, or raise `InputError`."""
        if not columns:
            return self._null_model
        added = {name_type(f"#{index}"): values for index, values in enumerate(columns)}
        return self._complete_model(self._fit_responses(covariates={**self._covariates, **added}))

    def _complete_model(self, model: FittedNullModel) -> FittedNullModel:
        """Give `model` the reference class and any kinship of the original null model."""
        model = replace(model, response=self._null_model.response)
        if self._null_model.covariance.option_name != "kinship":
            return model
        from mdcscreen.stats.null_model.kinship import KinshipCovariance, fit_mixed_model

        assert isinstance(self._null_model.covariance, KinshipCovariance)
        return fit_mixed_model(model, self._null_model.covariance.kinship)
