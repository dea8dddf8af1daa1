import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mdcscreen as ms
from mdcscreen.cli import main

CHROMOSOMES = ["MT", "chr10", "contig_1", "X", "2", "2", "PAR1", "Y", "2"]


@pytest.fixture
def cohort(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = 2.0 * rng.binomial(1, 0.4, (120, 9))
    calls[:, 8] = 0
    properties = {
        "chromosome": CHROMOSOMES,
        "bp_position": [1, 2, 3, 900, 100, 20, 5, 6, 7],
        "sid": [*(f"rs{index}" for index in range(7)), "=typed", "monomorphic"],
        "allele_1": ["A"] * 9,
        "allele_2": ["GT"] * 9,
        "pheno": (calls[:, 4] + rng.normal(size=120)).round(3),
    }
    to_bed("cohort.bed", calls, properties)
    return ms.read("cohort.bed")


def test_fields_order_and_values(cohort):
    ms.screen(cohort, "phenotype", method="omnibus").to_sumstats("out.tsv.gz")
    actual = pd.read_csv("out.tsv.gz", sep="\t", keep_default_na=False)
    assert " ".join(actual.columns[:8]) == (
        "chromosome base_pair_location effect_allele other_allele beta standard_error "
        "effect_allele_frequency p_value"
    )
    assert " ".join(actual["chromosome"]) == "2 2 10 23 23 24 25 contig_1"
    assert " ".join(actual["rsid"]) == "rs5 rs4 rs1 rs6 rs3 #NA rs0 rs2"
    assert actual["name"][5] == "'=typed"
    additive = ms.screen(cohort, "phenotype", method="sis", pvalues=True).to_frame()
    fields = ["beta", "standard_error", "effect_allele_frequency", "p_value", "neg_log_10_p_value"]
    expected_fields = ["effect", "se", "frequency", "pvalue", "neg_log10_p"]
    assert_allclose(actual[fields], additive.loc[[5, 4, 1, 6, 3, 7, 0, 2], expected_fields])


@pytest.mark.parametrize(
    ("options", "path", "message"),
    [
        ({"pvalues": False}, "out.tsv", "screen with `pvalues`"),
        ({"tau": 0.5}, "out.tsv", "one effect per variant"),
        ({"feature_groups": np.arange(9) // 3}, "out.tsv", "chromosome, position and alleles"),
        ({}, "out.csv", "tab-separated"),
        ({}, "cohort.bim", "is an input"),
    ],
)
def test_refusals(cohort, options, path, message):
    result = ms.screen(cohort, "phenotype", **{"pvalues": True} | options)
    with pytest.raises(ms.InputError, match=message):
        result.to_sumstats(path)


def test_flags(cohort):
    outcome = CliRunner().invoke(main, "screen cohort.bed --max-pvalue 5e-8 --sumstats -")
    assert "Kept 1 column; cut-off: p-values of at most 5e-08" in outcome.stderr
    assert outcome.stdout.count("\n") == 9


@pytest.mark.parametrize(
    "flags", ["--each", "--tau 0.5", "--method adaptive", "--classes", "--output out.tsv"]
)
def test_flag_conflicts_precede_the_screen(cohort, monkeypatch, flags):
    monkeypatch.setattr(ms, "screen", None)
    outcome = CliRunner().invoke(main, f"screen cohort.bed --sumstats out.tsv {flags}")
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1)
    assert "--sumstats" in outcome.stderr
