"""Open a file of any supported format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from mdcscreen.data.convert import convert_anndata, is_anndata, to_dataset
from mdcscreen.data.dataset import Dataset, Layout
from mdcscreen.data.messages import format_names
from mdcscreen.data.single_cell import add_depth_if_counts
from mdcscreen.data.sources.disk import wrap_file_errors
from mdcscreen.data.variables import format_label
from mdcscreen.errors import InputError
from mdcscreen.io.formats import excel, plink
from mdcscreen.io.formats.registry import PLINK, detect_format
from mdcscreen.io.missing import apply_missing_values
from mdcscreen.io.options import ReadOptions
from mdcscreen.io.overrides import apply_overrides
from mdcscreen.io.sheets.joining import join_sheet
from mdcscreen.io.sheets.sheet import read_sheet
from mdcscreen.io.streams import STANDARD_INPUT

FilePath = str | PathLike[str]
# An array or a data frame has one of these attributes.
_DATA_KEYS = ("shape", "columns")


def read(
    path: FilePath | Sequence[FilePath] | Any,
    *,
    samples: FilePath | Sequence[FilePath] | None = None,
    layer: str | None = None,
    features_in_rows: bool = False,
    exclude: Iterable[str] = (),
    categorical: Iterable[str] = (),
    encoding: str = "utf-8",
    worksheet: str | None = None,
    missing_values: Iterable[str | float] | str | float | None = None,
) -> Dataset:
    """Open a data file, lazily where its format allows, with its per-sample variables.

    Parameters
    ----------
    path
        Delimited text (also compressed; ``"-"`` is standard input), Excel, Parquet, Feather, .npy,
        Zarr, AnnData, 10x, PLINK 1 or 2, or a GEO series matrix. The suffix selects the format.
        It may also be a list of PLINK sets with the same samples, or any `X` that `screen` takes.
    samples
        A table of further variables, one row per sample, matched to the data by ID; or several.
    layer
        The AnnData layer to screen in place of X, or ``"raw"``. If both `.raw` and a layer of that
        name exist, write ``".raw"`` or ``"layers/raw"``.
    features_in_rows
        The file has a row for each feature and a column for each sample.
    exclude
        Names of columns or variables to drop.
    categorical
        Names of columns or variables whose values are labels, even if they look like numbers.
    encoding
        The encoding of text files.
    worksheet
        The name of the worksheet that holds the data. If the data is not a workbook, the worksheet
        of `samples`.
    missing_values
        Further numbers or strings that mean missing in every column and variable, such as -999 or
        ``"unknown"``. An empty list declares that every number is a real value.

    Returns
    -------
    Dataset
        The `X` argument of `screen`. Its `notes` list what was skipped or used as row labels.

    Raises
    ------
    InputError
        If a file is missing, corrupt or ambiguous. The message names the file and the location.

    See Also
    --------
    screen : Scores the columns, given the name of the response.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "mice.csv")
    ...     _ = path.write_text("mouse;diet;weight\\nm1;lean;20,5\\nm2;rich;31,25\\nm3;lean;NA\\n")
    ...     mice = read(path)
    >>> mice.names, mice.sample_ids
    (['diet', 'weight'], ['m1', 'm2', 'm3'])
    >>> mice.variable("weight").tolist()
    [20.5, 31.25, nan]
    """
    sheet_paths = _to_paths([] if samples is None else samples, "samples")
    options = ReadOptions(
        features_in_rows=features_in_rows,
        exclude=_to_name_set(exclude),
        categorical=_to_name_set(categorical),
        encoding=encoding,
        layer=layer,
        missing_values=_to_missing_values(missing_values),
        worksheet=None if worksheet is None else str(worksheet),
        has_sheet=bool(sheet_paths),
    )
    paths = _to_paths(path, "path") if _is_path_or_paths(path) else []
    sheet_options = _create_sheet_options(options, paths, sheet_paths)
    # With features in rows, the sheets are read first: they distinguish samples from annotations.
    sheets = {
        file: read_sheet(file, sheet_options[file]) for file in sheet_paths if features_in_rows
    }
    sheet_values = [set(column.texts) for sheet in sheets.values() for column in sheet.columns]
    options = replace(options, sheet_values=sheet_values)
    dataset = _read_files(paths, options) if paths else _convert_object(path, options)
    for sheet_path in sheet_paths:
        sheet = sheets.get(sheet_path) or read_sheet(sheet_path, sheet_options[sheet_path], dataset)
        with wrap_file_errors(sheet_path):
            dataset = _record_path(join_sheet(dataset, sheet), sheet_path)
    if missing_values is not None and not options.missing_values:
        dataset = replace(dataset, allows_sentinels=True)
    if features_in_rows:
        dataset = replace(dataset, layout=Layout.FEATURES_IN_ROWS)
    dataset = apply_missing_values(dataset, options)
    dataset = add_depth_if_counts(dataset, options.exclude)
    return apply_overrides(dataset, options)


def _is_path_or_paths(value: Any) -> bool:
    """Return whether `value` names files. Otherwise it is the data, such as a list of rows."""
    if isinstance(value, str | PathLike | Iterator):
        return True
    return isinstance(value, Sequence) and any(isinstance(x, str | PathLike) for x in value)


def _create_sheet_options(
    options: ReadOptions, paths: list[Path], sheet_paths: list[Path]
) -> dict[Path, ReadOptions]:
    """Return each sample sheet's options. `worksheet` applies only if the data is no workbook."""
    if options.worksheet is not None and not any(map(excel.is_workbook, paths + sheet_paths)):
        raise InputError("only a workbook has worksheets; omit `worksheet`")
    if not any(map(excel.is_workbook, paths)):
        return dict.fromkeys(sheet_paths, options)
    return {
        path: replace(
            options, worksheet=None, skipped_worksheet=options.worksheet if path in paths else None
        )
        for path in sheet_paths
    }


