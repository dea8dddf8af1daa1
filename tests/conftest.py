import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of public data sets and R's values for them, which are not distributed."""
    directory = os.environ.get("MDCSCREEN_REFERENCE_DATA")
    if not directory:
        pytest.skip("set MDCSCREEN_REFERENCE_DATA to the directory that holds data/ and reference/")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def reference():
    """The directory of small synthetic data and R's values for it."""
    return Path(__file__).parent / "reference"


@pytest.fixture
def rng():
    return np.random.default_rng(20140101)
