"""The group analysis of maps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle, this_call
from hatools.api.inputs import scans_in
from hatools.api.values import READING, OneOf
from hatools.errors import HatoolsError, option

if TYPE_CHECKING:
    from hatools.core.scan import Scan


@command("ha-group", statistic=OneOf("mean", "t"), **READING)
def group(
    scans: Scans,
    statistic: str = "t",
    *,
    behavior: Any = (),
    target: str | None = None,
    id_column: str | None = None,
    groups: str | None = None,
    missing: Names = (),
    force: bool = False,
    permutations: int = 5000,
    seed: int = 0,
    output: Name | None = None,
    format: str | None = None,
    **options: Any,
) -> Table:
    """Test subjects' maps against zero, or between two groups, as `ha-group` does.

    Maps that a transform was fitted on are left out, and a subject's repeats are averaged.

    Parameters
    ----------
    scans : scans or paths
        Maps in one space, such as contrasts, aligned or not.
    statistic : {"t", "mean"}
        Student's t, or Welch's for two groups; or the mean alone. Two groups' p is always from t.
    behavior : path or DataFrame, or a list of them
        A row for each subject, with their family or their group.
    target : str, optional
        Compare the two groups in this column: the later in sorted order, less the earlier.
    id_column, groups, missing
        As for `predict`. Those who share a family, or a value of `groups`, stay together.
    force : bool
        Compare groups whose transforms were fitted unequally well, which passes for a difference.
    permutations, seed : int
        For p, which is two-sided and corrected for all columns of all maps. 0 gives none.
    output, format : optional
        Where to save the maps, as for `write`.
    **options
        Those of `read`.

    Returns
    -------
    Table
        A row for each map; and `maps`, a scan of every effect, then every t, then every p.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> contrasts = np.random.default_rng(0).normal(size=(12, 1, 50))
    >>> contrasts[:, :, :5] += 3
    >>> rows = api.group([Scan.from_array(c, f"s{n}", kind="maps") for n, c in enumerate(contrasts)])
    >>> rows[0]["surviving"], rows.maps.map_names
    (5, ('effect', 't', 'p'))
    """
    from dataclasses import replace

    from hatools.evaluate.group import group_maps
    from hatools.evaluate.subject_maps import subject_maps
    from hatools.io.disk.spool import reloadable
    from hatools.io.outputs import write_scans
    from hatools.io.tables.behavior import BehaviorTables, Request
    from hatools.numerics.resampling import Resampling

    refuse_idle("target id_column groups missing", not behavior, option("behavior"))
    refuse_idle("force", not target, option("target"))
    refuse_idle("format", not output, f"a folder: {option('output', 'DIR/')}")
    call, table = this_call(), Table()
    request = Request(behavior, [target] if target else [], (), groups, id_column, tuple(missing))
    tables = BehaviorTables(request) if behavior else None

    def tested() -> Iterator[Scan]:
        cohort = reloadable(scans_in(scans))
        maps = subject_maps(cohort)
        traits = tables.for_subjects(maps.subjects) if tables else None
        if tables and traits and traits.groups is None and not (target or groups):
            raise HatoolsError(
                f"{tables.sources}: has no column of families, so it would change nothing. Name one "
                f"with {option('groups')}, or two groups to compare with {option('target')}."
            )
        scan, table[:] = group_maps(maps, traits, statistic, Resampling(permutations, seed), force)
        sources = (*(name for each in cohort for name in each.sources), *call.files())
        scan = replace(scan, history=(*scan.history, call.step()), sources=sources)
        setattr(table, "maps", scan)  # noqa: B010
        yield scan

    # The destination is checked before the first scan is asked for.
    write_scans(tested(), output, format) if output else next(tested())
    return table
