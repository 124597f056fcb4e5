import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from tests.studies import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure():
    # The workers inherit this. OpenBLAS's idle threads would otherwise spin on each other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def pytest_collection_modifyitems(items):
    """Start with the files that have the most slow tests, so that no worker waits at the end."""
    slow_counts = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow_counts[item.path])


@pytest.fixture(scope="session", autouse=True)
def isolate_user_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("LINPROJ_TEST_DATA")):
        pytest.skip("LINPROJ_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study.write()
