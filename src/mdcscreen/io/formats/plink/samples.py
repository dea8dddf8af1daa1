"""PLINK's sample files (.fam, .psam), and the phenotype codes that its sheets share with them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdcscreen.data.dataset import VariableMetadata
from mdcscreen.data.numeric_text import is_number
from mdcscreen.data.variables import is_missing
from mdcscreen.errors import InputError
from mdcscreen.io.conventions import PLINK_HEADER_PREFIXES, PLINK_MISSING_CODE
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.streams import BYTE_ORDER_MARK, iterate_records, open_text
from mdcscreen.numerics.arrays import Array

ID_FIELDS = ("FID", "IID", "SID", "PAT", "MAT")
_FAM_FIELDS = ["FID", "IID", "PAT", "MAT", "SEX", "phenotype"]
_UNKNOWN_FAMILY_ID = "0"
_MISSING_PHENOTYPES = {"NA", "na", "NaN", "-9"}
_SEX_LABELS = {
    **dict.fromkeys(["1", "m", "male"], "male"),
    **dict.fromkeys(["2", "f", "female"], "female"),
}


class PlinkSamples(NamedTuple):
    """The fields of a `Dataset` that a sample file determines."""

    sample_ids: list[str]
    full_ids: list[tuple[str, str]]
    variables: dict[str, Array]
    caveats: dict[str, VariableMetadata]
    default_target: str | None
    notes: tuple[str, ...]


def read_samples(path: Path, options: ReadOptions) -> PlinkSamples:
    """Read a .fam or .psam file."""
    min_field_count = 1 if path.suffix == ".psam" else len(_FAM_FIELDS) - 1
    with open_text(path, options.encoding) as lines:
        records = list(
            iterate_records(_blank_leading_comments(lines), min_field_count, comment_prefix="##")
        )
    _, first_fields = records[0]
    has_header = first_fields[0] in PLINK_HEADER_PREFIXES
    names = _FAM_FIELDS
    if has_header:
        names = [first_fields[0].removeprefix("#"), *first_fields[1:]]
        del records[0]
    columns = dict(zip(names, zip(*(fields for _, fields in records), strict=True), strict=False))
    if "IID" not in columns:
        raise InputError("the file lists no samples under IID")

    sample_count = len(records)
    individual_ids = columns["IID"]
    family_ids = columns.get("FID", [_UNKNOWN_FAMILY_ID] * sample_count)
    full_ids = list(zip(family_ids, individual_ids, strict=True))
    are_iids_unique = len(set(individual_ids)) == sample_count
    line_numbers = [line_number for line_number, _ in records]
    variables, caveats = _extract_phenotypes(columns, path, line_numbers, has_header, options)
    default_target = "phenotype" if "phenotype" in variables else None
    sexes = [_SEX_LABELS.get(code.lower()) for code in columns.get("SEX", [""] * sample_count)]
    if "SID" in columns:
        variables["SID"] = np.array(columns["SID"], dtype=object)
    # A phenotype keeps its name, and the field that it hides takes PLINK's.
    variables["FID" if "family" in variables else "family"] = np.array(family_ids, dtype=object)
    if "sex" not in variables or any(sexes):
        variables["SEX" if "sex" in variables else "sex"] = np.array(sexes, dtype=object)
    return PlinkSamples(
        sample_ids=list(individual_ids if are_iids_unique else map("_".join, full_ids)),
        full_ids=full_ids,
        variables=variables,
        caveats=caveats,
        default_target=default_target,
        notes=_format_family_notes(family_ids),
    )


def _blank_leading_comments(lines: Iterator[str]) -> Iterator[str]:
    """Replace each comment before the header by an empty line, which preserves line numbers."""
    for line in lines:
        text = line.lstrip(BYTE_ORDER_MARK).strip()
        if text and (not text.startswith("#") or text.split()[0] in PLINK_HEADER_PREFIXES):
            yield line
            break
        yield ""
    yield from lines


def decode_phenotype(name: str, values: Array) -> tuple[Array, VariableMetadata]:
    """Apply PLINK's codes: -9 and NONE are missing, and 0, 1 and 2 encode controls and cases."""
    if values.dtype == object:
        is_missing_label = (values == "NONE") | (values == str(PLINK_MISSING_CODE))
        return np.where(is_missing_label, np.array(None), values), VariableMetadata()
    is_missing_code = values == PLINK_MISSING_CODE
    note = f"Took -9 in {name!r} as missing, as PLINK does." if is_missing_code.any() else ""
    values = np.where(is_missing_code, np.nan, values)
    codes = set(np.unique(values[~np.isnan(values)]).tolist())
    if not codes <= {0, 1, 2} or codes <= {0}:
        return values, VariableMetadata(note)
    # PLINK's default coding would leave no cases among 0 and 1, so those are its --1 coding.
    control_code = 0 if codes == {0, 1} else 1
    statuses = {control_code: "control", control_code + 1: "case"}
    note = f"Took {control_code} and {control_code + 1} in {name!r} as control and case"
    note += ", and 0 as missing." if 0 in codes and control_code == 1 else "."
    labels = np.array([statuses.get(value) for value in values.tolist()], dtype=object)
    return labels, VariableMetadata(note, numeric_codes=values)


