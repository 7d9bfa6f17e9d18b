"""When two spellings mean the same subject or run."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from hatools.errors import HatoolsError, listing

_LEADING_ZEROS = re.compile(r"(?:^|(?<=-))0+(?=\d)")
_HCP_MODALITIES = {"rfmri", "tfmri"}


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def subject_key(subject: str) -> str:
    """The form in which `sub-01`, `01`, `1` and a spreadsheet's `1.0` are equal."""
    label = re.sub(r"^(\d+)[.,]0+$", r"\1", _fold(subject).removeprefix("sub-"))
    return _LEADING_ZEROS.sub("", label)


@lru_cache(maxsize=4096)
def run_key(run: str) -> tuple[str, ...]:
    """A run's words, without case, leading zeros or HCP's `rfMRI` prefix."""
    words = (_LEADING_ZEROS.sub("", word) for word in _fold(run).split("_"))
    return tuple(word for word in words if word and word not in _HCP_MODALITIES)


def names_run(selector: str, run: str) -> bool:
    """Whether each word of `selector` is a whole word of `run`."""
    return bool(run_key(selector)) and set(run_key(selector)) <= set(run_key(run))


def select_runs(selector: str, runs: Iterable[str]) -> list[str]:
    """The runs that `selector` names. A run's full name selects that run alone."""
    known = sorted(set(runs), key=natural_order)
    chosen = [run for run in known if run_key(run) == run_key(selector)]
    chosen = chosen or [run for run in known if names_run(selector, run)]
    if not chosen:
        raise no_such_run(selector, known)
    return chosen


def no_such_run(selector: str, runs: Iterable[str]) -> HatoolsError:
    known = listing(sorted(runs, key=natural_order), 12)
    return HatoolsError(f"no run matches '{selector}'. The runs are: {known}.")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `run-2` before `run-10`."""
    parts = re.split(r"([0-9]+)", _fold(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
