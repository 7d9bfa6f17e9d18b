"""`make quick` and `make slow` run the tests that quick.txt and slow.txt list."""

import re

from support import ROOT, run


def test_the_quick_tier_names_tests_that_exist_in_every_folder():
    found = run(f"cd {ROOT} && pytest --collect-only -q @tests/quick.txt").stdout
    for test in ROOT.glob("tests/*/test_*.py"):
        assert f"tests/{test.parent.name}/" in found


def test_the_slow_tier_names_tests_that_exist():
    listed = re.findall(r"^(tests/.*\.py)(?:::(\w+))?", (ROOT / "tests/slow.txt").read_text(), re.M)
    assert listed
    for file, name in listed:
        assert f"def {name}" in (ROOT / file).read_text()
