import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    folder = os.environ.get("NEARKIN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("NEARKIN_DATA does not name the folder of real data sets")
    return Path(folder)
