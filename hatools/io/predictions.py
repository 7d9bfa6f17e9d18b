"""Reading back what `ha-predict --predictions` writes."""

from pathlib import Path

import numpy as np

from hatools.errors import HatoolsError
from hatools.io.tables import is_number, read_table
from hatools.names import subject_key
from hatools.predict import metrics
from hatools.predict.compare import Predicted


def read_predictions(path: Path) -> dict[tuple[str, str], Predicted]:
    """By target and model."""
    table = read_table(path, ("subject", "target"))
    names = ("target", "model", "subject", "actual", "predicted")
    targets, models, subjects, actual, predicted = (
        table.text(table.require(name)) for name in names
    )
    numbers = np.array(
        [table.numbers(table.require(name)) for name in ("score", "baseline", "evidence")]
    )
    grouped: dict[tuple[str, str], dict[str, list[int]]] = {}
    for row, key in enumerate(zip(targets, models, strict=True)):
        if actual[row]:
            grouped.setdefault(key, {}).setdefault(subject_key(subjects[row]), []).append(row)
    found = {}
    for key, by_subject in grouped.items():
        if len(set(map(len, by_subject.values()))) > 1:
            raise HatoolsError(
                f"{path}: the subjects of {key[0]} differ in their number of repeats."
            )
        rows = np.array(list(by_subject.values()))
        values = [actual[row] for row in rows[:, 0]]
        numeric = all(map(is_number, values))
        levels = sorted(set(values), key=lambda v: (float(v), "") if numeric else (0, v.casefold()))
        two_class = len(levels) == 2 and {predicted[row] for row in rows.ravel()} <= set(levels)
        if not two_class and not numeric:
            raise HatoolsError(
                f"{path}: the actual values of {key[0]} are neither numbers nor two classes."
            )
        coded = np.array([levels.index(v) if two_class else float(v) for v in values], float)
        found[key] = Predicted(
            list(by_subject), coded, metrics.Predictions(*numbers[:, rows]), two_class
        )
    if not found:
        raise HatoolsError(f"{path}: holds no predictions with actual values.")
    return found
