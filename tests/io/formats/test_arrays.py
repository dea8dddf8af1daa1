""".npy, Zarr and ChunkedSource."""

import json
import os
import pickle

import numpy as np
import pytest
import zarr
from numpy.lib.format import write_array_header_1_0
from numpy.testing import assert_array_equal

from mdcscreen.data.sources import chunked
from mdcscreen.data.sources.chunked import ChunkedSource
from mdcscreen.errors import InputError
from mdcscreen.io import read

pytestmark = pytest.mark.usefixtures("small_spans")


@pytest.fixture
def X(rng):
    return rng.normal(size=(40, 33))


@pytest.fixture
def npy_path(tmp_path, X):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("memory", [2**30, 100])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("order", "dtype"), [("C", ">f8"), ("F", "f4"), ("C", "i2")])
def test_npy(tmp_path, X, check_disk_source, monkeypatch, order, dtype, transposed, memory):
    monkeypatch.setattr(chunked, "get_memory_size", lambda: memory)
    X = (100 * X).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", X)
    check_disk_source(
        read(tmp_path / "x.npy", features_in_rows=transposed).source, X.T if transposed else X
    )


@pytest.mark.parametrize("view", [np.s_[3:, 5:], np.s_[::-2, ::3]])
def test_memory_map_view_pickles_as_a_file_offset(npy_path, X, check_disk_source, view):
    check_disk_source(ChunkedSource(np.load(npy_path, mmap_mode="r")[view]), X[view])


def test_copy_on_write_changes_survive_pickling(npy_path):
    X = np.load(npy_path, mmap_mode="c")
    X[0, 0] = 99
    assert pickle.loads(pickle.dumps(ChunkedSource(X))).read(0, 1)[0, 0] == 99


def test_exclude_preserves_default_column_names(npy_path, X, read_source):
    data = read(npy_path, exclude=["x1"])
    assert data.names[:2] == ["x0", "x2"]
    assert_array_equal(read_source(data.source), np.delete(X, 1, axis=1))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}]]), "has dtype object"),
        (np.ones((2, 2), complex), "has dtype complex"),
        (np.ones(5), "must have rows and columns"),
        (np.ones((0, 5)), "empty"),
    ],
)
def test_unsupported_arrays_are_rejected(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=rf"x\.npy: .*{message}"):
        read(tmp_path / "x.npy")


def test_shapes_exceeding_memory_are_rejected(tmp_path):
    shape = (10, 10**14)
    with (tmp_path / "x.npy").open("wb") as file:
        write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    zarr.create_array(tmp_path / "x.zarr", shape=shape, chunks=(10, 10), dtype="f8")
    for name in ("x.npy", "x.zarr"):
        with pytest.raises(InputError, match="GB of memory"):
            read(tmp_path / name)


def test_npy_truncated_before_or_after_opening(npy_path):
    source = read(npy_path).source
    os.truncate(npy_path, 500)
    for operation in (lambda: source.read(0, 5), lambda: read(npy_path)):
        with pytest.raises(InputError, match=r"x\.npy: .*truncated"):
            operation()


@pytest.mark.parametrize(
    ("chunks", "version", "transposed"),
    [((40, 2), 3, False), ((25, 10), 2, False), ((15, 20), 3, False), ((40, 9), 3, True)],
)
def test_zarr(tmp_path, X, check_disk_source, chunks, version, transposed):
    zarr.create_array(tmp_path / "x", data=X, chunks=chunks, zarr_format=version)
    data = read(tmp_path / "x", features_in_rows=transposed)
    check_disk_source(data.source, X.T if transposed else X)
    assert data.notes == ()


@pytest.mark.parametrize("chunks", [(40, 3), (5, 33), (20, 20)])
def test_every_value_is_fetched_once(X, read_source, chunks):
    class CountingArray:
        shape = X.shape
        dtype = X.dtype
        fetched = np.zeros(X.shape)

        def __getitem__(self, key):
            assert all(
                (part.start or 0) % size == 0 for part, size in zip(key, chunks, strict=True)
            )
            self.fetched[key] += 1
            return X[key]

    CountingArray.chunks = chunks
    assert_array_equal(read_source(ChunkedSource(CountingArray())), X)
    assert np.all(CountingArray.fetched == 1)


def test_incomplete_column_cache_is_not_used(tmp_path, X, read_source):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(5, 33))
    chunk = tmp_path / "x.zarr/c/6/0"
    original_bytes = chunk.read_bytes()
    chunk.write_bytes(b"junk")
    source = read(tmp_path / "x.zarr").source
    with pytest.raises(InputError, match="damaged"):
        read_source(source)
    chunk.write_bytes(original_bytes)
    assert_array_equal(read_source(source), X)


def test_damaged_and_absent_chunks(tmp_path, X):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(40, 11))
    (tmp_path / "x.zarr/c/0/1").write_bytes(b"junk")
    (tmp_path / "x.zarr/c/0/2").unlink()
    data = read(tmp_path / "x.zarr")
    assert data.notes == ("1 of 3 chunks are not stored and read as 0.0.",)
    with pytest.raises(InputError, match=r"x\.zarr: the file is damaged"):
        data.source.read(11, 22)


@pytest.mark.parametrize(
    ("codec", "message"),
    [
        (
            {"dtype": "|O", "fill_value": None, "filters": [{"id": "vlen-utf8"}, {"id": "pickle"}]},
            "contains pickles",
        ),
        ({"filters": [{"id": "pickle"}]}, "'pickle'"),  # Zarr itself rejects this one.
    ],
)
def test_zarr_with_pickle_codec_is_rejected(tmp_path, X, codec, message):
    zarr.create_array(tmp_path / "x.zarr", data=X, zarr_format=2)
    metadata = tmp_path / "x.zarr/.zarray"
    modified = json.loads(metadata.read_text()) | codec
    metadata.write_text(json.dumps(modified))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.zarr")


def test_zarr_group_error_lists_its_arrays(tmp_path, X):
    zarr.open_group(tmp_path / "x.zarr").create_array("counts", data=X)
    with pytest.raises(InputError, match="one array in it: 'counts'"):
        read(tmp_path / "x.zarr")
