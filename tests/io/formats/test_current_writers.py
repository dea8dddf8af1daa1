"""Files as current libraries and programs write them."""

import gzip
import sys
from compression import zstd

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from bed_reader import to_bed
from numpy.testing import assert_array_equal
from pyarrow import dataset, feather
from scipy import sparse

from mdcscreen.errors import InputError
from mdcscreen.io import read, read_kinship
from mdcscreen.io.formats.plink.samples import read_samples
from mdcscreen.io.options import ReadOptions

FRAME = pd.DataFrame({"dose": [1, 1, 10, 10], "x": [0.5, 2.5, 1.5, 4.0]})


def write_arrow_stream(path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


TABLE_WRITERS = {
    "stream.arrow": write_arrow_stream,
    "version_1.feather": lambda path: feather.write_feather(FRAME, path, version=1),
    "polars": lambda path: pl.from_pandas(FRAME).write_parquet(path, partition_by="dose"),
    "pandas": lambda path: FRAME.to_parquet(path, partition_cols=["dose"]),
    "pyarrow": lambda path: dataset.write_dataset(
        pa.table(FRAME), path, format="parquet", basename_template="f92-{i}.parquet"
    ),
}


@pytest.mark.parametrize("name", TABLE_WRITERS)
@pytest.mark.filterwarnings("ignore:.*Feather")
def test_arrow_tables(tmp_path, name):
    TABLE_WRITERS[name](tmp_path / name)
    data = read(tmp_path / name)
    assert_array_equal(data.variable("x"), FRAME.x)
    assert_array_equal(data.variable("dose").astype(float), FRAME.dose)


def test_parts_with_unequal_columns(tmp_path):
    FRAME[["x"]].astype(int).to_parquet(tmp_path / "part-0.parquet")
    FRAME.to_parquet(tmp_path / "part-1.parquet")
    data = read(tmp_path)
    assert_array_equal(data.variable("dose"), [np.nan] * 4 + [1, 1, 10, 10])
    assert data.notes == ("Read as missing in the parts that lack them: 'dose'.",)
    FRAME.add_prefix("other_").to_parquet(tmp_path / "samples.parquet")
    with pytest.raises(InputError, match="not parts of one table"):
        read(tmp_path)


def test_parquet_interval_column_can_be_excluded(tmp_path):
    intervals = pd.interval_range(0, 4)
    FRAME.assign(band=intervals)[["band", "x", "dose"]].to_parquet(tmp_path / "x.parquet")
    assert_array_equal(read(tmp_path / "x.parquet", exclude="band").variable("x"), FRAME.x)


@pytest.mark.parametrize(
    ("dtype", "zarr_format", "attributes"),
    [
        ("i2", 3, {"_FillValue": -9999}),
        ("f4", 3, {"_FillValue": "AAAAAICHw8A="}),
        ("f4", 3, {"_FillValue": "AAAAAAAA+H8=", "missing_value": -9999}),
        ("i2", 2, {"_ARRAY_DIMENSIONS": ["sample", "feature"]}),
    ],
)
def test_xarray_encoding(tmp_path, read_source, dtype, zarr_format, attributes):
    zarr.create_array(
        tmp_path / "x.zarr",
        data=np.array([[4, -9999], [0, 6]], dtype),
        fill_value=-9999,
        zarr_format=zarr_format,
        attributes={"scale_factor": 0.5, "add_offset": 10, **attributes},
    )
    data = read(tmp_path / "x.zarr")
    assert_array_equal(read_source(data.source), [[12, np.nan], [10, 13]])
    assert_array_equal(data.variable("x1"), [np.nan, 13])


def test_absent_shards_are_counted(tmp_path):
    path = tmp_path / "x.zarr"
    zarr.create_array(path, data=np.ones((8, 6)), chunks=(2, 2), shards=(4, 4))
    assert read(path).notes == ()
    (path / "c/0/0").unlink()
    assert read(path).notes == ("1 of 4 shards are not stored and read as 0.0.",)


def write_cells(path, **options):
    obs = FRAME.assign(arm=pd.Categorical(list("abab"))).set_axis(list("wxyz"))
    anndata.AnnData(np.eye(4) / 2, obs).write_h5ad(path, **options)
    return path


@pytest.mark.parametrize(("options", "key"), [({}, "dose"), ({"compat": "0.14"}, "column_1")])
def test_undecodable_obs_column_fails_only_when_used(tmp_path, options, key):
    path = write_cells(tmp_path / "x.h5ad", **options)
    with h5py.File(path, "r+") as file:
        file["obs"][key].attrs["encoding-type"] = "unknown"
    data = read(path)
    assert data.variable("arm").tolist() == list("abab")
    with pytest.raises(InputError, match=r"x\.h5ad: 'dose'"):
        data.variable("dose")


def test_anndata_0_14_layout_in_zarr(tmp_path):
    cells = anndata.AnnData(np.eye(4) / 2, FRAME.set_axis(list("wxyz")))
    cells.layers["scaled"] = sparse.csr_matrix(np.eye(4) / 4)
    cells.write_zarr(tmp_path / "x.zarr", compat="0.14")
    data = read(tmp_path / "x.zarr", layer="scaled")
    assert data.sample_ids == list("wxyz")
    assert_array_equal(data.variable("x"), FRAME.x)
    assert data.variable("0").tolist() == [0.25, 0, 0, 0]


def test_anndata_tables_without_encoding_attributes(tmp_path):
    path = write_cells(tmp_path / "x.h5ad")

    def remove_encoding(_, node):
        for key in ("encoding-type", "encoding-version"):
            node.attrs.pop(key, None)

    with h5py.File(path, "r+") as file:
        file.visititems(remove_encoding)
    data = read(path)
    assert data.sample_ids == list("wxyz")
    assert data.variable("arm").tolist() == list("abab")
    assert_array_equal(data.variable("x"), FRAME.x)


def test_unavailable_hdf5_filter_is_named(tmp_path, monkeypatch):
    path = write_cells(tmp_path / "x.h5ad")
    with h5py.File(path, "r+") as file:
        del file["X"]
        file.create_dataset("X", (4, 4), "f4", compression=32015, allow_unknown_filter=True)
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(InputError, match="install the package hdf5plugin"):
        read(path)


@pytest.mark.parametrize("options", [{}, {"compat": "0.14"}])
def test_raw_attribute_and_raw_layer(tmp_path, options):
    cells = anndata.AnnData(np.full((2, 2), 0.5))
    cells.raw = anndata.AnnData(np.full((2, 2), 1.5))
    cells.layers["raw"] = np.full((2, 2), 2.5)
    cells.write_h5ad(tmp_path / "x.h5ad", **options)
    for path in (cells, tmp_path / "x.h5ad"):
        assert read(path, layer=".raw").variable("0")[0] == 1.5
        assert read(path, layer="layers/raw").variable("0")[0] == 2.5
        with pytest.raises(InputError, match="'layers/raw'"):
            read(path, layer="raw")


@pytest.mark.parametrize(
    "names",
    [
        ("GSM1_a.mtx", "GSM1_a_genes.tsv", "GSM1_a_barcodes.tsv"),
        ("matrix_S1.mtx", "features_S1.tsv", "barcodes_S1.tsv"),
        ("S1.matrix.mtx", "S1-features.tsv", "S1-barcodes.tsv"),
    ],
)
def test_10x_file_names(tmp_path, write_file, names):
    matrix = b"%%MatrixMarket matrix coordinate integer general\n1 2 1\n1 2 4\n"
    write_file("other\n", "A_barcodes.tsv")
    for name, content in zip(names, [matrix, b"E1\tCD4\n", b"AA\nAC\n"], strict=True):
        write_file(gzip.compress(content), f"{name}.gz")
    assert read(tmp_path).variable("CD4").tolist() == [0, 4]


def test_renamed_series_matrix_with_line_breaks_in_fields(write_file):
    content = (
        '!Series_title\t"a\rb"\n!Sample_description\t"one\rtwo"\t"tab\there"\textra\n'
        '!Sample_characteristics_ch1\t"grade: very\rlow"\t"grade: high"\n'
        "!series_matrix_table_begin\nID_REF\tGSM1\tGSM2\np1\t1.5\t2\n!series_matrix_table_end\n"
    )
    data = read(write_file(gzip.compress(content.encode()), "GSE1_series_matrix (1).txt.gz"))
    assert data.variable("grade").tolist() == ["very low", "high"]


@pytest.fixture
def bed_path(tmp_path):
    ids = list("abc")
    to_bed(tmp_path / "x.bed", np.eye(3), properties={"fid": ids, "iid": ids})
    return tmp_path / "x.bed"


def test_zstandard_plink_files(bed_path, write_file):
    variant_path = bed_path.with_suffix(".bim")
    compressed_path = write_file(zstd.compress(variant_path.read_bytes()), "x.bim.zst")
    variant_path.unlink()
    assert read(bed_path).names == read(compressed_path).names == ["sid1", "sid2", "sid3"]
    write_file("#IID\na\nb\n", "x.rel.id")
    assert read_kinship(write_file(zstd.compress(b"1\n0.5\t1\n"), "x.rel.zst")).names == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    [
        "ID_1 ID_2 missing site y\n0 0 0 D P\nc c 0 7 2.5\na a 0 5 0.5\nb b 0 5 1.5\n",
        "# a comment\n#IID site y\nc\tn\t2.5\na\ts\t0.5\nb\ts\t1.5\n",
    ],
)
def test_oxford_and_mixed_whitespace_sheets(bed_path, write_file, content):
    data = read(bed_path, samples=write_file(content, "sheet.txt"))
    assert data.variable("y").tolist() == [0.5, 1.5, 2.5]
    assert data.variable("site").dtype == object


