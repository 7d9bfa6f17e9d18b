"""The report's answer: sentences that follow from the valid rows' intervals, and from nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hatools.evaluate.paired import Difference, Retest
from hatools.numerics.grouping import grouped

SCALES = {"coarse": "Between parcels", "fine": "At the fine scale", "series": "In the time series"}
_VERBS = {1: "raised", -1: "lowered"}


class Compared(NamedTuple):
    """The sets that a finding is of."""

    reference: str
    name: str
    control: str | None
    from_unaligned: bool
    """Whether the reference is plain data, so that the change is alignment's."""


@dataclass(frozen=True)
class Finding:
    """What one aligned set did to one score, at one scale."""

    topic: str
    scale: str
    subject: str
    """What was scored: a measure, or a trait."""
    unit: str
    sets: Compared
    change: Difference
    control: Difference | None = None
    """The control against the reference."""
    beyond: Difference | None = None
    """The aligned set against the control."""
    parts: Retest | None = None
    kind: str = ""
    """What a simulated trait follows."""
    predicted: bool = True
    """Whether either set predicts the trait. If not, a change is one between two kinds of chance."""

    @property
    def sign(self) -> int:
        return self.change.sign * self.predicted


def corrected(findings: Sequence[Finding]) -> list[Finding]:
    """The findings with intervals that all hold together, at 95%.

    A claim about the control or the parts of I2C2 is made only after the change itself is shown, so
    it adds nothing to the count.
    """

    def widened(difference: Difference) -> Difference:
        return difference.widened(len(findings))

    return [
        replace(
            found,
            change=widened(found.change),
            control=found.control and widened(found.control),
            beyond=found.beyond and widened(found.beyond),
            parts=found.parts and Retest(*map(widened, found.parts)),
        )
        for found in findings
    ]


def sentences(findings: Sequence[Finding], topics: Sequence[str]) -> dict[str, list[str]]:
    """What can be said of each topic: a sentence or two for each scale that has valid rows."""
    said = {}
    for topic in topics:
        by_scale = grouped((f for f in findings if f.topic == topic), lambda f: f.scale)
        said[topic] = [_of_scale(own) for own in by_scale.values()]
    return said


def _of_scale(findings: Sequence[Finding]) -> str:
    sets = findings[0].sets
    agent = "alignment" if sets.from_unaligned else f"“{sets.name}”, against “{sets.reference}”,"
    of = "the prediction of " * (findings[0].topic == "Prediction")
    said = []
    for (sign, versus), own in grouped(findings, lambda f: (f.sign, _versus_control(f))).items():
        if sign:
            said.append(f"{agent} {_VERBS[sign]} {of}{_joined([*map(_with_values, own)])}{versus}")
    if level := [_with_values(f) for f in findings if not f.sign and f.predicted]:
        said.append(f"no change is shown in {of}{_joined(level, 'or')}")
    if unpredicted := [
        f.subject + f" ({f.kind})" * bool(f.kind) for f in findings if not f.predicted
    ]:
        said.append(f"neither set is shown to predict {_joined(unpredicted, 'or')}")
    said[0] = f"{SCALES[findings[0].scale]}, {said[0]}"
    said += [_why(f.parts) for f in findings if f.parts and f.sign]
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in said)


def _with_values(found: Finding) -> str:
    before, after = found.change.reference, found.change.value
    # Enough digits to show a change that the interval does.
    digits = next((n for n in (2, 3) if abs(after - before) >= 10**-n or not found.sign), 4)
    unit = f"{found.unit} " * bool(found.unit)
    kind = f"{found.kind}; " * bool(found.kind)
    return f"{found.subject} ({kind}{unit}{before:z.{digits}f} → {after:z.{digits}f})"


def _versus_control(found: Finding) -> str:
    if not (found.sign and found.beyond):
        return ""
    control = f"“{found.sets.control}”" if found.topic == "ISC and matching" else "smoothing"
    if found.control and found.control.sign == -found.sign:
        return f", whereas {control} did the opposite"
    if found.beyond.sign == found.sign:
        return f", beyond what {control} did"
    if found.beyond.sign:
        return f", but by less than {control} did"
    return f", but is not shown to differ from {control}"


def _why(parts: Retest) -> str:
    """Which of the two variances moved I2C2. It rises and falls with their ratio."""
    stable, noise = parts.stable, parts.noise
    if not np.isfinite([stable.change, noise.change]).all():
        return "there is too little stable variance between subjects to say why"
    amounts = (
        f"stable variance between subjects changed by {np.expm1(stable.change):+z.0%}, and noise "
        f"between runs by {np.expm1(noise.change):+z.0%}"
    )
    if parts.i2c2.sign > 0:
        return amounts
    removed = "removed stable differences, as it should those of topography"
    if stable.sign < 0 and noise.sign <= 0:
        return f"{amounts}: it {removed}"
    if stable.sign < 0 and -stable.high > noise.high:
        return f"{amounts}: it mostly {removed}"
    if stable.sign < 0:
        return f"{amounts}: it both added noise and {removed}"
    if noise.sign > 0:
        return f"{amounts}: it added noise, and is not shown to have removed topography"
    return f"{amounts}, but neither is sure enough to show whether topography was removed or noise added"


def _joined(items: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
