"""Checking output paths, and atomic writing."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from mdcscreen.errors import InputError

REPORT_SUFFIXES = ("", ".html", ".htm")


def check_output_path(path: str | os.PathLike[str], input_paths: Iterable[Path] = ()) -> None:
    """Raise `InputError` if `path` cannot be written, or would overwrite one of `input_paths`."""
    if path == "-":
        return
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a directory; give a file name")
    if target.exists() and any(_contains_file(input_path, target) for input_path in input_paths):
        raise InputError(f"cannot write {path}: it is an input; choose another name")
    output_directory = target.resolve().parent
    if not output_directory.is_dir():
        raise InputError(f"cannot write {path}: the directory {target.parent} does not exist")
    modified_paths = [target] if target.exists() else []
    if not _is_stream(target):
        modified_paths.append(output_directory)
    if not all(os.access(modified_path, os.W_OK) for modified_path in modified_paths):
        raise InputError(f"cannot write {path}: permission denied")


def check_report_path(path: str | os.PathLike[str], input_paths: Iterable[Path] = ()) -> None:
    """Do as `check_output_path` does, and refuse a suffix that names a format other than HTML."""
    check_output_path(path, input_paths)
    if Path(path).suffix.lower() not in REPORT_SUFFIXES:
        raise InputError(f"cannot write {path}: a report is HTML, so the name must end in .html")


@contextmanager
def open_atomic_writer(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a temporary text file that replaces `path` if the block succeeds.

    "-" is standard output. A pipe or a device is written directly.
    """
    if path == "-":
        yield sys.stdout
        return
    check_output_path(path)
    try:
        if _is_stream(Path(path)):
            with Path(path).open("w", encoding="utf-8", newline="") as file:
                yield file
        else:
            with _open_replacement(Path(path).resolve()) as file:
                yield file
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def _open_replacement(target: Path) -> Iterator[TextIO]:
    """Open a temporary file in the directory of `target`, and rename it to `target` on success."""
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary_path.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _contains_file(input_path: Path, file_path: Path) -> bool:
    """Return whether `input_path` is the existing `file_path`, or a directory above it."""
    if input_path.is_dir():
        return input_path.resolve() in file_path.resolve().parents
    return input_path.exists() and file_path.samefile(input_path)


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device."""
    return path.exists() and not path.is_file()
