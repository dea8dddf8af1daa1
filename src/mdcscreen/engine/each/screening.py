"""The entry point of the package: select pairs, and prepare what describes them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mdcscreen.data.dataset import Dataset
from mdcscreen.engine.column_model import compute_change_fields
from mdcscreen.engine.each.class_sums import ClassSums, compute_class_sums
from mdcscreen.engine.each.mapping import ResponseMapper
from mdcscreen.engine.each.responses import FittedResponse, ResponseSet
from mdcscreen.engine.each.scoring import SERIAL_EXECUTOR
from mdcscreen.engine.each.selection import select_pairs
from mdcscreen.engine.pairs.cutoffs import PairSelection
from mdcscreen.engine.pairs.pair_list import PairList
from mdcscreen.numerics.arrays import Array, Indices
from mdcscreen.stats.effects.options import FieldOptions
from mdcscreen.stats.effects.shapes import compute_shape_level
from mdcscreen.stats.effects.summaries import FieldBatch, summarize_source


class ScreenedPairs(NamedTuple):
    """Everything from which an `EachResult` is built."""

    responses: ResponseSet
    selection: PairSelection
    class_sums: ClassSums | None  # of markers
    compute_effects: Callable[[Indices], Iterator[FieldBatch]]  # takes indices of selected pairs
    is_detached: bool  # whether `compute_effects` uses only copies, and so may be called later


def screen_pairs(responses: ResponseSet) -> ScreenedPairs:
    """Screen every pair of one of `responses` and a column."""
    mapper = ResponseMapper.from_responses(responses)
    selection = select_pairs(responses, mapper)
    pairs = PairList(selection.pairs.response_indices, selection.pairs.column_indices)
    class_sums = None
    if responses.are_classes:
        class_sums = compute_class_sums(responses, mapper, np.unique(pairs.column_indices))
    detached_mapper = mapper.create_detached_copy(pairs, responses)
    shape_level = compute_shape_level(responses.settings.keep, responses.inputs.data.shape[1])
    options = responses.settings.create_field_options(responses.inputs.data)
    compute_effects = partial(
        _compute_effects,
        detached_mapper or mapper,
        pairs,
        responses.are_classes,
        shape_level,
        options,
    )
    is_detached = detached_mapper is not None
    return ScreenedPairs(responses, selection, class_sums, compute_effects, is_detached)


def _compute_effects(
    mapper: ResponseMapper,
    pairs: PairList,
    are_classes: bool,
    shape_level: float,
    options: FieldOptions,
    pair_indices: Indices,
) -> Iterator[FieldBatch]:
    def summarize_response(response: FittedResponse, columns: Dataset) -> dict[str, Array]:
        marker_class = response.name if are_classes else None
        fields = summarize_source(response.null_model, columns, marker_class, shape_level, options)
        return fields | compute_change_fields(response.null_model, columns, SERIAL_EXECUTOR)

    return mapper.map_responses(summarize_response, pairs.take(pair_indices), "Fitting")
