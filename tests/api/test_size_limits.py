"""Inputs beyond a row limit are refused before they are allocated for."""

import subprocess
import sys

import pytest

import mdcscreen as ms

# The cap leaves 600 MB beyond the imports and the data. X is a view of one row.
CAPPED_SCRIPT = """
import resource
import numpy as np
import mdcscreen as ms

X = np.broadcast_to(np.arange(50.0), ({row_count}, 50))
y = np.arange({row_count}.0)
ms.screen(np.eye(6), y[:6], n_jobs=1)
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + 600 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    ms.screen(X, y, {options})
except ms.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is measured in /proc")
def test_refusal_under_a_memory_cap():
    script = CAPPED_SCRIPT.format(row_count=2_000_000, options="feature_groups=[0] * 50")
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    assert "cannot be used with 2,000,000 rows" in output
    assert "is 20,000)" in output


def test_sis_scores_groups_beyond_the_limit_of_distances(rng):
    X = rng.normal(size=(40_000, 6))
    y = X[:, 4] + rng.normal(size=40_000)
    result = ms.screen(X, y, method="sis", feature_groups=list("aaabbb"), keep=ms.FDR(0.001))
    assert result.selected_names == ["b"]
    assert result.scores[1] == pytest.approx(0.5, abs=0.02)
