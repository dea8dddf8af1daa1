"""Public data sets, as distributed, compared with independent readers."""

import shutil
from compression import zstd

import anndata
import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from numpy.testing import assert_allclose, assert_array_equal

from mdcscreen.io import read


def test_cardio(shared, read_source):
    directory = shared / "data/cardio_as_published"
    data = read(
        directory / "Ro131.csv",
        samples=directory / "samples.csv",
        features_in_rows=True,
        exclude="G6181",
    )
    expected = np.loadtxt(shared / "data/cardio.csv", delimiter=",", skiprows=1)
    assert_array_equal(data.variable("Ro1"), expected[:, 0])
    assert sorted(read_source(data.source).T.tolist()) == sorted(expected[:, 1:].T.tolist())


def test_csv_with_text_and_numeric_columns(shared):
    data = read(shared / "data/nki70.csv")
    frame = pd.read_csv(shared / "data/nki70.csv")
    assert data.names == list(frame)
    assert data.variable("N").tolist() == frame["N"].tolist()
    assert_allclose(data.variable("BBC3"), frame["BBC3"])


def test_geo(shared, read_source):
    data = read(shared / "data/geo/GSE51280_series_matrix.txt.gz")
    frame = pd.read_csv(shared / "data/geo/GSE51280.csv")
    assert_allclose(data.variable("pam50_rorp"), frame.pop("pam50_rorp"))
    assert data.names == list(frame)
    assert_allclose(read_source(data.source), frame)


def test_plink(shared):
    path = shared / "data/plink/mouse_hs1940.bed"
    data = read(path)
    reference_reader = open_bed(path, iid_count=1940, sid_count=12_226)
    columns = np.arange(0, 10_300, 97)
    expected = reference_reader.read(
        np.s_[:, np.flatnonzero(reference_reader.bp_position >= 0)[columns]]
    )
    assert_array_equal(data.source.take(columns), expected)
    assert np.isfinite(data.variable("phenotype")).sum() == 1410


@pytest.mark.filterwarnings("ignore")
def test_legacy_h5ad(shared, read_source):
    path = shared / "data/pbmc68k_reduced.h5ad"
    data = read(path)
    expected = anndata.read_h5ad(path)
    assert_array_equal(read_source(data.source), expected.X)
    assert data.names == expected.var_names.tolist()
    assert data.variable("bulk_labels").tolist() == expected.obs["bulk_labels"].tolist()


def test_10x(shared):
    data = read(shared / "data/pbmc_10x")
    assert (data.shape, data.names[0], data.source.read(0, 240).nnz) == ((80, 240), "MS4A1", 4814)


@pytest.mark.filterwarnings("ignore")
def test_10x_hdf5_and_legacy_raw_layer(shared, read_source):
    data = read(shared / "data/pbmc_10x.h5")
    assert (data.shape, np.count_nonzero(read_source(data.source))) == ((1107, 507), 23_866)
    path = shared / "data/pbmc68k_reduced.h5ad"
    raw = anndata.read_h5ad(path).raw.X.toarray()
    assert_array_equal(read_source(read(path, layer="raw").source), raw)


def test_regenie_example_in_both_formats(shared, read_source):
    directory = shared / "data/regenie_example"
    sheets = [directory / "phenotype_bin.txt", directory / "covariates.txt"]
    first, second = (
        read(directory / f"example.{suffix}", samples=sheets) for suffix in ("bed", "pgen")
    )
    assert_array_equal(read_source(first.source), read_source(second.source))
    assert_array_equal(first.annotations["allele"], second.annotations["allele"])
    assert_array_equal(second.variable("Y1") == "case", pd.read_csv(sheets[0], sep=" ").Y1)
    assert second.resolve_names("V1-V3") == ["V1", "V2", "V3"]


def test_a_plink_set_is_opened_by_its_compressed_variant_file(shared, tmp_path):
    original = shared / "data/regenie_example/example"
    for suffix in (".pgen", ".psam"):
        shutil.copy(original.with_suffix(suffix), tmp_path)
    compressed = tmp_path / "example.pvar.zst"
    compressed.write_bytes(zstd.compress(original.with_suffix(".pvar").read_bytes()))
    assert list(read(compressed).names) == list(read(original.with_suffix(".pgen")).names)