def test_psam_comments_and_phenotypes_named_as_fields(write_file):
    content = "# a comment\n#FID IID SEX sex family\nf\ta\t1\t5\t0.5\nf\tb\t2\t6\t99\n"
    options = ReadOptions(missing_values=frozenset({"99"}))
    variables = read_samples(write_file(content, "x.psam"), options).variables
    assert variables["sex"].tolist() == [5, 6]
    assert_array_equal(variables["family"], [0.5, np.nan])
    assert variables["SEX"].tolist() == ["male", "female"]
    assert variables["FID"].tolist() == ["f", "f"]


@pytest.fixture
def workbook_path(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        frame = FRAME.set_axis(list("abcd"))
        frame.to_excel(workbook, sheet_name="May")
        frame.add_prefix("late_").to_excel(workbook, sheet_name="June")
    return tmp_path / "book.xlsx"


def test_worksheets_of_similar_size_need_a_choice(workbook_path):
    with pytest.raises(InputError, match=r"'May', 'June' have similar sizes.*`worksheet`"):
        read(workbook_path)
    assert read(workbook_path, worksheet="June").names == ["late_dose", "late_x"]
    with pytest.raises(InputError, match="did you mean 'June'"):
        read(workbook_path, worksheet="Jun")


def test_worksheet_of_a_sample_sheet(workbook_path, write_file):
    path = write_file("id,g\na,5\nb,3\nc,9\nd,1\n")
    assert "late_x" in read(path, samples=workbook_path, worksheet="June").variables
    assert "late_x" in read(workbook_path, samples=workbook_path, worksheet="May").variables
    with pytest.raises(InputError, match="omit `worksheet`"):
        read(path, worksheet="June")
