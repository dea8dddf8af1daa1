import re

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms
from mdcscreen.methods import METHODS
from mdcscreen.results.output.references import REFERENCES

CITATION_PATTERN = re.compile(r"[A-Z]\w+(?: and [A-Z]\w+| et al\.)? (?:19|20)\d\d")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 100))
Y = np.exp(X[:, 0] + RNG.normal(size=60))
AGE = pd.Series(RNG.normal(size=60), name="age")
SUBJECTS = np.arange(60) // 3


def extract_paragraph(result):
    """Return the paragraph, after checking that its citations and the references agree."""
    paragraph, references = result.describe_methods().split("\n\nReferences\n")
    cited = {REFERENCES[citation] for citation in CITATION_PATTERN.findall(paragraph)}
    assert references.splitlines() == sorted(cited)
    assert f"mdcscreen {ms.__version__}" in paragraph
    return paragraph


@pytest.mark.parametrize("method", METHODS)
def test_every_method_cites_a_source(method):
    sources = {
        "mdc": "Shao and Zhang 2014",
        "sis": "Fan and Lv 2008",
        "dc": "Li et al. 2012",
        "sirs": "Zhu et al. 2011",
        "nis": "Fan et al. 2011",
        "qasis": "He et al. 2013",
        "omnibus": "Liu and Xie 2020",
        "moderated": "Smyth 2004",
        "adaptive": "Zellner 1986",
    }
    result = ms.screen(X, Y, method=method, keep=3, tau=0.5 if method == "qasis" else None)
    assert sources[method] in extract_paragraph(result)


@pytest.mark.parametrize(
    ("y", "options", "present", "absent"),
    [
        (Y, {}, ["100 columns in 60 rows", "no error rate", "slopes"], ["P-values", "seed"]),
        (Y, {"event": np.arange(60) % 3 > 0}, ["40 events", "Cox 1972", "hazard"], ["response's"]),
        (np.where(Y > 1, "ill", "well"), {"reference": "well"}, ["'ill' against 'well'"], ["Cox"]),
        (Y, {"tau": (0.25, 0.75)}, ["levels 0.25, 0.75", "sample quantile"], ["Effects"]),
        (Y, {"tau": 0.5, "covariates": AGE}, ["Koenker"], ["sample quantile"]),
        (Y, {"keep": ms.FDR(0.1)}, ["rate of 0.1", "Mielke", "Skovgaard"], ["Shah", "no error"]),
        (Y, {"pvalues": True, "covariates": AGE}, ["Covariates: age (a ", "Shah"], ["Mielke"]),
        (Y, {"pvalues": True, "method": "dc"}, ["Mielke", "response itself"], ["Skovgaard"]),
        (Y, {"pvalues": True, "null": "mean"}, ["wild bootstrap"], ["is independent of"]),
        (Y, {"keep": ms.NoiseFloor(), "rng": 7}, ["Westfall", "199 resamples", "seed 7"], ["Benj"]),
        (Y, {"subjects": SUBJECTS, "pvalues": True}, ["random intercept"], ["Mielke", "averaged"]),
        (
            Y[SUBJECTS],
            {"subjects": SUBJECTS},
            ["from 20 subjects", "averaged by subject"],
            ["random intercept"],
        ),
        (Y, {"kinship": True}, ["Kang", "VanRaden"], ["as independent"]),
        (Y, {"kinship": 1.0 * (SUBJECTS[:, None] == SUBJECTS)}, ["Kang"], ["VanRaden"]),
        (Y, {"feature_groups": np.arange(100) // 25}, ["4 groups", "null quantiles"], ["Effects"]),
        (Y, {"iterate": True, "keep": "in_model"}, ["iterated", "search chose"], ["n / log n"]),
    ],
)
def test_paragraph_follows_the_options(y, options, present, absent):
    paragraph = extract_paragraph(ms.screen(X, y, **options))
    assert [phrase for phrase in present + absent if phrase in paragraph] == present


def test_pairs_get_a_paragraph():
    paragraph = extract_paragraph(
        ms.screen_each(X, np.array(list("abc"))[SUBJECTS % 3], keep=ms.FDR(0.1))
    )
    assert "against the rest" in paragraph
    assert "over 300 tests" in paragraph


def test_variance_model_is_not_called_weighting(rng):
    dose = rng.normal(size=600)
    counts = rng.poisson(np.exp(1 + dose))
    paragraph = extract_paragraph(ms.screen(rng.normal(size=(600, 3)), counts, covariates=dose))
    assert "variance was modelled" in paragraph
    assert "weighted" not in paragraph
