"""The effect fields of a result's table, computed on first access."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.stats.effects.summaries import FieldBatch, create_empty_fields


class EffectTable:
    """The fields of `create_empty_fields`, by table row. It is thread-safe.

    Parameters
    ----------
    row_count
        The number of table rows: columns for `screen`, pairs for `screen_each`.
    compute_rows
        Takes sorted indices of table rows, and yields fields by position among those indices. If
        it reads X rather than a copy, call `compute_all` at once. It is released, with the copies
        that it holds, when no row is pending.
    pending_rows
        The sorted indices of the rows that need `compute_rows`. The default is all rows.
    create_fields
        Takes `row_count`, and creates the fields that `compute_rows` then fills in.
    leading_rows
        If given, rows are computed in two groups, these and then all others, so that rounding
        does not depend on the order of access. Otherwise only the requested rows are computed.
    """

    def __init__(
        self,
        row_count: int,
        compute_rows: Callable[[Indices], Iterable[FieldBatch]],
        pending_rows: Indices | None = None,
        create_fields: Callable[[int], dict[str, Array]] = create_empty_fields,
        leading_rows: Indices | None = None,
    ) -> None:
        self._row_count = row_count
        self._pending_rows = np.arange(row_count) if pending_rows is None else pending_rows
        self._compute_rows: Callable[[Indices], Iterable[FieldBatch]] | None = compute_rows
        self._create_fields: Callable[[int], dict[str, Array]] | None = create_fields
        self._leading_rows = leading_rows
        self._fields = dict[str, Array]()
        self._lock = threading.Lock()

    def get_fields(self, row_indices: Indices) -> dict[str, Array]:
        """Return copies of the fields at `row_indices`, computing them if they are pending."""
        self._compute_pending_rows(row_indices)
        fields = {name: cells[row_indices] for name, cells in self._fields.items()}
        if not np.isnan(fields["n"]).any():
            fields["n"] = fields["n"].astype(np.int64)
        return fields

    def count_pending_rows(self, row_indices: Indices) -> int:
        """Count the rows that `get_fields` would have to compute for `row_indices`."""
        return int(np.count_nonzero(self._mark_requested_rows(row_indices)))

    def compute_all(self) -> None:
        """Compute every pending row, and release `compute_rows`."""
        self._compute_pending_rows(self._pending_rows)

    def _mark_requested_rows(self, row_indices: Indices) -> Array:
        """Return a mask over the pending rows, true for those that `row_indices` needs."""
        is_requested = np.full(self._row_count, False)
        is_requested[row_indices] = True
        is_requested = is_requested[self._pending_rows]
        if self._leading_rows is None or not is_requested.any():
            return is_requested
        is_leading = np.isin(self._pending_rows, self._leading_rows)
        return is_leading if is_leading[is_requested].all() else np.full(len(is_leading), True)

    def _compute_pending_rows(self, row_indices: Indices) -> None:
        with self._lock:
            if self._create_fields is not None:
                self._fields = self._create_fields(self._row_count)
                self._create_fields = None
            if self._compute_rows is None:
                return
            is_requested = self._mark_requested_rows(row_indices)
            requested_rows = self._pending_rows[is_requested]
            if len(requested_rows):
                for positions, fields in self._compute_rows(requested_rows):
                    for name, cells in fields.items():
                        self._fields[name][requested_rows[positions]] = cells
            self._pending_rows = self._pending_rows[~is_requested]
            if not len(self._pending_rows):
                self._compute_rows = None

    def __getstate__(self) -> dict[str, Any]:
        self.compute_all()
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
