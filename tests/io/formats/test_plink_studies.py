"""PLINK's sheets, PLINK 2 files, per-chromosome filesets, and sex as a covariate."""

import numpy as np
import pandas as pd
import pgenlib
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal

import mdcscreen as ms
from mdcscreen.data.inputs import validate_inputs
from mdcscreen.errors import InputError
from mdcscreen.io import read

SAMPLE_COUNT = 12
FID = [f"f{row // 2}" for row in range(SAMPLE_COUNT)]
IID = ["1", "2"] * (SAMPLE_COUNT // 2)


@pytest.fixture
def X(rng):
    return rng.choice([0, 1, 2, np.nan], (SAMPLE_COUNT, 6), p=[0.4, 0.3, 0.25, 0.05])


@pytest.fixture
def save_fileset(tmp_path, X):
    def save_fileset(name="set", rows=slice(None), columns=slice(None), **overrides):
        samples = {
            "fid": FID,
            "iid": IID,
            "sex": [1, 2, 0] * 4,
            "pheno": np.arange(SAMPLE_COUNT) % 5 / 4,
        }
        properties = {key: np.array(column)[rows] for key, column in samples.items()}
        properties |= {"sid": np.array(list("abcdef"))[columns], **overrides}
        properties.setdefault("chromosome", ["1"] * len(properties["sid"]))
        to_bed(tmp_path / f"{name}.bed", X[rows, columns].copy(), properties)
        return tmp_path / f"{name}.bed"

    return save_fileset


def format_sheet(header, *columns):
    rows = [" ".join(map(str, row)) for row in zip(FID, IID, *columns, strict=True)]
    return "\n".join([header, *reversed(rows)]) + "\n"


HEIGHT = [-9, *np.arange(1, SAMPLE_COUNT) / 2]
STATUS = [0, -9, *[1, 2] * 5]


@pytest.mark.parametrize("header", ["#FID IID PHENO1 PHENO2", "FID\tIID PHENO1 PHENO2", ""])
def test_sheets_are_matched_by_fid_and_iid_and_decoded(save_fileset, write_file, header):
    data = read(
        save_fileset(), samples=write_file(format_sheet(header, HEIGHT, STATUS), "set.pheno")
    )
    assert_array_equal(data.variable("PHENO1"), [np.nan, *HEIGHT[1:]])
    assert data.variable("PHENO2").tolist() == [None, None, *["control", "case"] * 5]
    assert "as control and case, and 0 as missing" in validate_inputs(data, "PHENO2").notes[0]
    # In a covariate, 0 is a number.
    assert_array_equal(data.get_covariate("PHENO2"), [0, np.nan, *STATUS[2:]])


def test_several_sheets_and_ranges(save_fileset, write_file, rng):
    components = rng.normal(size=(4, SAMPLE_COUNT))
    sheets = [
        write_file(format_sheet("", *components), "set.eigenvec"),
        write_file(format_sheet("", HEIGHT), "y.txt"),
    ]
    inputs = validate_inputs(read(save_fileset(), samples=sheets), "PHENO1", covariates="PC2-PC4")
    assert list(inputs.covariates) == ["PC2", "PC3", "PC4"]
    assert_array_equal(list(inputs.covariates.values()), components[1:, 1:])


def test_conflicting_variable_raises_only_when_used(save_fileset, write_file):
    first = write_file(format_sheet("FID IID y age", HEIGHT, range(SAMPLE_COUNT)), "a.txt")
    data = read(
        save_fileset(),
        samples=[
            first,
            write_file(format_sheet("FID IID y age", STATUS, range(SAMPLE_COUNT)), "b.txt"),
        ],
    )
    assert data.variable("age").tolist() == list(range(SAMPLE_COUNT))
    with pytest.raises(InputError, match=r"'y' differs between a\.txt and b\.txt"):
        data.variable("y")


def test_sheets_without_family_ids(save_fileset, write_file):
    rows = "".join(f"s{row},{value}\n" for row, value in enumerate(HEIGHT))
    bed_path = save_fileset(iid=[f"s{row}" for row in range(SAMPLE_COUNT)])
    assert_array_equal(
        read(bed_path, samples=write_file("#IID,y\n" + rows)).variable("y")[:2], [np.nan, 0.5]
    )
    with pytest.raises(InputError, match="'y' contains -9"):
        read(bed_path, samples=write_file("name,y\n" + rows)).variable("y")
    with pytest.raises(InputError, match="repeat in the data"):
        read(save_fileset(), samples=write_file("IID y\n1 0.5\n2 0.7\n"))


def test_long_alleles_and_negative_positions(save_fileset, X, read_source):
    alleles = ["A", "ACGT" * 20, *"CGTA"]
    contigs = ["1"] * 5 + ["chrUn_KI270302v1"]
    data = read(save_fileset(allele_1=alleles, chromosome=contigs, bp_position=[1, 2, -3, 4, 5, 6]))
    assert data.annotations["allele"].tolist() == alleles[:2] + alleles[3:]
    assert (data.names, data.annotations["chromosome"][-1]) == (list("abdef"), contigs[-1])
    assert_array_equal(read_source(data.source), np.delete(X, 2, axis=1))


def test_per_chromosome_filesets_are_concatenated(save_fileset, X, check_disk_source):
    first = save_fileset("one", columns=slice(4))
    second = save_fileset("two", slice(None, None, -1), slice(4, 6), chromosome=["X", "X"])
    data = read([first, second])
    check_disk_source(data.source, X)
    assert (data.names, list(data.adjustments), len(data.paths)) == (list("abcdef"), ["sex"], 6)
    with pytest.raises(InputError, match=r"few\.fam: its samples are not those of .*one\.fam"):
        read([first, save_fileset("few", slice(8))])
    with pytest.raises(InputError, match="given twice"):
        read([first, first.with_suffix(".bim")])


def test_sex_is_a_covariate_with_variants_on_x(save_fileset):
    assert not validate_inputs(read(save_fileset()), None).covariates
    bed_path = save_fileset(chromosome=[*"11122", "chrX"])
    for covariates in (None, "sex"):
        inputs = validate_inputs(read(bed_path), None, covariates=covariates)
        assert inputs.covariates["sex"].tolist() == ["male", "female", "unknown"] * 4
    assert not validate_inputs(read(bed_path, exclude="sex"), None).covariates
    for y in ("sex", ["boy", "girl", "girl"] * 4):
        assert not validate_inputs(read(bed_path), y).covariates


def test_x_variants_are_not_confounded_by_sex(tmp_path, rng):
    sex = rng.integers(1, 3, 600)
    X = rng.binomial(np.where(sex == 1, 1, 2)[:, None], 0.4, (600, 30)) * (3 - sex)[:, None]
    properties = {"sex": sex, "pheno": rng.normal(size=600) - 3 * sex, "chromosome": ["23"] * 30}
    to_bed(tmp_path / "x.bed", X.astype(float), properties)
    result = ms.screen(read(tmp_path / "x.bed"), None, pvalues=True)
    assert result.pvalues.min() > 1e-5
    assert "Adjusted for sex" in str(result)
    unadjusted = ms.screen(read(tmp_path / "x.bed", exclude="sex"), None, pvalues=True)
    assert np.median(unadjusted.pvalues) < 1e-5


def test_dosages(tmp_path, write_file, rng, small_spans, check_disk_source):
    dosages = rng.integers(0, 129, (SAMPLE_COUNT, 20)) / 64
    dosages[3, 2] = np.nan
    with pgenlib.PgenWriter(
        bytes(tmp_path / "d.pgen"), SAMPLE_COUNT, 20, dosage_present=True
    ) as file:
        file.append_dosages_batch(np.nan_to_num(dosages.T, nan=-9).copy())
    variants = "".join(f"2\t{index + 1}\tv{index}\tA\tCT\n" for index in range(20))
    write_file("##source=test\n#CHROM\tPOS\tID\tREF\tALT\n" + variants, "d.pvar")
    sample_lines = "".join(f"s{row}\tF\t{row / 2}\tNONE\n" for row in range(SAMPLE_COUNT - 1))
    write_file(f"#IID\tSEX\tbmi\tsite\n{sample_lines}s\tNA\t-9\tnorth\n", "d.psam")
    data = read(tmp_path / "d")
    check_disk_source(data.source, dosages)
    assert [data.annotations[key][4] for key in data.annotations] == ["2", 5, "CT", "A"]
    assert_array_equal(data.variable("bmi")[-2:], [5, np.nan])
    assert data.variable("site")[-2:].tolist() == [None, "north"]
    write_file(f"#IID\tSEX\tbmi\tsite\n{sample_lines}", "d.psam")
    with pytest.raises(InputError, match=r"d\.pgen: .*11.*12"):
        read(tmp_path / "d")


def test_sheet_decoding_matches_plink2(save_fileset, write_file, run_plink2):
    bed_path = save_fileset()
    path = write_file(
        format_sheet("FID IID height status site", HEIGHT, STATUS, ["NONE", "a", "b"] * 4)
    )
    arguments = ["--bfile", bed_path.with_suffix(""), "--pheno", path, "--covar", path]
    prefix = run_plink2(*arguments, "--write-covar", "--make-pgen")
    actual = read(bed_path, samples=path)
    expected = read(prefix)
    for name in ("height", "status", "site", "sex"):
        assert_array_equal(actual.variable(name), expected.variable(name))
    covariates = pd.read_table(prefix.with_suffix(".cov"))
    assert_array_equal(actual.get_covariate("status"), covariates.status)
    assert_array_equal(actual.source.take(np.arange(6)), expected.source.take(np.arange(6)))


def test_dosages_match_plink2(run_plink2, read_source):
    prefix = run_plink2(
        "--dummy", "40", "30", "0.1", "dosage-freq=0.5", "--seed", "1", "--make-pgen", "vzs"
    )
    data = read(prefix)
    table = pd.read_table(run_plink2("--pfile", prefix, "vzs", "--export", "A").with_suffix(".raw"))
    counted_alleles = zip(data.names, data.annotations["other_allele"], strict=True)
    assert list(table)[6:] == list(map("_".join, counted_alleles))
    assert_allclose(read_source(data.source), 2 - table.iloc[:, 6:], atol=1e-3)


def test_multiallelic_site(run_plink2, write_file, check_disk_source):
    calls = ["0/1", "1/2", "2/2", "1/1", "./."]
    lines = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d e"]
    lines += [f"1 {index} v{index} A C,G . . . GT {' '.join(calls)}" for index in (1, 2, 3)]
    vcf = write_file("##fileformat=VCFv4.2\n" + "\n".join(lines).replace(" ", "\t") + "\n", "x.vcf")
    with pytest.raises(InputError, match="plink2 --vcf FILE --make-pgen"):
        read(vcf)
    data = read(run_plink2("--vcf", vcf, "--make-pgen"))
    check_disk_source(data.source, np.tile([[1, 1, 0, 2, np.nan], [0, 1, 2, 0, np.nan]], (3, 1)).T)
    assert data.annotations["allele"].tolist() == ["C", "G"] * 3
    assert set(data.annotations["other_allele"]) == {"A"}


def test_missing_codes_in_a_plink_export(read_text):
    data = read_text(format_sheet("FID IID PHENOTYPE rs1_A", STATUS, [0, 1, 2] * 4))
    assert_array_equal(data.variable("PHENOTYPE")[::-1], [np.nan, np.nan, *STATUS[2:]])
    assert_array_equal(data.variable("rs1_A")[::-1], [0, 1, 2] * 4)


def test_id_columns_may_have_any_position(save_fileset, write_file):
    rows = zip(["y", *HEIGHT], ["IID", *IID], ["FID", *FID], strict=True)
    data = read(
        save_fileset(), samples=write_file("".join(f"{y},{iid},{fid}\n" for y, iid, fid in rows))
    )
    assert_array_equal(data.variable("y"), [np.nan, *HEIGHT[1:]])


def test_phenotype_coding_ignores_unmatched_samples(save_fileset, write_file):
    data = read(
        save_fileset(), samples=write_file(format_sheet("FID IID y", STATUS) + "all total 15\n")
    )
    assert set(data.variable("y")) == {None, "control", "case"}
