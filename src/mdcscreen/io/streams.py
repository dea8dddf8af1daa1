"""Text streams from a file or standard input, with transparent decompression."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from mdcscreen.errors import InputError

STANDARD_INPUT = Path("-")
BYTE_ORDER_MARK = "\ufeff"
# File suffix: (magic number, standard library module).
COMPRESSION_FORMATS = {
    ".gz": (b"\x1f\x8b", "gzip"),
    ".bz2": (b"BZh", "bz2"),
    ".xz": (b"\xfd7zXZ", "lzma"),
    ".zst": (b"\x28\xb5\x2f\xfd", "compression.zstd"),
}
_MAX_INSPECTED_CHARACTERS = 1000


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open `path` with universal newlines. Compression is detected from the magic number."""
    with ExitStack() as stack:
        binary_stream: Any = (
            sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        )
        if not hasattr(binary_stream, "peek"):
            binary_stream = io.BufferedReader(io.BytesIO(binary_stream.read()))
        for magic_number, module_name in COMPRESSION_FORMATS.values():
            if binary_stream.peek(len(magic_number)).startswith(magic_number):
                binary_stream = stack.enter_context(import_module(module_name).open(binary_stream))
        try:
            text_stream = io.TextIOWrapper(binary_stream, encoding)
        except LookupError:
            raise InputError(f"`encoding` {encoding!r} is unknown; try cp1252 or utf-16") from None
        stack.callback(text_stream.detach)  # Otherwise the wrapper would close standard input.
        try:
            yield text_stream
        except UnicodeError:
            raise InputError(
                f"the file is not valid {encoding} text; set `encoding`, such as cp1252 or utf-16"
            ) from None


def read_first_line(path: Path) -> str:
    """Return the start of the first line, to detect a format. Any bytes are accepted as Latin-1."""
    with open_text(path, "latin-1") as stream:
        line = stream.readline(_MAX_INSPECTED_CHARACTERS)
    return line.removeprefix(BYTE_ORDER_MARK.encode().decode("latin-1"))


def remove_compression_suffix(path: Path) -> Path:
    """Return `path` without a suffix such as .gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_FORMATS else path


def iterate_records(
    lines: Iterable[str], min_field_count: int, comment_prefix: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the whitespace-separated fields of each record.

    Every record must have the field count of the first, which is at least `min_field_count`.
    Blank lines and lines that start with `comment_prefix` are skipped.
    """
    field_count = 0
    for line_number, line in enumerate(lines, start=1):
        fields = line.lstrip(BYTE_ORDER_MARK).split()
        if not fields or fields[0].startswith(comment_prefix):
            continue
        field_count = field_count or max(len(fields), min_field_count)
        if len(fields) != field_count:
            raise InputError(f"line {line_number} has {len(fields)} fields, not {field_count}")
        yield line_number, fields
    if not field_count:
        raise InputError("the file is empty")
