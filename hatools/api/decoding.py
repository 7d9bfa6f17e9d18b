"""Classifying frames between subjects, or classifying the subjects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hatools.api.calls import Name, Names, Scans, Table, command, refuse_idle, this_call
from hatools.api.inputs import MAPPING, behavior_tables, given_atlas, labeller, mapping
from hatools.api.values import NAMES, READING, TABLE, OneOf, Output, Whole
from hatools.errors import listing, option

if TYPE_CHECKING:
    from hatools.api.results import Results
    from hatools.core.labels import Labeller
    from hatools.io.tables.behavior import BehaviorTables


@command(
    "ha-decode",
    classifier=OneOf("nu-svm", "ridge", "adaboost"),
    confusion=Output(),
    subgroup=NAMES,
    folds=Whole(3),
    baseline=OneOf("keep", "remove"),
    regions=Output(),
    **MAPPING,
    **READING,
    **TABLE,
)
def decode(
    scans: Scans,
    labels: Any = None,
    classifier: str | None = None,
    *,
    events: str | None = None,
    lag: float = 5.0,
    tr: float | None = None,
    ignore: Names = (),
    confusion: Name | None = None,
    map: Name | bool | None = None,
    scheme: str | None = None,
    radius: float | None = None,
    spacing: float | None = None,
    atlas: Name | None = None,
    atlas_labels: Name | None = None,
    surfaces: Iterable[Name] = (),
    method: str | None = None,
    train: Names = (),
    components: int | None = None,
    penalty: float | None = None,
    force: bool = False,
    behavior: Any = (),
    target: str | None = None,
    id_column: str | None = None,
    groups: str | None = None,
    missing: Names = (),
    subgroup: Names = (),
    folds: int = 5,
    permutations: int = 100,
    baseline: str | None = None,
    regions: Name | None = None,
    seed: int = 0,
    **options: Any,
) -> Table:
    """Classify each subject's frames from the others', or classify the subjects, as `ha-decode` does.

    Parameters
    ----------
    scans : scans or paths
    labels : path, DataFrame or sequence, optional
        A label for each frame, with `subject` and `run` columns if they differ. For maps, a `map`
        column may name them; with no labels, their names are the labels.
    classifier : {"nu-svm", "ridge", "adaboost"}, optional
        By default nu-svm; ridge in the searchlights of a `map`; or adaboost with a `target`.
    events : str, optional
        In place of labels, BIDS events: a path that may have `{subject}`, `{run}` and `{dir}`.
    lag, tr : float
        The events' haemodynamic lag, and the time between frames if the scans do not say, in seconds.
    ignore : str or list of str
        Labels that mean none, such as rest.
    confusion : path, optional
        Save the confusion table.
    map : path or True, optional
        Also give the accuracy in each searchlight or parcel, as a scan.
    scheme, radius, spacing, atlas, atlas_labels, surfaces, method, train, components, penalty, force
        The map's options, as for `isc`.
    target : str, optional
        Classify subjects by these two classes, from the best parcel of `atlas`.
    behavior, id_column, groups, missing
        The table that has the target, as for `predict`.
    subgroup : str or list of str
        With a target, also score each class of these columns.
    folds, permutations, seed : int
        With a target, the folds of subjects and the permutations for p.
    baseline : {"keep", "remove"}, optional
        With a target, what to do with each run's mean. By default each training fold chooses.
    regions : path, optional
        With a target, save how many folds chose each region.
    **options
        Those of `read`, and `output` to save the table.

    Returns
    -------
    Table
        A row for each subject and then the mean; and `confusion`, `map` and `regions`.

    Examples
    --------
    >>> import numpy as np
    >>> from hatools import Scan, api
    >>> rng = np.random.default_rng(0)
    >>> shown, patterns = rng.permutation(80) % 2, rng.normal(size=(2, 20))
    >>> scans = [Scan.from_array(patterns[shown] + rng.normal(size=(80, 20)), f"s{n}", "task")
    ...          for n in range(4)]
    >>> api.decode(scans, np.array(["face", "house"])[shown])[-1]["accuracy"] > 0.9
    True
    """
    from hatools.api.results import results

    for_frames = "map scheme radius spacing surfaces method train components penalty"
    refuse_idle("force", not method, option("method"))
    refuse_idle(for_frames, target, f"decoding frames, without {option('target')}")
    refuse_idle("subgroup folds permutations baseline regions", not target, option("target"))
    frame_labels, tables = labeller(or_names=not target), behavior_tables(tuple(subgroup))
    with results("confusion", "regions", scans=["map"]) as outputs:
        if tables:
            _subjects(scans, frame_labels, tables, outputs)
        else:
            _frames(scans, frame_labels, classifier, outputs)
        outputs.protect(frame_labels.files if frame_labels else ())
    return outputs.table


def _frames(
    source: Scans, labels: Labeller | None, classifier: str | None, outputs: Results
) -> None:
    from hatools.evaluate.decode import accuracy_map, decode
    from hatools.evaluate.patterns import gather_patterns
    from hatools.evaluate.regional import LocalModels, regions_of
    from hatools.io.disk.spool import reloadable

    how = mapping("searchlight")
    scans = reloadable(outputs.read(source)) if how and how.model else outputs.read(source)
    patterns = gather_patterns(how.held_out(scans) if how else scans, labels)
    first = patterns.scans[0][0]
    regions = regions_of(first, how) if how else None
    decoding = decode(patterns, classifier or "nu-svm")
    outputs.add_rows(decoding.rows())
    outputs.add_rows(decoding.confusion(), "confusion")
    if how and regions:
        models = LocalModels(list(scans), how, regions) if how.model else None
        # Where there is nothing to decode, the nu-SVM takes up to 20 s a searchlight.
        usual = "ridge" if how.scheme == "searchlight" else "nu-svm"
        scores = accuracy_map(decoding, regions, models, classifier or usual)
        outputs.add_scans(regions.scan({"accuracy": scores}, first, "decode"), "map")


def _subjects(
    source: Scans, labels: Labeller | None, tables: BehaviorTables, outputs: Results
) -> None:
    from hatools.evaluate.diagnosis import DiagnosisSettings, diagnose
    from hatools.evaluate.patterns import gather_patterns
    from hatools.evaluate.regional import regions_by_name
    from hatools.notices import log
    from hatools.numerics.resampling import Resampling

    call = this_call()
    atlas = given_atlas()
    patterns = gather_patterns(outputs.read(source), labels, zscore=False)
    first, behavior = patterns.scans[0][0], tables.for_subjects(patterns.subjects)
    nothing_to_remove = first.kind == "maps" or (first.zscored and not labels)
    search = DiagnosisSettings(
        call["classifier"] or DiagnosisSettings.classifier,
        call["folds"],
        [call["baseline"]]
        if call["baseline"]
        else DiagnosisSettings.baselines[: 2 - nothing_to_remove],
        Resampling(call["permutations"], call["seed"]),
    )
    found = diagnose(patterns, behavior, regions_by_name(first, atlas), search)
    counts = found.region_counts()
    log.info(
        "folds chose %s", listing("{region} ({chosen})".format(**r) for r in counts if r["chosen"])
    )
    outputs.add_rows(found.rows(behavior.covariates))
    outputs.add_rows(counts, "regions")
    outputs.add_rows(found.confusion(), "confusion")
