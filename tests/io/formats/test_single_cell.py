"""AnnData and 10x files."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

import mdcscreen as ms
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.data.single_cell import DEPTH_VARIABLE
from mdcscreen.data.sources import compressed
from mdcscreen.errors import InputError
from mdcscreen.io import read

pytestmark = pytest.mark.usefixtures("small_spans")


@pytest.fixture
def X(rng):
    counts = rng.poisson(0.6, size=(30, 25)).astype(np.float32)
    counts[[0, 7, 29]] = counts[:, 10:17] = 0
    return counts


def create_anndata(matrix):
    obs = {
        "type": pd.Categorical(["T", "B", None] * 10),
        "cluster": pd.Categorical([10, 2, 2] * 10),
        "depth": pd.array([5, None, 7] * 10, dtype="Int64"),
        "kept": [True, False, True] * 10,
    }
    return anndata.AnnData(matrix, pd.DataFrame(obs, index=[f"c{row}" for row in range(30)]))


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [
        (np.asarray, "h5ad"),
        (sparse.csr_matrix, "h5ad"),
        (sparse.csc_matrix, "h5ad"),
        (sparse.csr_matrix, "zarr"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_anndata(tmp_path, X, check_disk_source, layout, suffix):
    path = tmp_path / f"cells.{suffix}"
    getattr(create_anndata(layout(X)), f"write_{suffix}")(path)
    data = read(path)
    check_disk_source(data.source, X)
    assert layout is np.asarray or data.source.read(0, 3).format == "csc"
    assert (data.sample_ids[1], data.names[2]) == ("c1", "2")
    assert data.variable("type")[:3].tolist() == ["T", "B", None]
    assert data.variable("cluster")[:3].tolist() == ["10", "2", "2"]
    assert data.variable("kept")[:3].tolist() == ["True", "False", "True"]
    assert_array_equal(data.variable("depth")[:3], [5, np.nan, 7])


def test_anndata_0_14_layout(tmp_path, X):
    create_anndata(X).write_h5ad(tmp_path / "cells.h5ad", compat="0.14")
    data = read(tmp_path / "cells.h5ad")
    assert (data.sample_ids[1], data.names[2]) == ("c1", "2")
    assert data.variable("type")[:3].tolist() == ["T", "B", None]


@pytest.fixture
def csr_file(tmp_path, X):
    create_anndata(sparse.csr_matrix(X)).write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_csr_is_read_once(csr_file, read_source, monkeypatch):
    rows = []
    original = compressed._StoredCsrMatrix.read

    def record_read(self, start, stop):
        rows.extend(range(start, stop))
        return original(self, start, stop)

    monkeypatch.setattr(compressed._StoredCsrMatrix, "read", record_read)
    source = read(csr_file, exclude="log_total_counts").source
    read_source(source)
    assert len(source.get_span_boundaries()) > 3
    assert rows == list(range(30))


@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_corrupt_sparse_matrix_is_rejected(csr_file, read_source, part):
    with h5py.File(csr_file, "r+") as file:
        file["X"][part][5] = 10**6
    with pytest.raises(InputError, match=r"cells\.h5ad: .*damaged"):
        read_source(read(csr_file).source)


def test_truncated_h5ad_is_rejected(csr_file):
    csr_file.write_bytes(csr_file.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cells\.h5ad: .*truncated"):
        read(csr_file)


def test_version_0_7_categories_in_hdf5(csr_file):
    with h5py.File(csr_file, "r+") as file:
        file["obs"].attrs.update({"encoding-version": "0.1.0", "column-order": ["type"]})
        cell_ids = anndata.io.read_elem(file["obs/_index"])
        del file["obs/_index"]
        file["obs/_index"] = list(cell_ids)
        file.move("obs/type/categories", "obs/__categories/type")
        file.move("obs/type/codes", "codes")
        del file["obs/type"]
        file.move("codes", "obs/type")
        file["obs/type"].attrs["categories"] = file["obs/__categories/type"].ref
    assert read(csr_file).variable("type")[:3].tolist() == ["T", "B", None]


MATRIX = "%%MatrixMarket matrix coordinate integer general\n2 3 3\n1 1 4\n2 1 1\n2 3 9\n"


@pytest.fixture
def write_10x(write_file, tmp_path):
    write_file(gzip.compress(b"E1\tCD4\tGene\nE2\tCD4\tGene\n"), "GSM1_features.tsv.gz")
    write_file("AA-1\nAC-1\nAG-1\n", "GSM1_barcodes.tsv")

    def write_10x(matrix):
        write_file(gzip.compress(matrix.encode()), "GSM1_matrix.mtx.gz")
        return tmp_path

    return write_10x


def test_10x(write_10x, write_file, read_source):
    data = read(write_10x(MATRIX), samples=write_file("barcode,y\nAG-1,3\nAA-1,1\nAC-1,2\n"))
    assert_array_equal(read_source(data.source), [[4, 1], [0, 0], [0, 9]])
    assert (data.names, data.annotations["gene_id"].tolist()) == (["CD4", "CD4"], ["E1", "E2"])
    assert data.variable("y").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (MATRIX.removesuffix("2 3 9\n"), "truncated"),
        (MATRIX.removesuffix("\n"), "truncated"),
        (MATRIX.replace("integer", "real").replace("9\n", "9e"), "truncated"),
        (MATRIX.replace("4\n", "4\0\n"), "corrupt"),
        (MATRIX.replace("2 3 3", "2 4 3"), "declares 2 features by 4 cells"),
        (MATRIX.replace("2 3 3", f"2 3 {10**14}"), "GB of memory"),
    ],
)
def test_invalid_10x_matrix_is_rejected(write_10x, matrix, message):
    with pytest.raises(InputError, match=rf"mtx\.gz: .*{message}"):
        read(write_10x(matrix))


@pytest.fixture
def layered_anndata(X):
    cells = create_anndata(sparse.csr_matrix(X))
    cells.raw = cells
    cells = cells[:, :20].copy()
    cells.layers["counts"] = cells.X.tocsc()
    cells.X = np.log1p(X[:, :20])
    return cells


@pytest.mark.parametrize("form", ["object", "backed", "h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_layers_and_depth(tmp_path, X, layered_anndata, read_source, form):
    path = tmp_path / ("cells.zarr" if form == "zarr" else "cells.h5ad")
    (layered_anndata.write_zarr if form == "zarr" else layered_anndata.write_h5ad)(path)
    cells = (
        layered_anndata
        if form == "object"
        else anndata.read_h5ad(path, "r")
        if form == "backed"
        else path
    )
    default_data = read(cells)
    assert_array_equal(read_source(default_data.source), layered_anndata.X)
    assert default_data.notes == ("Screened the layer 'X', and not 'raw', 'counts'.",)
    assert not validate_inputs(default_data, "type").covariates
    for layer, counts in {"counts": X[:, :20], "raw": X}.items():
        data = read(cells, layer=layer, exclude="3")
        assert_array_equal(read_source(data.source), np.delete(counts, 3, axis=1))
        depth = validate_inputs(data, "cluster").covariates["log_total_counts"]
        np.testing.assert_allclose(np.exp(depth), np.maximum(counts.sum(axis=1), 1))
    with pytest.raises(InputError, match="did you mean 'counts'"):
        read(cells, layer="count")


def test_anndata_object_variables_are_resolved_by_name(X):
    cells = create_anndata(sparse.csr_matrix(X))
    cells.obs["notes"] = [[]] * 30
    inputs = validate_inputs(cells, "cluster", covariates="kept")
    assert (inputs.data.names, inputs.default_covariate_names) == (
        list(cells.var_names),
        (DEPTH_VARIABLE,),
    )
    assert list(inputs.covariates) == ["kept", DEPTH_VARIABLE]
    assert not validate_inputs(read(cells, exclude=DEPTH_VARIABLE), "cluster").covariates
    with pytest.raises(InputError, match="'notes' has the type list"):
        validate_inputs(cells, "notes")
    with pytest.raises(InputError, match="index of `y` differs"):
        validate_inputs(cells, cells.obs.cluster[::-1])


def test_depth_is_skipped_if_it_is_or_determines_the_response(X):
    cells = create_anndata(X)
    totals = X.sum(axis=1) + (X.sum(axis=1) == 0)
    for y in (DEPTH_VARIABLE, totals, np.where(totals > 10, "deep", "shallow")):
        assert not validate_inputs(cells, y).covariates


def test_depth_adjustment_removes_the_effect_of_downsampling(rng):
    counts = rng.poisson(rng.gamma(2, 2, 300) * rng.lognormal(0, 0.4, (200, 1)))
    halved = rng.random(200) < 0.5
    counts[halved] = rng.binomial(counts[halved], 0.5)
    cells = anndata.AnnData(counts)
    assert (
        np.median(ms.screen(read(cells, exclude=DEPTH_VARIABLE), halved, pvalues=True).pvalues)
        < 1e-3
    )
    assert np.median(ms.screen(cells, halved, pvalues=True).pvalues) > 0.4


def test_version_0_7_in_zarr(tmp_path, X):
    root = zarr.open_group(tmp_path / "old.zarr", mode="w", zarr_format=2)
    root["X"] = X
    root["obs/_index"] = np.arange(30)
    root["var/_index"] = np.arange(25)
    root["obs/type"] = np.arange(30) % 2
    root["obs/__categories/type"] = np.array(["B", "T"])
    root["obs/type"].attrs["categories"] = "__categories/type"
    for name, columns in {"obs": ["type"], "var": []}.items():
        root[name].attrs.update({"_index": "_index", "column-order": columns})
        root[name].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
    assert read(tmp_path / "old.zarr").variable("type")[:2].tolist() == ["B", "T"]


@pytest.mark.parametrize("version", [2, 3])
def test_10x_in_hdf5(tmp_path, X, check_disk_source, version):
    matrix = sparse.csr_array(X)
    names = [f"g{index}" for index in range(25)]
    with h5py.File(tmp_path / "x.h5", "w") as file:
        group = file.create_group("matrix" if version == 3 else "GRCh38")
        group.update({key: getattr(matrix, key) for key in ("data", "indices", "indptr")})
        group.update(shape=[25, 30], barcodes=[f"c{index}" for index in range(30)])
        keys = ("features/id", "features/name") if version == 3 else ("genes", "gene_names")
        group.update(dict.fromkeys(keys, names))
        if version == 3:
            group["features/feature_type"] = ["Gene Expression"] * 23 + ["Antibody Capture"] * 2
    data = read(tmp_path / "x.h5")
    check_disk_source(data.source, X)
    assert (data.names, data.sample_ids[2]) == (names, "c2")
    genes = X[:, : 23 if version == 3 else 25]
    np.testing.assert_allclose(
        np.exp(data.variable(DEPTH_VARIABLE)), np.maximum(genes.sum(axis=1), 1)
    )
    if version == 3:
        assert data.notes == ("Feature types: 2 Antibody Capture, 23 Gene Expression.",)
        assert data.annotations["feature_type"][-1] == "Antibody Capture"


def test_only_anndata_has_layers(write_10x):
    with pytest.raises(InputError, match="omit `layer`"):
        read(write_10x(MATRIX), layer="raw")
