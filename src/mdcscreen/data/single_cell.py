"""Single-cell data: AnnData objects, and the sequencing depth that counts are adjusted for."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdcscreen.data.count_detection import (
    GENE_FEATURE_TYPE,
    MAX_GENOTYPE_CODE,
    find_counted_columns,
)
from mdcscreen.data.count_sums import compute_row_totals
from mdcscreen.data.dataset import Dataset, Layout, VariableMetadata
from mdcscreen.data.labels import encode_labels
from mdcscreen.data.messages import format_names
from mdcscreen.data.sources.base import Source
from mdcscreen.data.variables import get_ordered_levels, to_variable
from mdcscreen.errors import InputError, create_unknown_name_error
from mdcscreen.numerics.arrays import Array, Floats

DEPTH_VARIABLE = "log_total_counts"


def build_anndata_dataset(
    adata: Any, create_source: Callable[[Any], Source], layer: str | None
) -> Dataset:
    """Wrap an AnnData object, in memory or backed. `layer` is as in `read`."""
    has_x = "X" in adata.file._file if adata.isbacked else adata.X is not None
    layer_names = [name for name in adata.layers if name is not None]
    layer, is_raw, notes = select_layer(layer, has_x, adata.raw is not None, layer_names)
    container = adata.raw if is_raw else adata
    matrix = container.X if layer is None else adata.layers[layer]
    dataset = Dataset(
        create_source(matrix),
        list(map(str, container.var_names)),
        sample_ids=list(map(str, adata.obs_names)),
        notes=notes,
    )
    obs_readers = {str(name): partial(adata.obs.get, name) for name in adata.obs}
    feature_types = container.var.get("feature_types")
    if feature_types is not None:
        feature_types = to_variable(feature_types, "var")
    return add_cell_metadata(dataset, obs_readers, feature_types)


def select_layer(
    layer: str | None, has_x: bool, has_raw: bool, layer_names: Iterable[str]
) -> tuple[str | None, bool, tuple[str, ...]]:
    """Validate `layer`, for which None means X.

    Returns its key in `layers` (None for X and for `.raw`), whether it is `.raw`, and a note on
    any unused matrices. The spellings ".raw" and "layers/NAME" are never ambiguous.
    """
    attribute_names = [*["X"] * has_x, *["raw"] * has_raw]
    matrices = [(name, f".{name}") for name in attribute_names]
    matrices += [(name, f"layers/{name}") for name in sorted(layer_names)]
    names = [name for name, _ in matrices]
    if layer is None and not has_x:
        available = format_names(names) or "nothing"
        raise InputError(f"the AnnData has no X; for `layer` it has {available}")
    matches = [spellings for spellings in matrices if (layer or ".X") in spellings]
    if not matches:
        raise create_unknown_name_error("`layer`", str(layer), names)
    if len(matches) > 1:
        alternatives = " or ".join(repr(path) for _, path in matches)
        raise InputError(f"`layer` {layer!r} names two matrices; write {alternatives}")
    ((selected_name, selected_path),) = matches
    labels = {path: name if names.count(name) == 1 else path for name, path in matrices}
    selected_label = labels.pop(selected_path)
    note = f"Screened the layer {selected_label!r}, and not {format_names([*labels.values()])}."
    key = selected_name if selected_path.startswith("layers/") else None
    return key, selected_path == ".raw", (note,) if labels else ()


def add_cell_metadata(
    dataset: Dataset, obs_readers: Mapping[str, Callable[[], Any]], feature_types: Array | None
) -> Dataset:
    """Add the cells' variables and the feature types.

    Parameters
    ----------
    dataset
        The matrix, with one row per cell.
    obs_readers
        By name, a function that reads each series. Its error is deferred until that is used.
    feature_types
        Shape (p,), or None if all columns are genes.
    """
    row_count = dataset.shape[0]
    variables = {}
    metadata = {}
    ordered_levels = {}
    for name, read_series in obs_readers.items():
        try:
            series = read_series()
            variables[name] = to_variable(series, repr(name))
            ordered_levels[name] = get_ordered_levels(series)
            if variables[name].shape != (row_count,):
                raise InputError(f"{name!r} in obs does not have one value for each row")
        except InputError as error:
            variables[name] = np.full(row_count, np.nan)
            metadata[name] = VariableMetadata(error=str(error))

    if feature_types is not None and (feature_types != GENE_FEATURE_TYPE).any():
        dataset = _annotate_feature_types(dataset, feature_types)
    return replace(
        dataset,
        variables=variables,
        caveats=metadata,
        ordered_levels=ordered_levels,
        layout=Layout.CELLS,
    )


def add_depth_if_counts(dataset: Dataset, exclude: Collection[str] = ()) -> Dataset:
    """Make the depth a default covariate if `dataset` is a 10x or AnnData matrix of counts.

    The depth counts the non-missing values of the genes. If `exclude` contains `DEPTH_VARIABLE`,
    the values are not treated as counts.
    """
    if dataset.layout is not Layout.CELLS:
        return dataset
    if DEPTH_VARIABLE in exclude:
        # A placeholder, since excluding an unknown name is an error.
        variables = {**dataset.variables, DEPTH_VARIABLE: np.full(dataset.shape[0], np.nan)}
        return replace(
            dataset, variables=variables, layout=Layout.CELLS_WITHOUT_DEPTH, total_counts=None
        )
    if dataset.total_counts is not None:
        return dataset
    row_totals = compute_row_totals(dataset.source, find_counted_columns(dataset))
    # Values of only 0 and 1 are not taken for genotypes: binarized counts also follow the depth.
    if row_totals is None or row_totals.max_value == MAX_GENOTYPE_CODE:
        return dataset
    return attach_depth(dataset, row_totals.totals)


def attach_depth(dataset: Dataset, total_counts: Floats) -> Dataset:
    """Add `DEPTH_VARIABLE` as a default covariate. An existing variable keeps its values."""
    variables = dict(dataset.variables)
    variables.setdefault(DEPTH_VARIABLE, np.log(np.maximum(total_counts, 1)))
    adjustments = {**dataset.adjustments, DEPTH_VARIABLE: "the values are raw counts"}
    return replace(dataset, variables=variables, adjustments=adjustments, total_counts=total_counts)


def detach_depth(dataset: Dataset) -> Dataset:
    """Undo `attach_depth`, so that the depth can be computed again from changed values."""
    if dataset.total_counts is None:
        return dataset
    variables = dict(dataset.variables)
    adjustments = dict(dataset.adjustments)
    del variables[DEPTH_VARIABLE], adjustments[DEPTH_VARIABLE]
    return replace(dataset, variables=variables, adjustments=adjustments, total_counts=None)


def _annotate_feature_types(dataset: Dataset, feature_types: Array) -> Dataset:
    labels, codes = encode_labels(feature_types)
    counts = ", ".join(f"{np.sum(codes == code):,} {label}" for code, label in enumerate(labels))
    return replace(
        dataset,
        annotations={**dataset.annotations, "feature_type": feature_types},
        notes=(*dataset.notes, f"Feature types: {counts}."),
    )
