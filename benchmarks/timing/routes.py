"""Cross every method and option with every interface, and print nanoseconds per value.

    python -m benchmarks.timing.routes [ROWS COLUMNS]

Files are timed from their path to the result. This finds slow combinations; it has no targets.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
import zarr

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.tables import print_row


def create_options(y, rng):
    return {
        "mdc": {},
        "tau": {"tau": 0.75},
        "classes": {"y": np.arange(len(y)) % 4, "classes": True},
        "event": {"y": np.exp(y), "event": rng.random(len(y)) < 0.7},
        "covariates": {"covariates": rng.random(len(y))},
        "pvalues": {"pvalues": True},
        "both": {"pvalues": True, "covariates": rng.random(len(y))},
        "mean null": {"pvalues": True, "null": "mean"},
        "subjects": {"pvalues": True, "subjects": np.arange(len(y)) // 4},
        "kinship": {"pvalues": True, "kinship": True},
        "omnibus": {"method": "omnibus"},
        "iterate": {"iterate": True},
        **{name: {"method": name} for name in ("sis", "sirs", "dc", "nis", "adaptive")},
        "qasis": {"method": "qasis", "tau": 0.75},
        "moderated": {"method": "moderated"},
        "sets": {"method": "adaptive", "keep": ms.FDR(0.1)},
        "markers": {"function": ms.screen_each, "y": (np.arange(len(y)) % 12).astype(str)},
        "by": {"function": ms.screen_interactions, "by": rng.random(len(y))},
    }


def create_inputs(X, directory):
    frame = pd.DataFrame(X).add_prefix("g")
    sparse_X = scipy.sparse.csr_array(X * (X > 5))
    np.save(directory / "X.npy", X)
    zarr.create_array(directory / "X.zarr", data=X)
    frame.to_parquet(directory / "X.parquet")
    np.savetxt(directory / "X.csv", X, "%.5g", ",", header=",".join(frame), comments="")
    anndata.AnnData(X).write_h5ad(directory / "dense.h5ad")
    anndata.AnnData(scipy.sparse.csr_matrix(sparse_X)).write_h5ad(directory / "sparse.h5ad")
    return {
        "C": X,
        "Fortran": np.asfortranarray(X),
        "float32": X.astype(np.float32),
        "genotypes": np.minimum(X, 2).astype(np.int8),
        "missing": np.where(X < 0.2, np.nan, X),
        "pandas": frame,
        "Polars": pl.DataFrame(X),
        "CSR, 5%": sparse_X,
        "Dask, threads": da.from_array(X, (-1, "auto")),
        **{path.name: path for path in sorted(directory.iterdir())},
    }


def screen_input(X, y, function=ms.screen, **options):
    return function(ms.read(X) if isinstance(X, Path) else X, y, **options)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=tuple(map(int, sys.argv[1:])) or (233, 21_001))
    y = np.log(X[:, 0]) ** 2 + rng.normal(size=len(X))
    options = create_options(y, rng)
    print_row(["", *options])
    print_row(["---", *["--:"] * len(options)])
    with TemporaryDirectory() as directory:
        for name, data in create_inputs(X, Path(directory)).items():
            calls = (
                partial(screen_input, data, **{"y": y} | arguments)
                for arguments in options.values()
            )
            print_row(
                [name, *(f"{measure_best_time(call, 0) / X.size * 1e9:.1f}" for call in calls)]
            )
