"""The responses of `screen_each`, each with the rows and null model that `screen` would use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdcscreen.data.adjustments import select_default_covariates
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.labels import decode_labels
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.engine.column_model import add_column_model
from mdcscreen.engine.executor import Executor
from mdcscreen.engine.threads import map_in_threads
from mdcscreen.errors import InputError
from mdcscreen.methods.scorers.classes import ClassScorer
from mdcscreen.methods.settings import Settings
from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Array, Floats, Indices, compute_block_width
from mdcscreen.stats.null_model.build import fit_null_model
from mdcscreen.stats.null_model.fitted import FittedNullModel, NoteTopic

if TYPE_CHECKING:
    from mdcscreen.stats.covariance.kinship_matrix import Kinship

# The memory limit of one batch of null models, and of their cache. Each batch costs a pass over X.
MAX_BATCH_BYTES = 2**28
# The number of values of Y that are read at once.
MAX_READ_VALUES = 2**22
# With fewer rows a fit spends most of its time holding the GIL, so threads do not help.
MIN_ROWS_FOR_THREADS = 10_000
# The number of fits between two checks of `MAX_BATCH_BYTES`.
FITS_PER_STEP = 16


class FittedResponse(NamedTuple):
    """One response with its null model."""

    response_index: int
    name: str
    null_model: FittedNullModel
    row_indices: Indices | None  # the rows where it is not missing; None means all

    @property
    def nbytes(self) -> int:
        """An estimate of the null model's memory."""
        row_count, target_count = self.null_model.targets.shape
        basis = self.null_model.basis
        vector_count = 2 if basis is None else basis.dense_columns.shape[1] + 4
        if self.null_model.covariance.is_dense:
            vector_count += row_count
        return int(8 * row_count * vector_count * (1 + target_count))


