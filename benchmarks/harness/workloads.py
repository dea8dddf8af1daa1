"""Simulated data to time, and the locations of the public data and of the command line."""

import os
import sys
from pathlib import Path

import numpy as np

DATA_DIRECTORY = Path(os.environ.get("MDCSCREEN_REFERENCE_DATA", ""), "data")
MOUSE_PATH = DATA_DIRECTORY / "plink" / "mouse_hs1940.bed"
MDCSCREEN_COMMAND = [sys.executable, "-m", "mdcscreen"]


def draw_normal_data(n, p):
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    return X, X[:, 0] ** 2 + rng.standard_normal(n)


def format_shape(X):
    return f"{X.shape[0]:,} x {X.shape[1]:,}"


DISTRIBUTIONS = {
    "skewed": lambda X: np.exp(3 * X),
    "offset by 1e8": lambda X: X + 1e8,
    "rounded": lambda X: X.round(1),
    "already sorted": lambda X: np.sort(X, axis=0),
    "zero-inflated": lambda X: np.where(X > 0.8, X, 0),
    "clusters a few bits wide": lambda X: np.sign(X) + X * 1e-14,
}
