"""Conventions of the programs that write tables: missing-value markers and special names.

This module contains only data. docs/files.md documents each table.
"""

import re

_SPREADSHEET_ERRORS = (
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
)  # fmt: skip
# Missing in every column. Case-sensitive.
MISSING_MARKERS = frozenset(
    {"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "'--", *_SPREADSHEET_ERRORS}
)
# Also missing in every column: the markers of clinical exports, such as TCGA's [Not Available].
BRACKETED_MISSING_PATTERN = re.compile(
    r"\[(not[ _][\w ]+|unknown|missing|n/?a|pending|completed|discrepancy|redacted)\]",
    re.IGNORECASE,
)
# Missing only in a numeric column, because "none" is a valid label beside "mild". In lower case.
NUMERIC_MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "--", r"\n", *".-–—?"}
)

# The names that R, pandas and Arrow give to a column of row labels.
UNNAMED_COLUMN_PATTERN = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")
# Names of serial numbers. They can also name measurements (NO is nitric oxide), so such a column
# is an ID only if its values are nondecreasing integers.
SERIAL_NUMBER_PATTERN = re.compile(
    r"(.*[_. -])?(no|nr)\.?|#|index|row|obs|case|record", re.IGNORECASE
)
# The names that R's read.csv, R data sets and pandas give to row labels. Such a first column is an
# ID only if it numbers the rows.
ROW_NUMBER_NAMES = frozenset({"X", "rowname", "rownames", "level_0"})
# With features in rows, a first column with one of these names does not name the features.
CHROMOSOME_COLUMN_NAMES = frozenset({"chr", "chrom", "chromosome"})
# The labels of rows that summarize the rows above them.
SUMMARY_LABEL_PATTERN = re.compile(
    r"((grand )?totals?|sum|mean|average|median|std\.? ?dev\.?|standard deviation):?", re.IGNORECASE
)
# The counts of unassigned reads that quantifiers list among the features. Each entry has the number
# of its names that must occur, which is 2 if a name could also be an ordinary column's.
_HTSEQ_SUMMARY_NAMES = (
    "no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique",
)  # fmt: skip
QUANTIFIER_SUMMARY_NAMES = (
    (1, tuple(f"__{name}" for name in _HTSEQ_SUMMARY_NAMES)),  # HTSeq
    (1, tuple(f"X__{name}" for name in _HTSEQ_SUMMARY_NAMES)),  # the same, renamed by R
    (2, _HTSEQ_SUMMARY_NAMES),  # early versions of HTSeq
    (1, ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")),  # STAR
    (1, ("UNMAPPED", "UNINTEGRATED", "UNGROUPED")),  # HUMAnN
)

# The start of a comment. An ID such as #12 and a spreadsheet error such as #N/A are not comments.
COMMENT_PATTERN = re.compile(r"#(?!\d)(?![A-Z/0]+[!?]$|N/A$)")
# The first field of a QIIME header, in which "#" does not start a comment.
QIIME_HEADER_PREFIXES = ("#SampleID", "#Sample ID", "#OTUID", "#OTU ID")
QIIME_TYPE_LABEL = "#q2:types"
# The names of types in a row below the header, in lower case.
NUMERIC_TYPE_NAMES = frozenset({
    "numeric", "number", "continuous", "integer", "int", "float", "double", "real",
    "int32", "int64", "float32", "float64", "i32", "i64", "f32", "f64", "<dbl>", "<int>",
})  # fmt: skip
CATEGORICAL_TYPE_NAMES = frozenset(
    {"categorical", "category", "discrete", "factor", "nominal", "group", "cat", "<fct>"}
)
OTHER_TYPE_NAMES = frozenset({
    "", "string", "str", "text", "character", "object", "boolean", "bool", "logical", "date",
    "<chr>", "<lgl>", "<date>",
})  # fmt: skip
# An Oxford .sample file's types: identifier, discrete, continuous, phenotype and binary.
OXFORD_TYPE_CODES = frozenset("0DCPB")
OXFORD_DISCRETE_CODE = "D"
OXFORD_ID_NAMES = ["ID_1", "ID_2"]

# PLINK's code for a missing phenotype or covariate.
PLINK_MISSING_CODE = -9
# The first field of a PLINK 2 header, in which "#" does not start a comment.
PLINK_HEADER_PREFIXES = ("#FID", "#IID")
