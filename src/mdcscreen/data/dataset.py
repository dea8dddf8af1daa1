"""A source of columns, with the metadata of the columns and the per-sample variables."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from mdcscreen.data.chromosomes import ChromosomeSet
from mdcscreen.data.labels import decode_labels, encode_labels
from mdcscreen.data.sources.base import Source
from mdcscreen.data.sources.subset import SubsetSource
from mdcscreen.data.variables import to_labels
from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.numerics.arrays import Array, Floats, Indices


class Layout(Enum):
    """A kind of input that determines whether whole numbers from 0 are counts by default."""

    CELLS = auto()  # 10x and AnnData
    CELLS_WITHOUT_DEPTH = auto()  # the same with the depth excluded: not counts
    FEATURES_IN_ROWS = auto()


@dataclass(frozen=True, eq=False)
class VariableMetadata:
    """How a variable was read. It takes effect only when the variable is used.

    Attributes
    ----------
    note
        A message for the result's summary.
    error
        The message of the error that using the variable raises.
    sheet_name
        The sample sheet that the variable came from.
    numeric_codes
        PLINK's case and control codes as numbers, which is how a covariate reads them.
    """

    note: str = ""
    error: str = ""
    sheet_name: str = ""
    numeric_codes: Array | None = None

    def select_rows(self, row_indices: Indices) -> VariableMetadata:
        """Return the metadata restricted to `row_indices`, in that order."""
        if self.numeric_codes is None:
            return self
        return replace(self, numeric_codes=self.numeric_codes[row_indices])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Columns to screen, with their names and the per-sample variables.

    `read` returns one, and `screen` takes it as `X`.

    Attributes
    ----------
    source
        The values, with one row per sample.
    names
        A name for each column, or None where columns are identified by their index.
    levels
        By the index of each categorical column, the labels of its codes 0, 1, ...
    ordered_levels
        By name, the declared order of a column or variable that is an ordered categorical.
    variables
        Values per sample that are never scored but can be named as the response, the event or a
        covariate: floats with NaN where one is missing, or objects (labels) with None.
    sample_ids
        A label for each row, if there are any.
    full_ids
        PLINK's family and individual ID of each row.
    annotations
        Per-column metadata that is copied to results, such as chromosome and position.
    caveats
        For some variables, how they were read or why they cannot be used.
    adjustments
        The variables that every screen of this data takes as covariates, each with the reason.
    id_names
        The data's own columns of IDs, which are never scored. A file's are among `variables`.
    allows_sentinels
        Whether numbers such as -999 are declared to be real values, so that none is refused.
    chromosome_set
        For a genotype file, what its chromosome labels mean. None for any other data.
    layout
        The kind of input, if it determines whether whole numbers are counts.
    total_counts
        For the counts of a 10x or AnnData matrix, each row's total over all genes.
    default_target
        The variable that the format itself marks as the response.
    notes
        Messages about how the data was read.
    paths
        The files that were read, which no output may overwrite.
    client
        The `distributed.Client` whose workers read and score the columns; see `on_cluster`.

    See Also
    --------
    read : Opens a file as one.

    Examples
    --------
    >>> import pathlib, mdcscreen as ms
    >>> _ = pathlib.Path("mice.csv").write_text("g1,g2\\n0.5,7.1\\n0.2,6.4\\n0.9,8.3\\n")
    >>> data = ms.read("mice.csv")
    >>> data.shape, data.variable("g2")
    ((3, 2), array([7.1, 6.4, 8.3]))
    """

    source: Source
    names: Sequence[str] | None = None
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    variables: Mapping[str, Array] = field(default_factory=dict)
    sample_ids: Sequence[str] | None = None
    annotations: Mapping[str, Array] = field(default_factory=dict)
    default_target: str | None = None
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()
    client: Any = None
    full_ids: Sequence[tuple[str, str]] | None = None
    caveats: Mapping[str, VariableMetadata] = field(default_factory=dict)
    adjustments: Mapping[str, str] = field(default_factory=dict)
    id_names: tuple[str, ...] = ()
    allows_sentinels: bool = False
    chromosome_set: ChromosomeSet | None = None
    layout: Layout | None = None
    total_counts: Floats | None = None
    ordered_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of columns."""
        return self.source.shape

    @property
    def categorical_column_indices(self) -> Indices:
        """The columns with three or more labels."""
        return find_categorical_indices(self.levels)

    @property
    def family_codes(self) -> Indices | None:
        """A code for each row's family, if PLINK's family IDs repeat and are not all equal."""
        # The family ID 0 means unknown, so such a sample is a family of one.
        family_ids = [
            f"0 {individual_id}" if family_id == "0" else family_id
            for family_id, individual_id in self.full_ids or ()
        ]
        labels, codes = encode_labels(np.array(family_ids, dtype=object))
        return codes if 1 < len(labels) < len(family_ids) else None

    def __repr__(self) -> str:
        row_count, column_count = self.shape
        size = f"{row_count:,} samples and {column_count:,} columns"
        return f"<Dataset of {size}; variables {list(self.variables)}>"

    def on_cluster(self, client: Any) -> Dataset:
        """Read and score on the workers of a `distributed.Client`. They must see the same files."""
        return replace(self, client=client)

    def get_column_name(self, column_index: int) -> str:
        """Return the name of a column. Unnamed columns are x0, x1, ..."""
        return f"x{column_index}" if self.names is None else self.names[column_index]

    def resolve_names(self, name: str) -> list[str]:
        """Return `name` in the data's letter case, or all names in a range such as PC1-PC10."""
        column_names = self.names or ()
        if name in self.variables or name in column_names:
            return [name]
        for names in (list(self.variables), column_names):
            for hyphen in re.finditer("-", name):
                first = name[: hyphen.start()].strip()
                last = name[hyphen.end() :].strip()
                if first in names and last in names:
                    return list(names[names.index(first) : names.index(last) + 1]) or [name]
        known_names = (*self.variables, *column_names)
        matches = [known for known in known_names if known.casefold() == name.casefold()]
        return matches if len(matches) == 1 else [name]

    def find_column_index(self, name: str) -> int:
        """Return the index of the only column called `name`."""
        if self.names is None and re.fullmatch(r"x\d+", name) and int(name[1:]) < self.shape[1]:
            return int(name[1:])
        names = self.names or ()
        if not names and not self.variables:
            raise InputError(
                f"there is no column named {name!r}, as an array's columns are named x0, x1, ...; "
                "pass the values, or a sample sheet with `samples`"
            )
        if name not in names:
            raise create_unknown_name_error("column", name, [*self.variables, *names])
        if names.count(name) > 1:
            raise InputError(f"{names.count(name)} columns are named {name!r}; rename all but one")
        return names.index(name)

    def variable(self, name: str) -> Array:
        """Return the variable or column called `name`, in the format of `variables`."""
        if error := self._get_metadata(name).error:
            raise InputError(error)
        if name in self.variables:
            return self.variables[name]
        column_index = self.find_column_index(name)
        values = self.source.take(np.array([column_index]))[:, 0]
        if column_index in self.levels:
            return decode_labels(list(self.levels[column_index]), values)
        return values

    def _get_metadata(self, name: str) -> VariableMetadata:
        return self.caveats.get(name, VariableMetadata())

    def get_variable_notes(self, names: Iterable[str], response_names: Container[str]) -> list[str]:
        """Return the notes of `names`. One on case and control codes applies only to a response."""
        notes = []
        for name in names:
            metadata = self._get_metadata(name)
            if metadata.note and (metadata.numeric_codes is None or name in response_names):
                notes.append(metadata.note)
        return notes

    def get_covariate(self, name: str) -> Array:
        """Return a variable as it is read in any role other than the response."""
        numeric_codes = self._get_metadata(name).numeric_codes
        return self.variable(name) if numeric_codes is None else numeric_codes

    def merge_variables(
        self,
        variables: Mapping[str, Array],
        metadata: Mapping[str, VariableMetadata],
        file_name: str,
    ) -> Dataset:
        """Add the `variables` of the file `file_name`, with their `metadata`.

        A variable that already exists with other values becomes an error to use.
        """
        existing_metadata = {
            name: self.caveats[name] for name in self.variables if name in self.caveats
        }
        for name in variables.keys() & self.variables.keys():
            if not np.array_equal(to_labels(variables[name]), to_labels(self.variables[name])):
                sheet_name = self._get_metadata(name).sheet_name
                existing_file_name = sheet_name or self.paths[-1].name
                error = (
                    f"{name!r} differs between {existing_file_name} and {file_name}; "
                    "rename it in one of them"
                )
                existing_metadata[name] = VariableMetadata(error=error, sheet_name=sheet_name)
        added = {name: values for name, values in variables.items() if name not in self.variables}
        return replace(
            self, variables={**self.variables, **added}, caveats={**metadata, **existing_metadata}
        )

    def select_rows(self, row_indices: Indices) -> Dataset:
        """Return the data set restricted to `row_indices`, in that order."""

        def select_ids[T](ids: Sequence[T] | None) -> list[T] | None:
            return None if ids is None else [ids[row_index] for row_index in row_indices]

        return replace(
            self,
            source=SubsetSource(self.source, row_indices, None),
            variables={name: values[row_indices] for name, values in self.variables.items()},
            caveats={
                name: metadata.select_rows(row_indices) for name, metadata in self.caveats.items()
            },
            sample_ids=select_ids(self.sample_ids),
            full_ids=select_ids(self.full_ids),
            total_counts=None if self.total_counts is None else self.total_counts[row_indices],
        )

    def drop_columns(self, column_indices: Sequence[int]) -> Dataset:
        """Return the data set without the columns at `column_indices`."""
        if not column_indices:
            return self
        kept_indices = np.delete(np.arange(self.shape[1]), column_indices)
        # Unnamed columns keep the names that their original indices gave them.
        names = self.names or list(map(self.get_column_name, range(self.shape[1])))
        dropped_indices = set(column_indices)
        return replace(
            self,
            source=SubsetSource(self.source, None, kept_indices),
            names=np.array(names, dtype=object)[kept_indices].tolist(),
            levels={
                int(np.searchsorted(kept_indices, column_index)): labels
                for column_index, labels in self.levels.items()
                if column_index not in dropped_indices
            },
            annotations={name: values[kept_indices] for name, values in self.annotations.items()},
        )


def find_categorical_indices(levels: Mapping[int, Sequence[str]]) -> Indices:
    """Return the sorted keys with three or more labels. Two are scored as the numbers 0 and 1."""
    indices = [index for index, labels in levels.items() if len(labels) > 2]
    return np.array(sorted(indices), np.intp)
