"""Arrow tables that are loaded whole: IPC files and streams, Feather, and Parquet in parts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mdcscreen.data.messages import format_names
from mdcscreen.errors import InputError

IPC_SUFFIXES = (".feather", ".arrow", ".arrows", ".ipc")
PARQUET_SUFFIXES = (".parquet", ".pq")
# The magic numbers of Feather 2, which is the IPC file format, and of Feather 1. A stream has none.
_FEATHER_MAGIC_NUMBERS = (b"ARROW1", b"FEA1")


def read_ipc_table(path: Path) -> Any:
    """Read an IPC file, an IPC stream or a Feather 1 file."""
    from pyarrow import feather, ipc

    with path.open("rb") as file:
        is_feather = file.peek().startswith(_FEATHER_MAGIC_NUMBERS)
    return feather.read_table(path) if is_feather else ipc.open_stream(path).read_all()


def iterate_parts(directory: Path) -> Iterator[Path]:
    """Yield the Parquet files in `directory` and in its subdirectories named key=value.

    As in Arrow, names that start with "_" or "." are skipped.
    """
    has_parquet_suffix = directory.suffix.lower() in PARQUET_SUFFIXES
    for path in sorted(directory.iterdir()):
        if path.name.startswith(("_", ".")):
            continue
        if not path.is_dir():
            if path.suffix.lower() in PARQUET_SUFFIXES or (has_parquet_suffix and not path.suffix):
                yield path
        elif "=" in path.name or has_parquet_suffix:
            yield from iterate_parts(path)


def read_partitioned_table(directory: Path) -> tuple[Any, tuple[str, ...]]:
    """Read all parts as one table, with notes. A column is missing in the parts that lack it."""
    from pyarrow import dataset, parquet, unify_schemas

    paths = list(iterate_parts(directory))
    if not paths:
        raise InputError("the directory contains no Parquet file")
    schemas = [parquet.read_schema(path) for path in paths]
    name_sets = [set(schema.names) for schema in schemas]
    all_names = set.union(*name_sets)
    partial_names = format_names(sorted(all_names - set.intersection(*name_sets)))
    if all_names not in name_sets:
        raise InputError(
            f"the Parquet files are not parts of one table, as they differ in {partial_names}; "
            "give the path of one file"
        )
    try:
        schema = unify_schemas(schemas, promote_options="permissive")
    except TypeError as error:
        raise InputError(f"a column has different types in different parts ({error})") from None

    files = list(map(str, paths))
    options: dict[str, Any] = {"format": "parquet", "partition_base_dir": str(directory)}
    # Polars stores the partition keys in the files too. Other writers store them only in the paths.
    keys = {part.partition("=")[0] for part in paths[0].relative_to(directory).parts if "=" in part}
    if not keys <= all_names:
        discovery = dataset.HivePartitioning.discover(infer_dictionary=True)
        options["partitioning"] = dataset.dataset(
            files, partitioning=discovery, **options
        ).partitioning
        schema = unify_schemas([schema, options["partitioning"].schema])
    table = dataset.dataset(files, schema=schema, **options).to_table()
    note = f"Read as missing in the parts that lack them: {partial_names}."
    return table, (note,) if partial_names else ()
