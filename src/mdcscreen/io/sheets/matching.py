"""Match the rows of a sample sheet to the rows of a dataset by ID."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdcscreen.data.alignment import find_row_indices
from mdcscreen.data.dataset import Dataset
from mdcscreen.data.identifiers import describe_rewritten_id, format_key, is_id_name
from mdcscreen.data.messages import format_names
from mdcscreen.data.variables import to_labels
from mdcscreen.errors import InputError
from mdcscreen.io.sheets.sheet import SampleSheet
from mdcscreen.io.tables.columns import ParsedColumn, is_unnamed
from mdcscreen.numerics.arrays import Indices


class SampleMatch(NamedTuple):
    """The result of matching a sheet to a dataset."""

    key_name: str  # the sheet's ID column
    sheet_row_indices: Indices  # for each row of the dataset; -1 if the sheet lacks it
    notes: list[str]


class _JoinKeys(NamedTuple):
    """The IDs on both sides of the join: strings, or tuples of PLINK's ID fields."""

    name: str
    dataset_ids: Sequence[Any]
    sheet_ids: Sequence[Any]
    notes: Sequence[str] = ()


def match_samples(dataset: Dataset, sheet: SampleSheet) -> SampleMatch:
    """Find each sample's row in `sheet`, and report the unmatched IDs on both sides."""
    if sheet.plink_ids and dataset.full_ids:
        keys = _select_plink_keys(dataset.full_ids, sheet)
    else:
        keys = _select_keys(dataset, sheet)
    keys = _add_source_ids(keys, dataset, sheet)
    # With features in rows, a sample that the sheet lacks may have been read as an annotation.
    annotation_names = () if dataset.full_ids else dataset.annotations
    _check_no_rewritten_ids([*keys.dataset_ids, *annotation_names], keys.sheet_ids)
    _check_one_row_per_sample(keys)
    row_indices = find_row_indices(keys.dataset_ids, keys.sheet_ids, "the sheet")
    if np.bincount(row_indices[row_indices >= 0]).max() > 1:
        # Several samples share a sheet row. The reverse lookup raises the error that names them.
        find_row_indices(keys.sheet_ids, keys.dataset_ids, "the data")

    notes = list(keys.notes)
    file_name = sheet.path.name
    labels = dataset.sample_ids or keys.dataset_ids
    if dataset_only := [labels[index] for index in np.flatnonzero(row_indices < 0).tolist()]:
        notes.append(f"Samples in the data but not in {file_name}: {format_names(dataset_only)}.")
    unused_indices = np.setdiff1d(np.arange(len(keys.sheet_ids)), row_indices)
    unused_ids = [keys.sheet_ids[index] for index in unused_indices.tolist()]
    unused_labels = set(map(format_key, unused_ids))
    if sheet_only := sorted(unused_labels - {""}):
        notes.append(f"Samples in {file_name} but not in the data: {format_names(sheet_only)}.")
    return SampleMatch(keys.name, row_indices, notes)


def _add_source_ids(keys: _JoinKeys, dataset: Dataset, sheet: SampleSheet) -> _JoinKeys:
    """Extend the keys by PLINK's SID, which tells apart the samples of one individual."""
    column = next((column for column in sheet.columns if column.name == "SID"), None)
    if not (column and sheet.plink_ids and "SID" in dataset.variables):
        return keys

    def extend(ids: Sequence[Any], source_ids: Sequence[str | None]) -> list[tuple[str, ...]]:
        fields = ((key,) if isinstance(key, str) else key for key in ids)
        return [(*key, sid or "0") for key, sid in zip(fields, source_ids, strict=True)]

    dataset_ids = extend(keys.dataset_ids, to_labels(dataset.variables["SID"]).tolist())
    sheet_ids = extend(keys.sheet_ids, column.to_texts())
    if set(dataset_ids).isdisjoint(sheet_ids):
        raise InputError("no sample has the same IID and SID in the sheet as in the data")
    return keys._replace(dataset_ids=dataset_ids, sheet_ids=sheet_ids)


def _check_no_rewritten_ids(dataset_ids: Sequence[Any], sheet_ids: Sequence[Any]) -> None:
    """Raise an error if IDs that are unmatched on both sides seem to denote the same sample."""
    dataset_only = sorted(set(dataset_ids).difference(sheet_ids), key=format_key)
    sheet_only = sorted(set(sheet_ids).difference(dataset_ids), key=format_key)
    if not (dataset_only and sheet_only):
        return
    if description := describe_rewritten_id((dataset_only, sheet_only), ("the data", "the sheet")):
        raise InputError(
            f"the sheet and the data both have unmatched sample IDs, and {description}; write the "
            "IDs identically in both"
        )


def _check_one_row_per_sample(keys: _JoinKeys) -> None:
    """Raise an error for a sheet in long format. A few repeated IDs are a different mistake."""
    row_counts = Counter(keys.sheet_ids)
    repeated_ids = [key for key in keys.dataset_ids if key and row_counts[key] > 1]
    if 2 * len(repeated_ids) > len(row_counts):
        raise InputError(
            f"the sheet has several rows for each sample ({row_counts[repeated_ids[0]]} for "
            f"{format_key(repeated_ids[0])!r}); keep one row per sample, or pivot it to a column "
            "per variable"
        )


