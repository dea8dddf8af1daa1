"""Options that several commands share, and the data set and response that they specify."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mdcscreen.errors import InputError

if TYPE_CHECKING:
    from mdcscreen.data.dataset import Dataset

Command = Callable[..., None]

# A response with this many distinct integer values could be either class labels or numbers.
_AMBIGUOUS_LEVEL_COUNTS = range(3, 11)
_MAX_SUGGESTED_NAMES = 5

tau_option = click.option(
    "--tau",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Screen for this quantile, such as 0.75, instead of the mean. Repeat it for several.",
)


class KeepType(click.ParamType[int | str]):
    """A positive count, or the word in_model."""

    name = "count"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | str:
        if value == "in_model":
            return "in_model"
        if not str(value).isdecimal() or not int(value):
            self.fail(f"{value!r} is neither a positive count nor in_model.", param, ctx)
        return int(value)


keep_option = click.option(
    "--keep",
    type=KeepType(),
    metavar="N",
    help="Keep N, or with in_model, the columns that a search chose. [default: n / log n]",
)
seed_option = click.option(
    "--seed", "--rng", "rng", type=click.IntRange(0), metavar="N", help="The random seed."
)
jobs_option = click.option(
    "--n-jobs", type=int, metavar="N", help="Threads; -2 is all cores but one. [default: all cores]"
)
progress_option = click.option(
    "--progress/--no-progress",
    default=None,
    help="Show a progress bar. [default: on a terminal, when the work is long]",
)
counts_option = click.option(
    "--counts/--no-counts",
    default=None,
    help="The values are counts whose row totals are arbitrary. [default: for whole numbers from "
    "10x, AnnData or --features-in-rows]",
)
event_option = click.option(
    "--event", metavar="NAME", help="The column that is 1 for an observed time, 0 if censored."
)


def create_names_option(*flags: str, help: str) -> Callable[[Command], Command]:
    """Declare an option that takes column names, repeated or separated by commas."""
    return click.option(*flags, multiple=True, metavar="NAMES", help=help)


def create_table_option(*flags: str, content: str) -> Callable[[Command], Command]:
    """Declare an option that names the file to which a table of `content` is written."""
    formats = ".csv or .tsv (also .gz), .parquet or .xlsx; - is CSV on standard output"
    return click.option(*flags, metavar="FILE", help=f"Write {content} as {formats}.")


output_option = create_table_option("--output", "-o", content="every column")
covariates_option = create_names_option(
    "--covariates",
    "--covariate",
    help="Score columns by what they add to these, such as age,PC1-PC10.",
)
_DATA_OPTIONS = [
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    create_names_option("--target", "-t", help="The response. Give several names for several."),
    click.option(
        "--classes/--no-classes", default=None, help="Read a numeric response as class labels."
    ),
    click.option(
        "--samples",
        "sheets",
        multiple=True,
        metavar="FILE",
        help="A sheet of per-sample variables, matched by ID. Repeat it for several.",
    ),
    click.option("--layer", metavar="NAME", help="Screen this AnnData layer, or raw, and not X."),
    click.option("--worksheet", metavar="NAME", help="The worksheet of FILE that holds the data."),
    click.option(
        "--missing-values",
        multiple=True,
        metavar="LIST",
        help="Further codes that mean missing, such as -1,-999; '' if every number is real.",
    ),
    click.option("--features-in-rows", is_flag=True, help="FILE has a column for each sample."),
    create_names_option("--exclude", help="Exclude these columns."),
    create_names_option("--categorical", help="Read these columns' numbers as labels."),
    click.option(
        "--encoding", default="utf-8", show_default=True, help="The encoding of text files."
    ),
]


@dataclass(frozen=True)
class DataRequest:
    """The command-line options that specify the data set and the response."""

    files: tuple[str, ...]
    target: tuple[str, ...]
    classes: bool | None
    sheets: tuple[str, ...]
    layer: str | None
    worksheet: str | None
    missing_values: tuple[str, ...]
    features_in_rows: bool
    exclude: tuple[str, ...]
    categorical: tuple[str, ...]
    encoding: str

    @property
    def paths(self) -> list[Path]:
        """The paths of the data files and the sample sheets."""
        return list(map(Path, (*self.files, *self.sheets)))

    def read(self) -> Dataset:
        """Open the data set."""
        from mdcscreen.io import read

        return read(
            self.files,
            samples=self.sheets,
            layer=self.layer,
            worksheet=self.worksheet,
            missing_values=list(split_names(self.missing_values)) if self.missing_values else None,
            features_in_rows=self.features_in_rows,
            exclude=split_names(self.exclude),
            categorical=split_names(self.categorical),
            encoding=self.encoding,
        )

    def read_with_labels(self, name: str) -> Dataset:
        """Open the data set, with the variable `name` as typed, so that 1.1 and 1.10 differ."""
        quoted_name = '"{}"'.format(name.replace('"', '""'))
        try:
            return replace(self, categorical=(*self.categorical, quoted_name)).read()
        except InputError:
            # `categorical` needs the exact letter case, which only the opened data set can tell.
            if "-" in self.files or (exact_name := self.read().resolve_names(name)[0]) == name:
                raise
        return self.read_with_labels(exact_name)

    def resolve_response_names(self, data: Dataset, is_numeric: bool = False) -> tuple[str, ...]:
        """Return the names of the responses in `data`.

        A single response with a few integer values needs --classes or --no-classes, unless another
        option implies that it `is_numeric`.
        """
        import numpy as np

        names = split_names(self.target or filter(None, [data.default_target]), data)
        if not names:
            known_names = [*data.variables, *(data.names or ())[:_MAX_SUGGESTED_NAMES]]
            suggestions = ", ".join(map(repr, known_names[:_MAX_SUGGESTED_NAMES]))
            raise InputError(
                f"name the response with `target`; the names include {suggestions or 'none'}"
            )
        values = data.variable(names[0])
        if values.dtype == object and self.classes is False:
            raise InputError(f"{names[0]!r} contains labels, so --no-classes cannot apply")
        if values.dtype != object and self.classes is None and len(names) == 1 and not is_numeric:
            levels = np.unique(values[np.isfinite(values)])
            if len(levels) in _AMBIGUOUS_LEVEL_COUNTS and not (levels % 1).any():
                raise InputError(
                    f"{names[0]!r} has only {len(levels)} distinct integer values; specify whether "
                    "they are class labels (--classes) or numbers (--no-classes)"
                )
        return names


def add_data_options(command: Command) -> Command:
    """Add the options of `DataRequest` to `command`, which receives one as its first argument."""

    @wraps(command)
    def call_with_request(**options: Any) -> None:
        request = DataRequest(*(options.pop(field.name) for field in fields(DataRequest)))
        command(request, **options)

    decorated: Command = call_with_request
    for add_option in reversed(_DATA_OPTIONS):
        decorated = add_option(decorated)
    return decorated


def split_names(arguments: Iterable[str], data: Dataset | None = None) -> tuple[str, ...]:
    """Split each of `arguments` at commas as a CSV row, unless it is itself a name in `data`.

    With `data`, letter case and ranges such as PC1-PC10 are resolved too.
    """
    import csv

    names: list[str] = []
    for text in arguments:
        if data and "," in text and (text in data.variables or text in (data.names or ())):
            names.append(text)
        else:
            names += next(csv.reader([text], skipinitialspace=True))
    if data is None:
        return tuple(names)
    return tuple(resolved for name in names for resolved in data.resolve_names(name))