def _convert_object(value: Any, options: ReadOptions) -> Dataset:
    if is_anndata(value):
        options.check_not_transposed("AnnData")
        return convert_anndata(value, options.layer)
    if isinstance(value, Iterator) or (isinstance(value, Sequence) and not value):
        raise InputError("`path` is an empty list; did a pattern match no file?")
    if not isinstance(value, Sequence) and not any(hasattr(value, key) for key in _DATA_KEYS):
        raise InputError(f"`path` must name files or be a table, not a {type(value).__name__}")
    if options.features_in_rows:
        raise InputError("`features_in_rows` applies only to files; transpose the data instead")
    options.check_no_layer()
    return to_dataset(value, "`path`")


def _read_files(paths: list[Path], options: ReadOptions) -> Dataset:
    datasets = []
    for path in paths:
        with wrap_file_errors("standard input" if path == STANDARD_INPUT else path):
            file_format = detect_format(path)
            if not file_format.has_layers:
                options.check_no_layer()
            if len(paths) > 1 and file_format is not PLINK:
                names = format_names(list(map(str, paths)))
                raise InputError(f"only PLINK sets are joined, but the files given are {names}")
            datasets.append(_record_path(file_format.read_dataset(path, options), path))
    return plink.concatenate_filesets(datasets) if file_format is PLINK else datasets[0]


def _to_paths(value: Any, parameter_name: str) -> list[Path]:
    is_collection = isinstance(value, Sequence | Iterator) and not isinstance(value, str)
    files = list(value) if is_collection else [value]
    if not all(isinstance(file, str | PathLike) for file in files):
        raise InputError(f"`{parameter_name}` must name files, not be a {type(value).__name__}")
    return [Path(file).expanduser() for file in files]


def _to_name_set(names: Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else map(str, names))


def _to_missing_values(values: Any) -> frozenset[str]:
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return frozenset(format_label(item).strip() for item in items) - {""}


def _record_path(dataset: Dataset, path: Path) -> Dataset:
    """Add `path` to the input files that no output may overwrite."""
    if path == STANDARD_INPUT or path in dataset.paths or plink.is_prefix(path):
        return dataset
    return replace(dataset, paths=(*dataset.paths, path))
