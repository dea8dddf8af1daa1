"""The literature that a Methods paragraph may cite."""

JASA = "Journal of the American Statistical Association"
JRSS_B = "Journal of the Royal Statistical Society B"

# Each entry by the citation that stands for it in the text.
REFERENCES = {
    "Anders and Huber 2010": (
        "Anders S, Huber W (2010). Differential expression analysis for sequence count data. "
        "Genome Biology 11, R106."
    ),
    "Benjamini and Hochberg 1995": (
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
        f"powerful approach to multiple testing. {JRSS_B} 57, 289–300."
    ),
    "Cox 1972": f"Cox DR (1972). Regression models and life-tables. {JRSS_B} 34, 187–220.",
    "Fan and Lv 2008": (
        "Fan J, Lv J (2008). Sure independence screening for ultrahigh dimensional feature space. "
        f"{JRSS_B} 70, 849–911."
    ),
    "Fan et al. 2011": (
        "Fan J, Feng Y, Song R (2011). Nonparametric independence screening in sparse "
        f"ultra-high-dimensional additive models. {JASA} 106, 544–557."
    ),
    "Firth 1993": (
        "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27–38."
    ),
    "He et al. 2013": (
        "He X, Wang L, Hong HG (2013). Quantile-adaptive model-free variable screening for "
        "high-dimensional heterogeneous data. Annals of Statistics 41, 342–369."
    ),
    "Heinze and Schemper 2001": (
        "Heinze G, Schemper M (2001). A solution to the problem of monotone likelihood in Cox "
        "regression. Biometrics 57, 114–119."
    ),
    "Jiang et al. 2019": (
        "Jiang L, Zheng Z, Qi T, et al. (2019). A resource-efficient tool for mixed model "
        "association analysis of large-scale data. Nature Genetics 51, 1749–1755."
    ),
    "Kang et al. 2010": (
        "Kang HM, Sul JH, Service SK, et al. (2010). Variance component model to account for "
        "sample structure in genome-wide association studies. Nature Genetics 42, 348–354."
    ),
    "Koenker and Bassett 1978": (
        "Koenker R, Bassett G (1978). Regression quantiles. Econometrica 46, 33–50."
    ),
    "Law et al. 2014": (
        "Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock linear model "
        "analysis tools for RNA-seq read counts. Genome Biology 15, R29."
    ),
    "Li et al. 2012": (
        "Li R, Zhong W, Zhu L (2012). Feature screening via distance correlation learning. "
        f"{JASA} 107, 1129–1139."
    ),
    "Liang and Zeger 1986": (
        "Liang KY, Zeger SL (1986). Longitudinal data analysis using generalized linear models. "
        "Biometrika 73, 13–22."
    ),
    "Liu 1988": (
        "Liu RY (1988). Bootstrap procedures under some non-i.i.d. models. Annals of Statistics "
        "16, 1696–1708."
    ),
    "Liu and Xie 2020": (
        "Liu Y, Xie J (2020). Cauchy combination test: a powerful test with analytic p-value "
        f"calculation under arbitrary dependency structures. {JASA} 115, 393–402."
    ),
    "Liu et al. 2007": (
        "Liu D, Lin X, Ghosh D (2007). Semiparametric regression of multidimensional genetic "
        "pathway data: least-squares kernel machines and linear mixed models. Biometrics 63, "
        "1079–1088."
    ),
    "Meinshausen and Bühlmann 2010": (
        f"Meinshausen N, Bühlmann P (2010). Stability selection. {JRSS_B} 72, 417–473."
    ),
    "Mielke 1979": (
        "Mielke PW (1979). On asymptotic non-normality of null distributions of MRPP statistics. "
        "Communications in Statistics, Theory and Methods 8, 1541–1550."
    ),
    "Satterthwaite 1946": (
        "Satterthwaite FE (1946). An approximate distribution of estimates of variance components. "
        "Biometrics Bulletin 2, 110–114."
    ),
    "Shah and Peters 2020": (
        "Shah RD, Peters J (2020). The hardness of conditional independence testing and the "
        "generalised covariance measure. Annals of Statistics 48, 1514–1538."
    ),
    "Shao and Zhang 2014": (
        "Shao X, Zhang J (2014). Martingale difference correlation and its use in "
        f"high-dimensional variable screening. {JASA} 109, 1302–1318."
    ),
    "Simes 1986": (
        "Simes RJ (1986). An improved Bonferroni procedure for multiple tests of significance. "
        "Biometrika 73, 751–754."
    ),
    "Skovgaard 1987": (
        "Skovgaard IM (1987). Saddlepoint expansions for conditional distributions. Journal of "
        "Applied Probability 24, 875–887."
    ),
    "Smyth 2004": (
        "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
        "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
        "Biology 3, Article 3."
    ),
    "Therneau et al. 1990": (
        "Therneau TM, Grambsch PM, Fleming TR (1990). Martingale-based residuals for survival "
        "models. Biometrika 77, 147–160."
    ),
    "VanRaden 2008": (
        "VanRaden PM (2008). Efficient methods to compute genomic predictions. Journal of Dairy "
        "Science 91, 4414–4423."
    ),
    "Wang et al. 2020": (
        "Wang G, Sarkar A, Carbonetto P, Stephens M (2020). A simple new approach to variable "
        f"selection in regression, with application to genetic fine mapping. {JRSS_B} 82, "
        "1273–1300."
    ),
    "Westfall and Young 1993": (
        "Westfall PH, Young SS (1993). Resampling-Based Multiple Testing: Examples and Methods "
        "for p-Value Adjustment. Wiley, New York."
    ),
    "Zellner 1986": (
        "Zellner A (1986). On assessing prior distributions and Bayesian regression analysis with "
        "g-prior distributions. In Bayesian Inference and Decision Techniques, 233–243. "
        "North-Holland, Amsterdam."
    ),
    "Zhao et al. 2020": (
        "Zhao Z, Bi W, Zhou W, VandeHaar P, Fritsche LG, Lee S (2020). UK Biobank whole-exome "
        "sequence binary phenome analysis with robust region-based rare-variant test. American "
        "Journal of Human Genetics 106, 3–12."
    ),
    "Yang et al. 2014": (
        "Yang J, Zaitlen NA, Goddard ME, et al. (2014). Advantages and pitfalls in the application "
        "of mixed-model association methods. Nature Genetics 46, 100–106."
    ),
    "Zhu et al. 2011": (
        "Zhu LP, Li L, Li R, Zhu LX (2011). Model-free feature screening for ultrahigh-dimensional "
        f"data. {JASA} 106, 1464–1475."
    ),
}


def find_references(text: str) -> list[str]:
    """Return the entries that `text` cites, in alphabetical order."""
    return sorted(entry for citation, entry in REFERENCES.items() if citation in text)
