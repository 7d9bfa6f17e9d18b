import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

SLOW = tuple(re.findall(r"^tests/.*", Path(__file__).with_name("slow.txt").read_text(), re.M))


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real():
    """The folder of public data sets, which are not ours to ship."""
    if "HATOOLS_TEST_DATA" not in os.environ:
        pytest.skip("HATOOLS_TEST_DATA does not name the folder of real data")
    return Path(os.environ["HATOOLS_TEST_DATA"])


@pytest.fixture(scope="session")
def whole_brain(tmp_path_factory):
    """Four simulated subjects on 91,282 grayordinates, with two short runs."""
    from support import run

    folder = tmp_path_factory.mktemp("whole_brain")
    run(f"ha-simulate --subjects 4 --frames 40 --runs Rest1_LR,Rest2_LR -o {folder}/")
    return folder
