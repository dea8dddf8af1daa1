"""The x coordinate of each column: its position on a genome or a spectrum, or its index."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.results.result import Result

NUMBERED_NAME_PATTERN = re.compile(r"(\D*?)(-?\d+\.?\d*)(.*)")
QUANTITY_BY_UNIT = {"nm": "Wavelength", "µm": "Wavelength", "cm-1": "Wavenumber", "Hz": "Frequency"}


class ColumnPositions(NamedTuple):
    """Each column's x coordinate, and how to label that axis."""

    x: Floats
    label: str
    is_continuous: bool = False  # whether a line may connect neighboring columns
    chromosomes: Indices | None = None  # each column's, numbered in order of first appearance
    ticks: Mapping[str, float] | None = None  # the midpoint of each chromosome


def compute_positions(result: Result) -> ColumnPositions:
    """Use chromosomes and positions if there are any, else numbers in the names, else indices."""
    annotations = result.reading.annotations
    if {"chromosome", "position"} <= annotations.keys():
        return _compute_genome_positions(annotations["chromosome"], annotations["position"])
    if result.reading.names and (positions := _parse_positions(result.reading.names)):
        return positions
    return ColumnPositions(np.arange(len(result.scores), dtype=np.float64), "Column index")


def _parse_positions(names: Sequence[str]) -> ColumnPositions | None:
    """Parse names, such as "900 nm", that differ only in a strictly monotone number."""
    if not (match := NUMBERED_NAME_PATTERN.fullmatch(names[0])):
        return None
    prefix, _, suffix = match.groups()
    try:
        x = np.array([float(name.removeprefix(prefix).removesuffix(suffix)) for name in names])
    except ValueError:
        return None
    if not (np.isfinite(x).all() and ((np.diff(x) > 0).all() or (np.diff(x) < 0).all())):
        return None
    unit = (suffix or prefix).strip(" _.()[]")
    if unit in QUANTITY_BY_UNIT:
        return ColumnPositions(x, f"{QUANTITY_BY_UNIT[unit]} ({unit})", is_continuous=True)
    is_enumeration = not (x % 1).any() and (prefix or abs(x[0]) <= 1)  # such as V1, V2, ...
    if is_enumeration:
        return ColumnPositions(x, "Column number")
    return ColumnPositions(x, f"Column ({unit})" if unit else "Column", is_continuous=True)


def _compute_genome_positions(chromosome: Array, position: Array) -> ColumnPositions:
    """Concatenate the chromosomes along one axis."""
    run_starts = np.flatnonzero(np.r_[True, chromosome[1:] != chromosome[:-1]])
    code_by_label = dict[str, int]()
    run_codes = [
        code_by_label.setdefault(str(label), len(code_by_label)) for label in chromosome[run_starts]
    ]
    codes = np.repeat(run_codes, np.diff(run_starts, append=len(chromosome)))
    if len(code_by_label) == 1 and (position > 0).any():
        megabases = _interpolate_unknown_positions(position) / 1e6
        return ColumnPositions(megabases, f"Position on chromosome {chromosome[0]} (Mb)")

    split_points = np.cumsum(np.bincount(codes))[:-1]
    members = np.split(np.argsort(codes, kind="stable"), split_points)
    local_positions = [_interpolate_unknown_positions(position[indices]) for indices in members]
    chromosome_spacing = max(sum(map(np.ptp, local_positions)), 1) / len(members) / 10
    x = np.empty(len(codes))
    ticks = {}
    offset = 0.0
    for label, indices, positions in zip(code_by_label, members, local_positions, strict=True):
        x[indices] = offset + positions - positions.min()
        ticks[label] = offset + np.ptp(positions) / 2
        offset += np.ptp(positions) + chromosome_spacing
    return ColumnPositions(x, "Chromosome", chromosomes=codes, ticks=ticks)


def _interpolate_unknown_positions(position: Array) -> Floats:
    """Interpolate each unknown position (0 or less) from its neighbors in input order."""
    indices = np.arange(len(position), dtype=np.float64)
    is_known = position > 0
    if not is_known.any():
        return indices
    return np.asarray(np.interp(indices, indices[is_known], position[is_known]))
