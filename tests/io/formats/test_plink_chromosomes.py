import pickle

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal

import mdcscreen as ms
from mdcscreen.data.chromosomes import ChromosomeSet
from mdcscreen.numerics.genotypes import PackedGenotypes

SAMPLE_COUNT = 200
IS_MALE = np.arange(SAMPLE_COUNT) % 2 == 0


@pytest.fixture
def write_genome(rng, tmp_path):
    """Write four variants for each label, with the calls of the kind of chromosome it maps to."""

    def draw_calls(kind):
        diploid = rng.binomial(2, 0.4, (SAMPLE_COUNT, 4)).astype(float)
        haploid = 2.0 * rng.binomial(1, 0.4, (SAMPLE_COUNT, 4))
        is_haploid = {"autosome": False, "X": IS_MALE[:, None], "haploid": True}[kind]
        return np.where(is_haploid, haploid, diploid)

    def write_genome(kind_by_label, name="set"):
        calls = np.hstack(list(map(draw_calls, kind_by_label.values())))
        properties = {
            "chromosome": np.repeat(list(kind_by_label), 4),
            "bp_position": 1 + np.arange(calls.shape[1]),
            "allele_1": ["A"] * calls.shape[1],
            "allele_2": ["G"] * calls.shape[1],
            "sex": 2 - IS_MALE,
            "pheno": rng.normal(size=SAMPLE_COUNT).round(4) + IS_MALE,
        }
        to_bed(tmp_path / f"{name}.bed", calls, properties)
        return tmp_path / f"{name}.bed", calls

    return write_genome


def read_glm(prefix):
    return pd.read_csv(next(prefix.parent.glob("out.*.glm.linear")), sep="\t")


@pytest.mark.parametrize(
    ("kind_by_label", "autosome_count", "adjusts_for_sex"),
    [
        ({"1": "autosome", "20": "autosome"}, 22, False),
        ({"1": "autosome", "20": "X", "21": "haploid"}, 19, True),
        ({"chr22": "autosome", "chr23": "X", "chr24": "haploid", "26": "haploid"}, 22, True),
        ({"23": "autosome", "24": "autosome"}, 24, False),
        ({"23": "autosome", "29": "autosome"}, 29, False),
        ({"23": "autosome", "29": "autosome", "30": "X", "33": "haploid"}, 29, True),
        ({"29": "autosome", "X": "X", "scaffold_7": "autosome"}, 29, True),
    ],
)
def test_species_is_inferred(write_genome, kind_by_label, autosome_count, adjusts_for_sex):
    data = ms.read(write_genome(kind_by_label)[0])
    assert data.chromosome_set == ChromosomeSet(autosome_count)
    assert ("sex" in data.adjustments) == adjusts_for_sex
    is_autosomal = data.chromosome_set.mark_autosomes(data.annotations["chromosome"])
    assert is_autosomal[::4].tolist() == [kind == "autosome" for kind in kind_by_label.values()]


def test_species_is_inferred_from_all_filesets(write_genome):
    paths = [write_genome({label: "autosome"}, label)[0] for label in ("23", "29")]
    assert not ms.read(paths).adjustments


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["--cow"], ChromosomeSet(29)), (["--chr-set", "-24"], ChromosomeSet(24, is_haploid=True))],
)
def test_a_declared_species_is_trusted(write_genome, run_plink2, flags, expected):
    path, _ = write_genome({"23": "X", "24": "haploid"})
    data = ms.read(run_plink2("--bfile", path.with_suffix(""), *flags, "--make-pgen"))
    assert (data.chromosome_set, data.adjustments) == (expected, {})


def test_haploid_values(write_genome, read_source):
    path, calls = write_genome({"1": "autosome", "Y": "haploid", "MT": "autosome"})
    calls[:, 4:] /= 2
    calls[~IS_MALE, 4:8] = np.nan
    source = pickle.loads(pickle.dumps(ms.read(path).source))
    assert_array_equal(read_source(source), calls)
    assert_array_equal(source.take(np.array([9, 0, 5])), calls[:, [9, 0, 5]])
    assert isinstance(source.read(*source.get_span_boundaries()[:2]), PackedGenotypes)


