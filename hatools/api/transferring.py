"""Predicting one person's maps from other people's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hatools.api.applying import FITS, fits_in
from hatools.api.calls import Name, Scans, Table, command, refuse_idle
from hatools.api.inputs import subject_choice
from hatools.api.values import READING, TABLE
from hatools.errors import option

if TYPE_CHECKING:
    from hatools.core.transform import Transforms


def names_table(output: str | None) -> bool:
    """Whether `output` is for the table, as in other statistics, and not for predicted maps."""
    return not output or output == "-" or output.lower().endswith((".tsv", ".csv", ".json"))


@command("ha-transfer", transforms=FITS, **READING, **TABLE)
def transfer(
    scans: Scans,
    transforms: Transforms | Name | Sequence[Transforms | Name],
    *,
    by_map: bool = False,
    format: str | None = None,
    **options: Any,
) -> Table:
    """Predict each subject's maps from the other subjects', as `ha-transfer` does.

    A subject's own map never reaches their prediction, and training maps are left out.

    Parameters
    ----------
    scans : scans or paths
        Maps, each in its subject's own space. They pair by run, and then by name.
    transforms : Transforms or path, or a list of them
        As for `apply`. Subjects who have a transform and no maps are predicted too.
    by_map : bool
        Give a row for each subject's each map.
    format : str, optional
        The format of the files in an `output` folder.
    **options
        Those of `read`, and `output`: `x.h5` or `DIR/` for the predicted maps, or `x.tsv` for
        the table.

    Returns
    -------
    Table
        For each subject and then their mean: `r`, the correlation over columns of a predicted map
        with the real one, averaged over maps; and `anatomical`, the same for the others' unaligned
        mean. Its `predicted` is a list of scans, which are computed when they are loaded.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> rng = np.random.default_rng(0)
    >>> film, faces = rng.normal(size=(200, 20)), rng.normal(size=(1, 20))
    >>> orders = {f"s{n}": rng.permutation(20) for n in range(4)}
    >>> noisy = {s: film[:, o] + 0.1 * rng.normal(size=film.shape) for s, o in orders.items()}
    >>> fit = api.fit(
    ...     [Scan.from_array(values, s, "film") for s, values in noisy.items()],
    ...     features="response", method="procrustes", scheme="whole", force=True,
    ... )
    >>> maps = [Scan.from_array(faces[:, o], s, "faces", kind="maps") for s, o in orders.items()]
    >>> rows = api.transfer(maps[:3], fit)
    >>> round(rows[-1]["r"], 2), rows.predicted[3].subject
    (1.0, 's3')
    """
    from hatools.api.results import results
    from hatools.evaluate.transfer import Transfer
    from hatools.io.disk.spool import reloadable

    output = options.get("output", "")
    writes_maps = not names_table(output)
    refuse_idle("format", not writes_maps, f"a folder: {option('output', 'DIR/')}")
    with results(scans=["output"] * writes_maps) as outputs:
        fits, takes = fits_in(transforms), subject_choice().takes
        outputs.protect([fit.source for fit in fits])
        # An ID may be that of a subject who has no maps.
        wanted = {own.subject for fit in fits for own in fit.subjects if takes(own.subject)}
        cohort = Transfer(reloadable(outputs.read(scans)), fits, wanted.__contains__)
        predicted = list(cohort.predicted())
        cohort.require_pairs(only_scores=bool(output) and not writes_maps)
        cohort.gather()
        if writes_maps:
            # Loading a prediction scores it, so this comes first.
            outputs.add_scans(predicted, "predicted", "output")
            outputs.table[:] = cohort.rows(by_map)
        else:
            outputs.add_scans(predicted, "predicted")
            outputs.add_rows(cohort.rows(by_map))
    return outputs.table
