"""The `reading` attribute of a result: counts, names and remarks that describe its inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdcscreen.data.chromosomes import ChromosomeSet
from mdcscreen.data.inputs import Inputs
from mdcscreen.methods.scorers.column_scores import CONSTANT, INCOMPLETE
from mdcscreen.numerics.arrays import Array, Indices


class CountSummary(NamedTuple):
    """What was done to a table of counts. `CountTable` documents the flags."""

    is_summed: bool
    is_log_scaled: bool
    has_depth_covariate: bool
    low_count_columns: int


@dataclass(frozen=True)
class InputSummary:
    """How the data was read."""

    dropped_rows: int
    constant_columns: int  # includes those with under five values, or that covariates determine
    incomplete_columns: int
    covariates: tuple[str, ...]
    arguments: Mapping[str, str]  # the data arguments besides X and y, as Python expressions
    groups: Mapping[str, Indices] | None = field(repr=False)  # each group's column indices
    names: Sequence[str] | None = field(repr=False)  # before deduplication
    levels: Mapping[int, Sequence[str]] = field(repr=False)
    annotations: Mapping[str, Array] = field(repr=False)
    remarks: tuple[str, ...]
    files: tuple[os.PathLike[str], ...]
    chromosome_set: ChromosomeSet | None = field(repr=False)  # None except for genotype files
    counts: CountSummary | None = None

    @property
    def grouped(self) -> bool:
        """Whether groups were scored instead of columns."""
        return bool(self.groups)

    @property
    def unexplained_constant_columns(self) -> int:
        """`constant_columns` without those of low counts, which a remark reports."""
        low_count_columns = self.counts.low_count_columns if self.counts and not self.groups else 0
        return self.constant_columns - low_count_columns


def summarize_inputs(inputs: Inputs, states: Array, remarks: list[str]) -> InputSummary:
    """Summarize `inputs`, given each column's state and the remarks that scoring added."""
    data = inputs.data
    count_summary = None
    if counts := inputs.counts:
        count_summary = CountSummary(
            counts.is_summed,
            counts.is_log_scaled,
            counts.has_depth_covariate,
            int(np.count_nonzero(counts.is_low_count)),
        )
    return InputSummary(
        dropped_rows=inputs.dropped_row_count,
        constant_columns=int(np.count_nonzero(states == CONSTANT)),
        incomplete_columns=int(np.count_nonzero(states == INCOMPLETE)),
        covariates=tuple(inputs.covariates),
        arguments=_format_data_arguments(inputs),
        groups=inputs.groups,
        names=list(inputs.groups) if inputs.groups else data.names,
        levels={} if inputs.groups else data.levels,
        annotations={} if inputs.groups else data.annotations,
        remarks=(*data.notes, *inputs.notes, *remarks),
        files=data.paths,
        counts=count_summary,
        chromosome_set=data.chromosome_set,
    )


def _format_data_arguments(inputs: Inputs) -> dict[str, str]:
    """Format each data argument that was passed: a boolean as itself, else as a variable name."""
    passed_covariates = set(inputs.covariates).difference(
        inputs.default_covariate_names, [inputs.by_name]
    )
    arguments = {
        "by": inputs.by_name,
        "event": inputs.event,
        "covariates": passed_covariates or None,
        "counts": inputs.counts_argument,
        "subjects": inputs.subjects,
        "kinship": inputs.kinship,
        "feature_groups": inputs.groups,
    }
    return {
        name: str(value) if isinstance(value, bool) else name
        for name, value in arguments.items()
        if value is not None
    }
