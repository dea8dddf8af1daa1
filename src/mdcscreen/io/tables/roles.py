"""Classify a table's columns as numeric features, categorical features and sample IDs."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from mdcscreen.data.dataset import Dataset
from mdcscreen.data.messages import format_names, format_type_notes
from mdcscreen.data.sources.memory import ArraySource
from mdcscreen.errors import InputError
from mdcscreen.io.conventions import ROW_NUMBER_NAMES
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.tables.columns import (
    LocationFormatter,
    ParsedColumn,
    is_possible_id_name,
    is_unnamed,
)
from mdcscreen.numerics.arrays import Floats


@dataclass
class ColumnRoles:
    """The roles of the columns that needed type inference. The mappings are by column index.

    Attributes
    ----------
    values, levels
        Each feature's numbers or category codes, and each categorical feature's labels.
    id_columns
        The columns of row labels.
    range_index
        Row labels that are stored in the file's metadata and not as a column.
    """

    values: dict[int, Floats] = field(default_factory=dict)
    levels: dict[int, list[str]] = field(default_factory=dict)
    id_columns: dict[int, ParsedColumn] = field(default_factory=dict)
    range_index: ParsedColumn | None = None
    date_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_feature(
        self,
        index: int,
        column: ParsedColumn,
        options: ReadOptions,
        format_location: LocationFormatter,
    ) -> None:
        """Record `column` as numeric or categorical. Raise if it is invalid and not excluded."""
        self.values[index] = column.to_numbers()
        if column.name in options.exclude:
            return
        if error := column.find_error(format_location):
            raise InputError(error)
        if column.has_labels:
            self.values[index], self.levels[index] = column.encode_labels()
            self.notes += column.format_notes()
        elif column.kind == "days":
            self.date_names.append(column.name)

    def build_source(self, grid: Floats) -> ArraySource:
        """Overwrite the features' cells in `grid` with their values, and wrap it without a copy."""
        for index, values in self.values.items():
            grid[:, index] = values
        return ArraySource(grid)

    def apply_to(self, dataset: Dataset) -> Dataset:
        """Add the levels, sample IDs and notes to `dataset`, and drop the ID columns."""
        id_columns = [*filter(None, [self.range_index]), *self.id_columns.values()]
        # Repeating IDs are the least informative, then row numbers, then PLINK's family ID.
        primary_ids = min(
            id_columns,
            key=lambda column: (
                not column.is_unique,
                column.is_row_numbering(),
                column.name == "FID",
            ),
            default=None,
        )
        notes = list(dataset.notes)
        if id_names := [column.name for column in id_columns if not is_unnamed(column.name)]:
            notes.append(f"Took as row labels, not to be scored: {format_names(id_names)}.")
        if len(id_names) < len(id_columns):
            notes.append("Took the unnamed column as row labels.")
        notes += format_type_notes(list(map(dataset.get_column_name, self.levels)), self.date_names)
        dataset = replace(
            dataset,
            levels=self.levels,
            variables={column.name or "row label": column.to_variable() for column in id_columns},
            sample_ids=primary_ids.to_texts() if primary_ids else dataset.sample_ids,
            id_names=tuple(id_names),
            notes=(*notes, *self.notes),
        )
        return dataset.drop_columns(list(self.id_columns))


def infer_roles(
    columns: Iterable[tuple[int, ParsedColumn]],
    options: ReadOptions,
    format_location: LocationFormatter,
    index_names: Container[object] = (),
) -> ColumnRoles:
    """Classify each column as an ID or a feature.

    Parameters
    ----------
    columns
        The (index, column) pairs of the columns that contain strings or could be IDs.
    options, format_location
        The options of `read`, and the source of row locations for error messages.
    index_names
        The columns that the file's metadata declares as its index.
    """
    roles = ColumnRoles()
    fallback_ids = None
    for index, column in columns:
        is_first = index == 0
        has_id_name = is_possible_id_name(column.name) or column.name in ROW_NUMBER_NAMES
        is_index = (
            column.name in index_names
            or (is_unnamed(column.name) and (is_first or column.name != ""))
            or (is_first and has_id_name and column.is_row_numbering())
        )
        if column.name not in options.categorical and (is_index or column.is_id_column()):
            roles.id_columns[index] = column
        elif is_first and options.has_sheet and column.is_unique and column.is_integer():
            fallback_ids = column
        else:
            roles.add_feature(index, column, options, format_location)
    # A sample sheet needs IDs, so unique integers in the first column serve if nothing else does.
    if fallback_ids and not roles.id_columns:
        roles.id_columns[0] = fallback_ids
    elif fallback_ids:
        roles.add_feature(0, fallback_ids, options, format_location)
    return roles