def test_sex_chromosomes_match_plink2(write_genome, run_plink2):
    path, _ = write_genome({"1": "autosome", "X": "X", "Y": "haploid", "MT": "haploid"})
    glm_flags = ["--glm", "sex", "omit-ref", "hide-covar", "allow-no-covars"]
    prefix = run_plink2("--bfile", path.with_suffix(""), *glm_flags)
    expected = read_glm(prefix)
    data = ms.read(path)
    actual = ms.screen(data, "phenotype", method="sis", pvalues=True).to_frame().sort_index()
    assert_array_equal(actual["n"], expected["OBS_CT"])
    assert_allclose(actual[["effect", "se"]], expected[["BETA", "SE"]], rtol=1e-4)
    assert_allclose(actual["frequency"][8:], np.nanmean(data.source.take(np.arange(8, 16)), axis=0))


@pytest.fixture
def multiallelic_prefix(rng, write_file, run_plink2):
    """Only the second ALT of each variant has an effect. REF is rare in the last variant."""
    lines = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"]
    lines[0] += "".join(f" s{index}" for index in range(SAMPLE_COUNT))
    y = rng.normal(size=SAMPLE_COUNT)
    for position, frequencies in enumerate([[0.5, 0.2, 0.3], [0.7, 0.3], [0.1, 0.6, 0.3]], start=1):
        alleles = rng.choice(len(frequencies), (SAMPLE_COUNT, 2), p=frequencies)
        y += (alleles == 2).sum(axis=1)
        calls = " ".join(f"{first}/{second}" for first, second in alleles)
        lines.append(
            f"1 {position} rs{position} A {'G,T'[: 2 * len(frequencies) - 3]} . . . GT {calls}"
        )
    vcf = write_file("##fileformat=VCFv4.2\n" + "\n".join(lines).replace(" ", "\t") + "\n", "x.vcf")
    rows = "".join(f"s{index} {value:.4f} {1 + (value > 1)}\n" for index, value in enumerate(y))
    sheet = write_file(f"#IID y status\n{rows}", "y.txt")
    glm_flags = ["--glm", "allow-no-covars", "firth"]
    return run_plink2("--vcf", vcf, "--pheno", sheet, "--make-pgen", *glm_flags)


def test_multiallelic_variants_match_plink2(multiallelic_prefix):
    result = ms.screen(ms.read(multiallelic_prefix), "y", method="sis", pvalues=True)
    actual = pickle.loads(pickle.dumps(result)).to_frame().sort_index()
    assert actual["name"].tolist() == ["rs1", "rs1#2", "rs2", "rs3", "rs3#2"]
    assert actual["other_allele"].tolist() == ["A", "A", "A", "T", "G"]
    actual["ID"] = result.reading.names
    joined = actual.merge(
        read_glm(multiallelic_prefix), left_on=["ID", "allele"], right_on=["ID", "A1"]
    )
    assert len(joined) == 4  # PLINK has no row for a major allele
    assert_allclose(joined[["effect", "se"]], joined[["BETA", "SE"]], rtol=1e-4)
    assert_allclose(np.log(joined["pvalue"]), np.log(joined["P"]), rtol=0.15)


def test_multiallelic_odds_ratios_match_plink2(multiallelic_prefix):
    table = ms.screen(ms.read(multiallelic_prefix), "status", pvalues=True).to_frame().sort_index()
    expected = pd.read_csv(f"{multiallelic_prefix}.status.glm.firth", sep="\t")
    assert_allclose(table["effect"][:2], np.log(expected["OR"][:2]), atol=2e-3)


@pytest.mark.parametrize(
    "options", [{}, {"method": "omnibus"}, {"kinship": np.eye(SAMPLE_COUNT) + 0.1}]
)
def test_an_allele_takes_no_effect_from_another(multiallelic_prefix, options):
    result = ms.screen(ms.read(multiallelic_prefix), "y", keep=ms.PValue(0.01), **options)
    assert "rs1#2" in result.selected_names
    assert "rs1" not in result.selected_names
