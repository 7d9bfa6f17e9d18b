"""Failures that are the user's to fix, and the wording that their messages share."""

from collections.abc import Iterable


class HatoolsError(Exception):
    """Bad input or an impossible request. The message names the file, cause and remedy."""


class UsageError(HatoolsError):
    """Options that make no sense together."""


class Interrupted(HatoolsError):
    """A stop that is no fault of the input, after which the same command can carry on."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of a parameter's, so that a typo never runs something else."""
    if value not in (known := list(choices)):
        raise UsageError(f"there is no {name} '{value}'. There are: {listing(known, 20)}.")