@dataclass(eq=False)
class ResponseSet:
    """Fits the null models of many responses on demand, and caches as many as fit in memory.

    Attributes
    ----------
    inputs
        X, and the variables that all responses share.
    table
        One response per column, on the rows of `inputs`. It is `inputs.data` if Y is X.
    class_variable
        If each response is the indicator of one class, the name of the class variable.
    reference
        If not None, the class in which every indicator is 0. Each is missing in the other classes.
    class_codes
        With `class_variable` and without `reference`, the index of each row's class.
    fit_errors
        Why a response cannot be screened, by response index. Filled as responses are fitted.
    incomplete_indices
        The responses with missing values. Filled as responses are fitted.
    cache
        Fitted responses by index, up to `MAX_BATCH_BYTES`.
    """

    inputs: Inputs
    table: Dataset
    settings: Settings
    executor: Executor
    class_variable: str | None = None
    reference: str | None = None
    class_codes: Indices | None = None
    fit_errors: dict[int, InputError] = field(default_factory=dict, init=False)
    incomplete_indices: set[int] = field(default_factory=set, init=False)
    cache: dict[int, FittedResponse] = field(default_factory=dict, init=False)
    _cache_bytes: int = field(default=0, init=False)
    # The latest kinship matrix, keyed by the bytes of its row indices.
    _kinship_by_rows: dict[bytes, Kinship] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.table.shape[1]

    @property
    def are_classes(self) -> bool:
        """Whether each response is the indicator of one class."""
        return self.class_variable is not None

    @cached_property
    def class_scorer(self) -> ClassScorer | None:
        """The scorer of all classes at once, if the method and the design have one."""
        inputs = self.inputs
        settings = self.settings
        is_plain = not (inputs.covariates or inputs.has_kinship) and inputs.subjects is None
        is_plain_mdc = settings.method == "mdc" and not settings.tau and settings.null != "mean"
        if self.class_codes is None or not (is_plain and is_plain_mdc):
            return None
        return ClassScorer(str(self.class_variable), self.class_codes, settings)

    @property
    def are_columns(self) -> bool:
        """Whether response j is column j of X, with which it is then not paired."""
        return self.table is self.inputs.data

    @property
    def subject_count(self) -> int | None:
        """The number of subjects, or None without `subjects`."""
        return None if self.inputs.subjects is None else int(self.inputs.subjects.max()) + 1

    def find_common_notes(self) -> dict[NoteTopic, str]:
        """Return the notes that are identical in the null models of all cached responses."""
        first_notes, *other_notes = (
            response.null_model.notes_by_topic for response in self.cache.values()
        )
        return {
            topic: note
            for topic, note in first_notes.items()
            if all(notes.get(topic) == note for notes in other_notes)
        }

    def select_inputs(self, row_indices: Indices | None) -> Inputs:
        """Return `inputs` on `row_indices`, or on all rows if that is None."""
        return self.inputs if row_indices is None else self.inputs.select_rows(row_indices)

    def iterate_batches(self, response_indices: Indices) -> Iterator[list[FittedResponse]]:
        """Yield the responses that can be fitted, in batches of about `MAX_BATCH_BYTES`."""
        batch = []
        batch_bytes = 0
        for response in self._iterate_fitted(response_indices):
            batch.append(response)
            batch_bytes += response.nbytes
            if batch_bytes >= MAX_BATCH_BYTES:
                yield batch
                batch = []
                batch_bytes = 0
        if batch:
            yield batch

    def detach(
        self, response_indices: Indices
    ) -> Callable[[Indices], Iterable[list[FittedResponse]]] | None:
        """Return `iterate_batches` for some responses without X or Y, if that is possible."""
        if self.cache.keys() >= set(response_indices.tolist()):
            cache = {index: self.cache[index] for index in response_indices.tolist()}
            return lambda indices: [[cache[index] for index in indices.tolist()]]
        if self.class_scorer is None:
            return None
        no_columns = Dataset(ArraySource(np.empty((self.table.shape[0], 0))))
        return replace(self, inputs=replace(self.inputs, data=no_columns)).iterate_batches

    def _iterate_fitted(self, response_indices: Indices) -> Iterator[FittedResponse]:
        row_count = self.table.shape[0]
        # Mixed models are fitted one at a time, since each holds n-by-n matrices.
        fits_per_step = 1 if self.inputs.has_kinship else FITS_PER_STEP
        map_fits: Callable[..., Iterable[FittedResponse | None]] = map
        if row_count >= MIN_ROWS_FOR_THREADS and not self.inputs.has_kinship:
            map_fits = partial(map_in_threads, n_jobs=self.executor.n_jobs, progress=False)
        read_width = compute_block_width(row_count, MAX_READ_VALUES)
        for read_indices in batched(response_indices.tolist(), read_width, strict=False):
            get_fitted = partial(self._get_or_fit, self._read_unfitted(read_indices))
            for indices in batched(read_indices, fits_per_step, strict=False):
                yield from filter(None, map_fits(get_fitted, indices))

    def _read_unfitted(self, response_indices: tuple[int, ...]) -> dict[int, Floats]:
        """Read those of the responses that are neither cached nor known to fail."""
        unfitted_indices = [
            index
            for index in response_indices
            if index not in self.cache and index not in self.fit_errors
        ]
        if not unfitted_indices:
            return {}
        values = self.table.source.take(np.array(unfitted_indices)).T.copy()
        return dict(zip(unfitted_indices, values, strict=True))

    def _get_or_fit(
        self, unfitted_values: Mapping[int, Floats], response_index: int
    ) -> FittedResponse | None:
        if response_index not in unfitted_values:
            return self.cache.get(response_index)
        response = self._fit_response(response_index, unfitted_values[response_index])
        if response and self._cache_bytes < MAX_BATCH_BYTES:
            self.cache[response_index] = response
            self._cache_bytes += response.nbytes
        return response

    def _fit_response(self, response_index: int, values: Floats) -> FittedResponse | None:
        """Fit one response on its complete rows, or record in `fit_errors` why that fails."""
        name = self.table.get_column_name(response_index)
        row_indices = None
        if not np.isfinite(values).all():
            self.inputs.check_not_infinite(name, values)
            row_indices = np.flatnonzero(~np.isnan(values))
            values = values[row_indices]
        if response_index in self.table.levels:
            values = decode_labels(list(self.table.levels[response_index]), values)
        column_executor = replace(self.executor, progress=False)
        try:
            if len(values) < MIN_ROW_COUNT:
                raise InputError(f"the response {name!r} has fewer than {MIN_ROW_COUNT} values")
            inputs = _attach_response(self.select_inputs(row_indices), name, values)
            null_model = fit_null_model(
                inputs,
                self.settings.tau,
                self.are_classes,
                allows_separation=self.settings.screener.pools_variances,
            )
            null_model = add_column_model(null_model, inputs, self.settings, column_executor)
        except InputError as error:
            self.fit_errors[response_index] = error.with_traceback(None)
            return None
        if inputs.has_kinship:
            null_model = self._fit_mixed_model(null_model, inputs)
        if row_indices is not None and self.reference is None:
            self.incomplete_indices.add(response_index)
        return FittedResponse(response_index, name, null_model, row_indices)

    def _fit_mixed_model(self, null_model: FittedNullModel, inputs: Inputs) -> FittedNullModel:
        from mdcscreen.engine.kinship import build_kinship_matrix
        from mdcscreen.stats.null_model.kinship import fit_mixed_model

        row_key = inputs.row_indices.tobytes()
        if row_key not in self._kinship_by_rows:
            kinship = build_kinship_matrix(inputs, self.executor, null_model.targets.shape[1])
            self._kinship_by_rows = {row_key: kinship}
        return fit_mixed_model(null_model, self._kinship_by_rows[row_key])


def _attach_response(inputs: Inputs, name: str, values: Array) -> Inputs:
    """Set the response, and drop any default covariate that equals or determines it."""
    responses = {name: values}
    covariates = inputs.covariates
    if inputs.default_covariate_names:
        applicable_covariates, _ = select_default_covariates(inputs.data, responses, {name: "y"})
        if dropped_names := set(inputs.default_covariate_names) - applicable_covariates.keys():
            covariates = {
                covariate_name: covariate
                for covariate_name, covariate in covariates.items()
                if covariate_name not in dropped_names
            }
    return replace(inputs, responses=responses, covariates=covariates)
