"""Representational similarity."""

from functools import partial
from typing import Any

from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle
from hatools.api.inputs import behavior_tables, given_atlas, labeller, plot_format
from hatools.api.values import NAMES, READING, TABLE, OneOf, Place, Whole
from hatools.errors import UsageError, option


@command(
    "ha-rsa",
    design=Place(),
    method=OneOf("crossvalidated", "split-half", "classic", "bayesian", "group-bayesian", "deep"),
    region=NAMES,
    drift=Whole(0, 20),
    kind=OneOf("correlation", "covariance"),
    **READING,
    **TABLE,
)
def rsa(
    scans: Scans,
    labels: Any = None,
    events: Name | None = None,
    *,
    method: str | None = None,
    tr: float | None = None,
    ignore: Names = (),
    design: str | None = None,
    region: Names = (),
    atlas: Name | None = None,
    atlas_labels: Name | None = None,
    drift: int = 1,
    zscore: bool = True,
    behavior: Any = (),
    target: str | None = None,
    id_column: str | None = None,
    groups: str | None = None,
    missing: Names = (),
    permutations: int = 1000,
    kind: str = "correlation",
    similarity: Name | None = None,
    plot: Name | None = None,
    seed: int = 0,
    **options: Any,
) -> Table:
    """Measure how alike the patterns of conditions are, as `ha-rsa` does.

    Parameters
    ----------
    scans : scans or paths
    labels, events, ignore
        The conditions, as for `decode`. Events are convolved with a haemodynamic response.
    tr : float, optional
        The seconds between frames, if the scans do not say.
    method : str, optional
        crossvalidated, split-half, classic, bayesian, group-bayesian or deep. By default the first
        that the runs allow.
    design : str, optional
        In place of labels, tables of frames x conditions, with a path like that of `events`.
    region : str or list of str
        Use only these parcels of `atlas`, whose keys `atlas_labels` may name.
    drift : int
        The order of each run's polynomial drift. Maps have none.
    zscore : bool
        Z-score each run first.
    target : str, optional
        Compare the two groups in this column.
    behavior, id_column, groups, missing, permutations, seed
        The target's table and test, as for `predict`.
    kind : {"correlation", "covariance"}
        What to draw, and to compare between groups.
    similarity, plot : path, optional
        Save the matrices that a target's groups were compared on, and a figure.
    **options
        Those of `read`, and `output` to save the table.

    Returns
    -------
    Table
        The covariance and correlation of each pair of conditions, for each subject and the group.
        With a target, the groups' differences, and those rows as `similarity`.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> rng = np.random.default_rng(0)
    >>> shown, face = rng.permutation(90) % 3, rng.normal(size=50)
    >>> patterns = np.array([0 * face, face, -face])
    >>> scans = [Scan.from_array(patterns[shown] + rng.normal(size=(90, 50)), "s1", run) for run in "ab"]
    >>> rows = api.rsa(scans, np.array(["rest", "face", "house"])[shown], ignore="rest")
    >>> round(min(row["correlation"] for row in rows), 1)
    -1.0
    """
    from hatools.api.results import results
    from hatools.evaluate.regional import named_columns
    from hatools.io.tables.labels import DesignFiles
    from hatools.numerics.resampling import Resampling
    from hatools.rsa import similarity as estimate
    from hatools.rsa.comparison import comparison
    from hatools.rsa.design import from_labels, subjects_runs

    conditions, tables, format = labeller(or_names=not design), behavior_tables(), plot_format()
    if conditions and design:
        raise UsageError(
            f"give the conditions with one of {option('labels')}, {option('events')} and {option('design')}."
        )
    refuse_idle("atlas atlas_labels", not region, option("region"))
    refuse_idle("permutations similarity", not target, option("target"))
    source = conditions or DesignFiles(str(design))
    designer = source if isinstance(source, DesignFiles) else from_labels(source)
    parcels = given_atlas()
    columns = partial(named_columns, atlas=parcels, names=tuple(region)) if region else None
    with results("similarity", "plot") as outputs:
        cohort = subjects_runs(outputs.read(scans), designer, drift, zscore, columns)
        found = estimate.similarity(cohort, method, seed, compared=bool(tables))
        outputs.protect(source.files)
        traits = tables.for_subjects(found.subjects) if tables else None
        means = found.groups(traits)
        if traits:
            outputs.add_rows(comparison(found, means, traits, kind, Resampling(permutations, seed)))
        outputs.add_rows(found.rows(means), "similarity" if traits else "output")
        if format:
            from hatools.report.patterns import similarity_figure

            if kind == "correlation":
                means = {name: estimate.correlation_of(matrix) for name, matrix in means.items()}
            outputs.path("plot").write_bytes(
                similarity_figure(means, found.conditions, kind, format)
            )
    return outputs.table
