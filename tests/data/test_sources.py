import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from mdcscreen.data.convert import to_dataset
from mdcscreen.data.sources import sparse
from mdcscreen.data.sources.base import to_dense
from mdcscreen.data.sources.copies import iter_column_copies


@pytest.fixture
def counts(rng):
    return rng.poisson(0.5, size=(30, 200)).astype(np.int16)


@pytest.mark.parametrize("convert", [np.copy, scipy.sparse.csc_array, scipy.sparse.csr_array])
@pytest.mark.parametrize("column_indices", [[3, 4, 150], range(200)])
def test_copied_columns_keep_their_dtype_and_share_no_memory(counts, convert, column_indices):
    X = convert(counts)
    ((_, copy),) = iter_column_copies(to_dataset(X).source, np.array(column_indices), 2**20)
    X *= 0
    assert copy.dtype == np.int16
    assert_array_equal(to_dense(copy), counts[:, column_indices])


def test_column_copies_are_batched(counts, monkeypatch):
    monkeypatch.setattr("mdcscreen.data.sources.base.BLOCK_VALUES", 100)
    column_indices = np.arange(0, 200, 3)
    batches = list(iter_column_copies(to_dataset(counts).source, column_indices, max_bytes=1))
    assert len(batches) > 1
    assert_array_equal(np.concatenate([indices for indices, _ in batches]), column_indices)
    assert_array_equal(np.hstack([values for _, values in batches]), counts[:, column_indices])


def test_csr_matrix_is_read_in_place_only_if_a_copy_does_not_fit(counts, monkeypatch):
    X = scipy.sparse.csr_array(counts)
    copied = to_dataset(X).source
    monkeypatch.setattr(sparse, "get_memory_size", lambda: X.data.nbytes)
    monkeypatch.setattr(sparse, "_compute_span_width", lambda *_: 48)
    in_place = to_dataset(X).source
    X.data *= 2
    assert_array_equal(copied.read(0, 200).toarray(), counts)
    for start, stop in [(0, 48), (48, 96), (192, 200), (5, 6), (40, 150), (0, 200)]:
        assert_array_equal(in_place.read(start, stop).toarray(), 2 * counts[:, start:stop])
    chunks = [chunk for _, _, chunk in in_place.iter_chunks()]
    assert_array_equal(scipy.sparse.vstack(chunks).toarray(), 2 * counts)
