"""The candidate terms of each covariate z in the null model g(E y) = Σ f(z) + products.

A categorical covariate is a factor, with one term per level. For a numeric covariate, f is a prefix
of a sequence of curves of increasing roughness, or a factor if its values repeat.

An effective row count is the row count for a numeric response, and less for rare classes or events.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mdcscreen.data.labels import encode_indicators, encode_labels
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.scaling import standardize
from mdcscreen.numerics.splines import build_spline_basis

# Bounds the Gram matrix of the terms, whose size is quadratic in the level count.
MAX_LEVEL_COUNT = 2_000

# The following are heuristics. More terms reduce residual confounding, and cost power and time.
_MAX_CURVE_COUNT = 20
_MIN_ROWS_PER_CANDIDATE_CURVE = 4
# Nonlinear curves that enter the model without a test, in total over all covariates.
_MAX_UNTESTED_CURVE_COUNT = 6
_ROWS_PER_UNTESTED_CURVE = 32
# A numeric covariate can become a factor if it has at most this many distinct values per row.
_MAX_DISTINCT_FRACTION = 0.6
# Integers are always a factor if they are consecutive from 0 or 1, with this many rows per level,
_MIN_ROWS_PER_CONSECUTIVE_LEVEL = 3
# or if they are arbitrary, within both of these limits.
_MIN_ROWS_PER_INTEGER_LEVEL = 8
_MAX_INTEGER_LEVEL_COUNT = 32
# The levels of a categorical covariate with more labels than this enter no products.
_MAX_PRODUCT_LEVEL_COUNT = 8


class SelectedColumnName(str):
    """The name of a column that a search added to the covariates. It enters no products."""


class SlopeTermName(SelectedColumnName):
    """The name of a covariate that only adds a slope: another allele, or a product."""


@dataclass(frozen=True)
class CovariateTerms:
    """The candidate terms of one covariate.

    Attributes
    ----------
    curves
        n-by-m: linear, quadratic, then splines of increasing frequency. m is 0 for a factor.
    codes
        Each row's level, or None if too few values repeat for a factor.
    main_effects
        The centered columns that can enter products: the values, or the indicators of the labels.
    level_count
        The number of distinct values.
    min_curve_count
        How many of `curves` enter the model without a test.
    """

    curves: Array
    codes: Indices | None
    main_effects: Array
    level_count: int
    min_curve_count: int = 0

    @staticmethod
    def from_values(
        name: str,
        values: Array,
        effective_row_count: float,
        min_curve_count: int,
        max_curve_count: int,
    ) -> CovariateTerms:
        """Build the terms of the covariate `name`, whose `values` are floats or objects."""
        labels, codes = encode_labels(values)
        row_count = len(values)
        level_count = len(labels)
        is_categorical = values.dtype == object
        if is_categorical and level_count > MAX_LEVEL_COUNT:
            raise InputError(
                f"{name!r}, one of `covariates`, has {level_count:,} labels, and the limit is "
                f"{MAX_LEVEL_COUNT:,}; if rows are grouped by it, pass it as `subjects`"
            )
        main_effects = np.empty((row_count, 0))
        if level_count > 1 and not isinstance(name, SelectedColumnName):
            if not is_categorical:
                main_effects = standardize(values)[:, None]
            elif level_count <= _MAX_PRODUCT_LEVEL_COUNT:
                main_effects = standardize(encode_indicators(codes, level_count))
        if level_count > 1 and isinstance(name, SlopeTermName):
            return CovariateTerms(_build_curves(values, 1), None, main_effects, level_count, 1)
        if (
            is_categorical
            or level_count <= max_curve_count + 1
            or _is_integer_coded(labels, effective_row_count)
        ):
            return CovariateTerms(np.empty((row_count, 0)), codes, main_effects, level_count)
        can_be_factor = level_count <= min(_MAX_DISTINCT_FRACTION * row_count, MAX_LEVEL_COUNT)
        return CovariateTerms(
            _build_curves(values, max_curve_count),
            codes if can_be_factor else None,
            main_effects,
            level_count,
            min(min_curve_count, max_curve_count),
        )


class CachedCovariates(dict[str, Array]):
    """Covariates that many responses share, with a cache of their terms by curve counts."""

    def __init__(self, covariates: Mapping[str, Array]) -> None:
        super().__init__(covariates)
        self.term_cache: dict[tuple[int, int], dict[str, CovariateTerms]] = {}


def build_covariate_terms(
    covariates: Mapping[str, Array | CovariateTerms], effective_row_count: float
) -> dict[str, CovariateTerms]:
    """Build up to ⌊∛n⌋ + 2 curves per covariate. Entries that are already terms pass through."""
    row_count = max(
        (len(values) for values in covariates.values() if not isinstance(values, CovariateTerms)),
        default=0,
    )
    max_curve_count = min(
        int(np.cbrt(row_count)) + 2,
        int(effective_row_count) // (_MIN_ROWS_PER_CANDIDATE_CURVE * len(covariates)),
        _MAX_CURVE_COUNT,
    )
    untested_count = min(
        int(effective_row_count) // _ROWS_PER_UNTESTED_CURVE, _MAX_UNTESTED_CURVE_COUNT
    )
    curve_counts = (1 + untested_count // len(covariates), max(max_curve_count, 1))
    cache = covariates.term_cache if isinstance(covariates, CachedCovariates) else {}
    if curve_counts not in cache:
        cache[curve_counts] = {
            name: values
            if isinstance(values, CovariateTerms)
            else CovariateTerms.from_values(name, values, effective_row_count, *curve_counts)
            for name, values in covariates.items()
        }
    return cache[curve_counts]


def _build_curves(values: Floats, curve_count: int) -> Array:
    """Return z, z², then B-splines mixed by a discrete cosine transform, from frequency 3 up."""
    z = standardize(values)
    curves = np.empty((len(values), curve_count), np.float32)
    curves[:, :2] = np.column_stack([z, z * z])[:, :curve_count]
    if curve_count > 2:
        splines = build_spline_basis(z, curve_count - 2)
        phases = np.outer(np.arange(curve_count + 1) + 0.5, np.arange(3, curve_count + 1))
        curves[:, 2:] = splines @ np.cos(np.pi * phases / (curve_count + 1))
    return curves


def _is_integer_coded(distinct_values: Floats, effective_row_count: float) -> bool:
    """Test whether the sorted `distinct_values` look like the codes of a factor."""
    level_count = len(distinct_values)
    max_integer_count = min(
        effective_row_count / _MIN_ROWS_PER_INTEGER_LEVEL, _MAX_INTEGER_LEVEL_COUNT
    )
    if level_count <= max_integer_count and not (distinct_values % 1).any():
        return True
    max_consecutive_count = min(
        effective_row_count / _MIN_ROWS_PER_CONSECUTIVE_LEVEL, MAX_LEVEL_COUNT
    )
    return bool(
        level_count <= max_consecutive_count
        and distinct_values[0] in (0, 1)
        and (np.diff(distinct_values) == 1).all()
    )
