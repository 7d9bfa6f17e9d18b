"""The examples of docs/python.md, and those in the docstrings of `Hyperalignment` and `Scan`."""

import doctest
import logging
import re

import numpy as np
import pytest
from support import ROOT

from hatools import Hyperalignment, Scan

PAGE = (ROOT / "docs/python.md").read_text()
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
# The fifth needs files, and runs with the examples of the commands.
FIRST, BETAS, DECODING, STATISTICS, _, LOGGING = BLOCKS


def ran(block):
    exec(block, names := {})
    return names


def test_the_first_example_aligns():
    names = ran(FIRST)
    assert (names["aligned"][0] * names["aligned"][1]).mean() > 0.35


def test_betas_are_predicted_and_tested():
    names = ran(BETAS)
    assert np.corrcoef(names["predicted"][0][0], names["test"][0][0])[0, 1] > 0.2
    assert names["in_brain"].shape == names["p"].shape == (2, 216)


def test_decoding_is_short_and_has_no_leak():
    assert len(DECODING.splitlines()) <= 15
    assert ran(DECODING)["rows"][-1]["accuracy"] > 0.45
    shuffled = DECODING.replace("labels[half:]", "rng.permutation(labels[half:])")
    assert ran(shuffled)["rows"][-1]["accuracy"] < 0.25


def test_decoding_real_categories(real):
    folder = real / "categories"
    names = ran(DECODING[: DECODING.index("rng =")])
    runs = [np.load(path) for path in sorted(folder.glob("*.npy"))]
    names["data"] = [np.vstack(own) for own in zip(runs[::2], runs[1::2], strict=True)]
    names["labels"] = np.loadtxt(folder / "labels.tsv", int, skiprows=1, usecols=1)
    exec(DECODING[DECODING.index("half =") :], names)
    assert names["rows"][-1]["accuracy"] > 0.5


def test_the_statistics_find_what_was_put_in():
    names = ran(STATISTICS)
    assert names["scores"].set_index("metric").loc["r", "value"] > 0.8


def test_messages_can_be_shown(caplog):
    with caplog.at_level(logging.WARNING, "hatools"):
        ran(LOGGING)
        assert logging.getLogger("hatools").isEnabledFor(logging.INFO)


METHODS = [
    "fit",
    "transform",
    "transfer",
    "fit_transform",
    "inverse_transform",
    "add",
    "matrix",
    "save",
    "load",
]


@pytest.mark.parametrize("owner", [Scan.from_array, *(getattr(Hyperalignment, m) for m in METHODS)])
def test_docstring_examples(owner):
    names = {"np": np, "Scan": Scan, "Hyperalignment": Hyperalignment}
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    # The methods' examples carry on from that of the class.
    for each in (Hyperalignment, owner):
        example = parser.get_doctest(each.__doc__, names, each.__name__, None, 0)
        failed, tried = runner.run(example, clear_globs=False)
        assert tried and not failed
        names = example.globs
