"""susieR, in one R process that serves many fits."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

# Each request is a line with n, p and the coverage. The reply has the seconds of the fit, then each
# set as comma-separated indices from 0.
R_SERVER = """
library(susieR)
requests <- file("stdin", "r")
while (length(request <- scan(requests, nlines = 1, quiet = TRUE))) {
  values <- matrix(readBin(commandArgs(TRUE), "double", request[1] * (request[2] + 1)), request[1])
  X <- values[, -1]
  seconds <- system.time(fit <- susie(X, values[, 1], coverage = request[3]))[["elapsed"]]
  cat(seconds, unlist(lapply(fit$sets$cs, function(set) paste(set - 1L, collapse = ","))), "\\n")
  flush(stdout())
}
"""


@contextmanager
def start_susie() -> Iterator:
    """Yield `fit_susie(X, y, coverage)`, which returns the credible sets and the fit's seconds."""
    with tempfile.TemporaryDirectory() as directory:
        script_path = Path(directory, "server.R")
        script_path.write_text(R_SERVER)
        data_path = Path(directory, "data")
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["Rscript", script_path, data_path], text=True, **streams) as process:

            def fit_susie(X, y, coverage):
                np.vstack([y, X.T]).astype(float).tofile(data_path)
                print(*X.shape, coverage, file=process.stdin, flush=True)
                seconds, *sets = process.stdout.readline().split()
                return [np.array(text.split(","), int) for text in sets], float(seconds)

            yield fit_susie
