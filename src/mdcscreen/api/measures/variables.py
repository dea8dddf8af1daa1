"""The variables of a measure or a test, centered and scaled to prevent overflow."""

from typing import Any, NamedTuple

import numpy as np

from mdcscreen.data.inputs import Inputs, stack_variables, validate_variables
from mdcscreen.errors import InputError
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.distance import DistanceKernel
from mdcscreen.stats.kernels.groups import GroupKernel


class ScaledVariable(NamedTuple):
    """A matrix with one row per sample, equal to `values * scale` plus its column means."""

    values: Floats
    scale: float


def prepare_variables(**variables: Any) -> list[ScaledVariable]:
    """Validate and scale the named variables, on the rows where none is missing."""
    return [
        center_and_scale(stack_variables(columns)) for columns in validate_variables(**variables)
    ]


def check_no_adjustments(inputs: Inputs) -> None:
    """Reject a dataset whose default covariates or family structure a test would ignore."""
    if inputs.family_codes is not None:
        raise InputError(
            "family IDs repeat, and this test assumes independent rows; use `screen` with "
            "`pvalues`, which adjusts for relatedness"
        )
    if inputs.covariates:
        raise InputError(
            f"the file adds the covariate {next(iter(inputs.covariates))!r}, and this test "
            "supports none; use `screen` with `pvalues`, or remove the covariate with `exclude`"
        )


def center_and_scale(matrix: Floats) -> ScaledVariable:
    """Center the columns, and divide them all by one power of two."""
    # Subtracting an observed value makes a constant column exactly zero, which subtracting the
    # rounded mean would not. Halving first prevents overflow.
    medians = np.sort(matrix, axis=0)[len(matrix) // 2]
    half_deviations = matrix / 2 - medians / 2
    _, exponent = np.frexp(np.abs(half_deviations).max(initial=1e-300))
    half_scale = 2.0 ** int(exponent)
    values = half_deviations / half_scale
    return ScaledVariable(values - values.mean(axis=0), 2 * half_scale)


def create_mdd_kernel(x: Floats, targets: Floats) -> tuple[Block, Kernel, float]:
    """Return a block, its distance kernel, and the factor by which the kernel scales distances.

    `x` has shape (row_count, column_count), and `targets` has shape (target_count, row_count).
    """
    row_vectors = np.ascontiguousarray(targets)
    if x.shape[1] > 1:
        # The group kernel needs one run per row, which a column of row indices provides.
        block = Block.from_array(np.arange(len(x), dtype=np.float64)[:, None])
        return block, GroupKernel(block.get_runs(row_vectors), [x], "euclidean"), 1.0
    block = Block.from_array(x)
    return block, DistanceKernel(block.get_runs(row_vectors)), float(block.scale[0, 0])
