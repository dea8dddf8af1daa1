"""Sizes whose cost is superlinear are refused before the memory for them is allocated."""

import json
import subprocess
import sys

import pytest

# Each call with the text of its refusal. X has 60,000 rows and 100 columns.
REFUSALS = {
    "ms.screen(X, y, kinship=np.broadcast_to(1.0, (n, n)))": "`kinship` has 60,000 rows",
    "ms.screen(X, y, kinship=sparse.diags_array([1, 9, 1], offsets=[-1, 0, 1], shape=(n, n), "
    "dtype=float))": "the limit is 30,000,000",
    "ms.screen(X[:200], y[:200], covariates=rng.random((200, 5000)))": "5,000 `covariates`",
    "ms.screen(X[:2500], y[:2500], covariates=rng.random((2500, 2001)))": "2,001 terms",
    "ms.screen(X, y, covariates=make_labels(1500, 3))": "2,998 terms",
    "ms.screen(X, y, covariates=make_labels(20_000))": "the limit is 2,000",
    "ms.screen(X, make_labels(20_000))": "too many for classes",
    "ms.screen(X, make_labels(900), pvalues=True)": "900 targets",
    "ms.screen(X, y, feature_groups=np.arange(100) // 50)": "60,000 rows",
    "ms.screen_each(wide, wide)": "pairs of a response and a column",
    "ms.joint_test(X, y)": "60,000 rows",
    "ms.mdc(X[:, :2], y)": "60,000 rows",
    "ms.mdd_test(X[:, :2], y)": "60,000 rows",
    "ms.partial_mdc(X[:, 0], y, X[:, 1])": "60,000 rows",
    "ms.mdc(y, make_labels(20_000))": "20,000 labels",
}

SCRIPT = """
import json, pathlib, resource, sys, time
import numpy as np
from scipy import sparse
import mdcscreen as ms

n = 60_000
rng = np.random.default_rng(0)
X = rng.random((n, 100), np.float32)
y = rng.random(n)
wide = rng.random((5, 1_100_000), np.float32)

def make_labels(label_count, column_count=1):
    codes = [rng.permutation(n) % label_count for _ in range(column_count)]
    return np.transpose(codes).astype(str)

ms.screen(X[:100], y[:100], pvalues=True)  # Loads the libraries, which reserve address space.
page_count = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
max_bytes = page_count * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
max_seconds = int(time.process_time()) + 60  # Ends the process if a call is not refused.
resource.setrlimit(resource.RLIMIT_CPU, (max_seconds, max_seconds))
messages = {}
for call in sys.argv[1:]:
    try:
        eval(call)
        messages[call] = "no refusal"
    except ms.InputError as error:
        messages[call] = str(error)
    except MemoryError:
        messages[call] = "out of memory"
print(json.dumps(messages))
"""


@pytest.fixture(scope="module")
def messages():
    if sys.platform != "linux":
        pytest.skip("the memory cap relies on Linux")
    command = [sys.executable, "-c", SCRIPT, *REFUSALS]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("call", REFUSALS)
def test_refusal_needs_less_than_a_gigabyte(messages, call):
    assert REFUSALS[call] in messages[call]
