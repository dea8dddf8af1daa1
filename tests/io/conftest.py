import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mdcscreen.data.sources import chunked, compressed, disk
from mdcscreen.data.sources.base import to_dense
from mdcscreen.io import read


@pytest.fixture(scope="session")
def read_source():
    """Return a function that reads a whole source, span by span, from two threads."""

    def read_source(source):
        boundaries = source.get_span_boundaries().tolist()
        assert (boundaries[0], boundaries[-1]) == (0, source.shape[1])
        with ThreadPoolExecutor(2) as pool:
            return np.hstack(
                [to_dense(span) for span in pool.map(source.read, boundaries, boundaries[1:])]
            )

    return read_source


@pytest.fixture(scope="session")
def check_disk_source(read_source):
    """Return a function that checks the `DiskSource` contract against the expected values."""

    def check_source(source, expected):
        assert source.shape == expected.shape
        pickled = pickle.dumps(source)
        assert len(pickled) < 3000
        column_count = expected.shape[1]
        for copy in (source, pickle.loads(pickled)):
            np.testing.assert_array_equal(read_source(copy), expected)
            np.testing.assert_array_equal(
                to_dense(copy.read(1, column_count - 1)), expected[:, 1:-1]
            )
            for column_indices in (
                np.array([column_count - 1, 0, column_count // 2, 0]),
                np.arange(0),
            ):
                np.testing.assert_array_equal(
                    copy.take(column_indices), expected[:, column_indices]
                )

    return check_source


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read_text(write_file):
    def read_text(content, sheet=None, **options):
        return read(
            write_file(content), samples=sheet and write_file(sheet, "sheet.csv"), **options
        )

    return read_text


@pytest.fixture
def small_spans(monkeypatch):
    """Make small arrays behave as large ones do: many spans and many row blocks."""
    monkeypatch.setattr(disk, "SPAN_BYTES", 1)
    monkeypatch.setattr(chunked, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(chunked, "MAX_SPAN_BYTES", 4000)
    monkeypatch.setattr(compressed, "SPAN_ENTRIES", 60)
    monkeypatch.setattr(compressed, "ROW_BLOCK_ENTRIES", 100)


@pytest.fixture
def run_plink2(tmp_path):
    if not shutil.which("plink2"):
        pytest.skip("needs plink2")

    def run_plink2(*arguments):
        command = ["plink2", *arguments, "--memory", "700", "--out", tmp_path / "out"]
        subprocess.run(command, check=True, capture_output=True)
        return tmp_path / "out"

    return run_plink2
