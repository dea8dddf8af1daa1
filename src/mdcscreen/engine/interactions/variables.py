"""The variables whose pairs are screened: the columns of X, and any variable `by`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.inputs import Inputs
from mdcscreen.data.labels import encode_categorical_column
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.methods.interactions.features import MAX_SPANNED_LEVELS
from mdcscreen.numerics.arrays import Array, Floats, Indices


class Variable(NamedTuple):
    """A variable as a `Dataset` stores a column: numbers, or codes into `labels`."""

    name: str
    values: Floats
    labels: Sequence[str]


@dataclass(frozen=True)
class PairedVariables:
    """A pair is a column and its partner: `by`, which has the index 0, or else another column."""

    inputs: Inputs

    @property
    def data(self) -> Dataset:
        """The columns."""
        return self.inputs.data

    @cached_property
    def by(self) -> Variable | None:
        """The partner of every column, if there is one."""
        if (name := self.inputs.by_name) is None:
            return None
        values = self.inputs.covariates[name]
        if values.dtype != object:
            return Variable(name, values, ())
        labels, codes = encode_categorical_column(values)
        return Variable(name, codes, labels)

    @property
    def pair_count(self) -> int:
        """The number of pairs."""
        column_count = self.data.shape[1]
        return column_count if self.by else column_count * (column_count - 1) // 2

    @cached_property
    def level_counts(self) -> Indices:
        """Each column's number of labels if it is categorical, and otherwise 0."""
        level_counts = np.zeros(self.data.shape[1], np.intp)
        for column_index in self.data.categorical_column_indices.tolist():
            level_counts[column_index] = len(self.data.levels[column_index])
        return level_counts

    @cached_property
    def partner_level_counts(self) -> Indices:
        """`level_counts` by partner."""
        if self.by is None:
            return self.level_counts
        return np.array([len(self.by.labels) if len(self.by.labels) > 2 else 0])

    @cached_property
    def unfiltered_indices(self) -> Indices:
        """The columns with more labels than the first stage's features span."""
        return np.flatnonzero(self.level_counts > MAX_SPANNED_LEVELS)

    def list_unfiltered_pairs(self, is_varying: Array) -> PairList:
        """List the pairs that have one of `unfiltered_indices`, among the columns `is_varying`."""
        column_indices = self.unfiltered_indices[is_varying[self.unfiltered_indices]]
        if self.by:
            return PairList.create_unbounded(np.zeros(1, np.intp), column_indices)
        pairs = PairList.create_unbounded(np.flatnonzero(is_varying), column_indices)
        is_repeated = np.isin(pairs.response_indices, column_indices)
        return pairs.take(~is_repeated | (pairs.response_indices < pairs.column_indices))
