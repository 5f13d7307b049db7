import functools
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import nearkin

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


@pytest.fixture
def page():
    """A tab in a real browser."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as browser:
        yield browser.new_page()


@pytest.fixture(scope="session", params=["auto", "tree", "scan", "sweep"])
def build(request):
    """Builds an `Index`. The tests that take this are the contract, which each method must meet."""
    return functools.partial(nearkin.Index, method=request.param)