def _extract_phenotypes(
    columns: Mapping[str, Sequence[str]],
    path: Path,
    line_numbers: list[int],
    allows_labels: bool,
    options: ReadOptions,
) -> tuple[dict[str, Array], dict[str, VariableMetadata]]:
    """Return the phenotypes that are not all unknown, and their metadata.

    `path` and `line_numbers` locate an invalid value. `allows_labels` permits categorical columns.
    """
    variables = {}
    caveats = {}
    for name, texts in columns.items():
        if name in (*ID_FIELDS, "SEX"):
            continue
        if options.missing_values:
            texts = ["NA" if options.is_missing_value(text) else text for text in texts]
        values, invalid_index = _parse_phenotype(texts, allows_labels)
        values, metadata = decode_phenotype(name, values)
        if invalid_index is not None:
            metadata = VariableMetadata(
                error=f"{path}: line {line_numbers[invalid_index]}: {name} "
                f"{texts[invalid_index]!r} is not a number; write -9 or NA for a missing value"
            )
        if metadata.error or np.any(~is_missing(values) & (values != 0)):
            variables[name] = values
            caveats[name] = metadata
    if list(variables) == ["PHENO1"]:  # PLINK 2's name for the phenotype of a .fam
        variables["phenotype"] = variables["PHENO1"]
        caveats["phenotype"] = caveats["PHENO1"]
    return variables, caveats


def _parse_phenotype(texts: Sequence[str], allows_labels: bool) -> tuple[Array, int | None]:
    """Return numbers or labels, and the index of the first invalid value if there is one."""
    texts = ["nan" if text in _MISSING_PHENOTYPES else text for text in texts]
    if "_" not in "".join(texts):  # NumPy would parse the label 1_3 as 13.
        with suppress(ValueError):
            return np.array(texts, dtype=np.float64), None
    string_indices = [index for index, text in enumerate(texts) if not is_number(text)]
    labels = np.array([None if text == "nan" else text for text in texts], dtype=object)
    is_categorical = allows_labels and len(string_indices) == len(texts) - texts.count("nan")
    return labels, None if is_categorical else string_indices[0]


def _format_family_notes(family_ids: Sequence[str]) -> tuple[str, ...]:
    sample_count = len(family_ids)
    family_sizes = Counter(family_ids)
    del family_sizes[_UNKNOWN_FAMILY_ID]
    related_count = sum(size for size in family_sizes.values() if 1 < size < sample_count)
    note = f"Family IDs repeat: {related_count:,} of {sample_count:,} samples share one."
    return (note,) if related_count else ()
