import os

import numpy as np
import pytest
from bed_reader import to_bed
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mdcscreen.errors import InputError
from mdcscreen.io import read
from mdcscreen.numerics.genotypes import PackedGenotypes

shapes = array_shapes(min_dims=2, max_dims=2, min_side=3, max_side=21)


@settings(max_examples=25)
@given(arrays(float, shapes, elements=st.sampled_from([0, 1, 2, np.nan])))
def test_genotypes_match_another_implementation(tmp_path, small_spans, check_disk_source, X):
    to_bed(tmp_path / "set.bed", X)
    source = read(tmp_path / "set.bed").source
    check_disk_source(source, X)
    assert isinstance(source.read(0, 2), PackedGenotypes)


@pytest.fixture
def write_fileset(write_file):
    def write_fileset(phenotypes="1 2 0 -9", families="abcd"):
        samples = enumerate(zip(families, phenotypes.split(), strict=True))
        write_file("".join(f"{fid} s{i} 0 0 {i} {y}\n" for i, (fid, y) in samples), "set.v1.fam")
        write_file("1\trs1\t0\t1e+05\tA\tG\nX\trs2\t0\t77\tC\tT\n", "set.v1.bim")
        return write_file(b"\x6c\x1b\x01\xe4\xff", "set.v1.bed")

    return write_fileset


def test_names_variables_and_annotations(write_fileset):
    data = read(write_fileset(families="aabc").with_suffix(""))
    assert (data.names, data.default_target) == (["rs1", "rs2"], "phenotype")
    assert data.annotations["chromosome"].tolist() == ["1", "X"]
    assert data.annotations["position"].tolist() == [100_000, 77]
    assert data.annotations["allele"].tolist() == ["A", "C"]
    assert data.annotations["other_allele"].tolist() == ["G", "T"]
    assert data.family_codes.tolist() == [0, 0, 1, 2]
    assert data.variable("sex").tolist() == [None, "male", "female", None]
    assert data.variable("family").tolist() == list("aabc")
    assert "Family IDs repeat: 2 of 4" in data.notes[-1]


@pytest.mark.parametrize(
    ("phenotypes", "expected"),
    [
        ("1 2 0 -9", ["control", "case", None, None]),
        ("0 1 NA 1", ["control", "case", None, "case"]),
        ("0 1.5 -9 NA", [0.0, 1.5, np.nan, np.nan]),
    ],
)
def test_phenotype_codes(write_fileset, phenotypes, expected):
    np.testing.assert_equal(
        read(write_fileset(phenotypes)).variable("phenotype").tolist(), expected
    )


def test_unknown_phenotypes_and_families(write_fileset):
    data = read(write_fileset("-9 -9 0 -9", families="0000"))
    assert (data.default_target, data.notes) == (None, ())


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("bed", b"\x6c\x1b\x01\xe4", "the file has 4 bytes.* need 5"),
        ("bed", b"\x6c\x1b\x00\xe4\xff", "not a variant-major"),
        ("bim", "1 rs1 0 5 A G\n1 rs2 0\n", "line 2 has 3 fields"),
        ("bim", "1 rs1 0 far A G\n", "line 1: position 'far'"),
        ("fam", "a s 0 0 1 ill\n" * 4, "line 1: phenotype 'ill'"),
        ("fam", "", "empty"),
    ],
)
def test_error_names_the_invalid_file(write_fileset, write_file, suffix, content, message):
    bed_path = write_fileset()
    write_file(content, f"set.v1.{suffix}")
    with pytest.raises(InputError, match=rf"^\S*v1\.{suffix}: .*{message}"):
        read(bed_path).variable("phenotype")


def test_bed_truncated_after_opening(write_fileset):
    bed_path = write_fileset()
    source = read(bed_path).source
    os.truncate(bed_path, 4)
    with pytest.raises(InputError, match=r"v1\.bed: .*truncated"):
        source.read(0, 2)