def _select_plink_keys(full_ids: Sequence[tuple[str, str]], sheet: SampleSheet) -> _JoinKeys:
    """Match on (FID, IID) if any pair matches, and otherwise on IID."""
    sheet_iids = sheet.plink_ids["IID"]
    notes = []
    if "FID" in sheet.plink_ids:
        sheet_pairs = list(zip(sheet.plink_ids["FID"], sheet_iids, strict=True))
        if not set(full_ids).isdisjoint(sheet_pairs):
            return _JoinKeys("IID", full_ids, sheet_pairs)
        notes.append(f"Matched {sheet.path.name} by IID alone, as no FID matches the data.")
    dataset_iids = [individual_id for _, individual_id in full_ids]
    if set(dataset_iids).isdisjoint(sheet_iids):
        _check_no_rewritten_ids(dataset_iids, sheet_iids)
        raise InputError(
            f"the sheet's IIDs ({format_names(sheet_iids)}) do not match the data's "
            f"({format_names(dataset_iids)})"
        )
    return _JoinKeys("IID", dataset_iids, sheet_iids, notes)


def _select_keys(dataset: Dataset, sheet: SampleSheet) -> _JoinKeys:
    """Match the dataset's sample IDs, or else its row numbers, to one column of the sheet."""
    dataset_ids = list(dataset.sample_ids or _infer_row_numbers(dataset, sheet.columns))
    candidates = [
        column for column in sheet.columns if not sheet.plink_ids or column.name.upper() == "IID"
    ]
    key = _find_id_column(candidates, dataset_ids, dataset.variables)
    file_name = sheet.path.name
    notes = []
    if dataset.sample_ids is None:
        first_number = dataset_ids[0]
        notes.append(
            f"Took {key.name!r} in {file_name} as row numbers, counted from {first_number}."
        )
    elif not key.has_strings:
        notes.append(f"Matched samples by the numbers under {key.name!r} in {file_name}.")
    return _JoinKeys(key.name, dataset_ids, key.to_texts(), notes)


def _find_id_column(
    columns: list[ParsedColumn], sample_ids: Sequence[str], variable_names: Container[str]
) -> ParsedColumn:
    """Find the one column that contains `sample_ids`.

    Ties are broken by name: first one of the dataset's `variable_names`, then a typical ID name,
    then any name.
    """
    expected_ids = set(sample_ids) - {""}
    match_counts = [len(expected_ids.intersection(column.texts)) for column in columns]
    max_count = max(match_counts)
    if not max_count:
        _diagnose_unmatched_sheet(columns, sample_ids)
        raise InputError(
            f"no column contains the data's sample IDs ({format_names(sample_ids)}); they must "
            "match exactly. If those are features, set `features_in_rows`"
        )
    # Numbers can match by coincidence, so a numeric column competes from half the maximum count.
    candidates = [
        column
        for column, count in zip(columns, match_counts, strict=True)
        if (count == max_count if column.has_strings else count > max_count // 2)
    ]
    for is_preferred in (variable_names.__contains__, is_id_name, lambda x: not is_unnamed(x)):
        candidates = [column for column in candidates if is_preferred(column.name)] or candidates
    best, *alternatives = candidates
    for alternative in alternatives:
        if alternative.to_texts() != best.to_texts():
            raise InputError(
                f"both {best.name!r} and {alternative.name!r} could contain the sample IDs; rename "
                "the correct column, and no other, to 'id'"
            )
    return best


def _diagnose_unmatched_sheet(columns: list[ParsedColumn], sample_ids: Sequence[str]) -> None:
    """Raise an error with the cause, if it is known, of no column containing `sample_ids`."""
    if header_ids := [column.name for column in columns if column.name in set(sample_ids) - {""}]:
        raise InputError(
            f"the sheet has the samples in its columns ({format_names(header_ids)}); transpose it "
            "to one row per sample"
        )
    for index, column in enumerate(columns):
        # The values of other columns, such as ages, can resemble a part of an ID by coincidence.
        if is_id_name(column.name) or column.is_id_column() or (index == 0 and column.is_unique):
            _check_no_rewritten_ids(sample_ids, column.texts)


def _infer_row_numbers(dataset: Dataset, columns: list[ParsedColumn]) -> list[str]:
    """Number an array's rows as one of `columns` does.

    The column must contain every row number, or zero-based and one-based numbering are ambiguous.
    """
    if dataset.names is not None:
        raise InputError(
            "the data has no sample IDs to match; add them as its first column, or set "
            "`features_in_rows` if its columns are the samples"
        )
    row_count = dataset.shape[0]
    for start in (0, 1):
        row_numbers = list(map(str, range(start, start + row_count)))
        if any(set(column.texts) == set(row_numbers) for column in columns):
            return row_numbers
    raise InputError(
        f"an array has no sample IDs, so add a column that numbers its {row_count:,} rows"
    )
