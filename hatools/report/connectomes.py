"""The report's sections on connectomes: similarity, reliability, fingerprinting and heat maps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from hatools.core.scan import Scan
from hatools.evaluate.edges import Edges, square
from hatools.evaluate.paired import (
    Pair,
    common_scans,
    held_out_in,
    independent_pairs,
    require_comparable,
)
from hatools.evaluate.paired_fine import Mapped, summaries
from hatools.report import cortex, figures
from hatools.report.answer import Compared, Finding
from hatools.report.parts import Report, Typicality, against_first
from hatools.report.scores import Score, treatment_of
from hatools.space.layout import Parcels, Space

# The least typical subjects are listed even if none is an outlier, to show what is usual.
_LISTED_SUBJECTS = 5
# More rows than a heat map has pixels.
_DRAWN_SUBJECTS = 1000
OUTLIER = 3
"""The `shortfall`, in robust standard deviations, beyond which a subject is marked."""


def add_parcels(report: Report) -> None:
    sets = report.contents.connectomes
    compared = _compared(report, {name: edges.scans for name, edges in sets.items()})
    pairs = _add_scores(report, "coarse", sets, compared)
    for name, pair in pairs.items() if len(sets) > 1 else ():
        subjects, before, after = pair.typicality()
        if pair.other.scans[0].alignment:
            _add_least_typical(report, name, subjects, before, after)
        if compared and name == compared.name and isinstance(pair.other.scans[0].space, Parcels):
            changes = pair.by_parcel(independent_pairs(pair.reference.scans, pair.other.scans))
            _add_maps(report, "coarse", compared, changes, pair.other.scans[0].space)
    _add_heat_maps(report, pairs)


def add_fine(report: Report) -> None:
    sets = report.contents.fine
    scans = {name: own.scans for name, own in sets.items()}
    for names in against_first(sets):
        require_comparable(names, *(scans[name] for name in names))
    mapped = {}
    if compared := _compared(report, scans):
        names = compared.reference, compared.name
        masks = common_scans(names, *(scans[name] for name in names))
        both = [list(compress(scans[name], mask)) for name, mask in zip(names, masks, strict=True)]
        runs = held_out_in(*both), independent_pairs(*both)
        mapped = {name: Mapped(mask, *runs) for name, mask in zip(names, masks, strict=True)}
    found = summaries(sets, mapped)
    _add_scores(report, "fine", {name: own.table for name, own in found.items()}, compared)
    if compared and (targets := scans[compared.name][0].targets):
        changes = found[compared.name].by_region - found[compared.reference].by_region
        _add_maps(report, "fine", compared, changes, targets)


def _add_maps(
    report: Report, scale: str, sets: Compared, changes: np.ndarray, space: Space
) -> None:
    for name, values in zip(("Similarity (r)", "Reliability (I2C2)"), changes, strict=True):
        if np.isfinite(values).any():
            report.add_map(scale, sets, name, values, space)


def _compared(report: Report, sets: Mapping[str, Sequence[Scan]]) -> Compared | None:
    def merit(name: str) -> int:
        both = next(iter(sets.values())), sets[name]
        return bool(independent_pairs(*both)) + (not all(s.was_trained_on for s in sets[name]))

    return report.compared({name: treatment_of(own[0]) for name, own in sets.items()}, merit)


def _add_scores(
    report: Report, scale: str, sets: Mapping[str, Edges], compared: Compared | None
) -> dict[str, Pair]:
    """Fill the tables and the answer for one scale, and give each set's pair with the reference."""
    reference = next(iter(sets))
    pairs = {b: Pair.of((a, b), sets[a], sets[b]) for a, b in against_first(sets)}
    # A control is scored on the runs of the set that it is a control for.
    held_out = pairs[compared.name].held_out if compared else []
    drawn = {}
    for name, pair in pairs.items():
        plain = not pair.other.scans[0].alignment and not pair.reference.scans[0].alignment
        similarity = pair.similarity([run for run in held_out if plain and run in pair.other.runs])
        identified = pair.identification()
        for table, rows in (
            ("similarity", [similarity] if similarity else []),
            ("i2c2", pair.reliability()),
            ("fingerprint", [row for row, _, _ in identified]),
        ):
            report.add_rows(table, reference, (Score(scale, name, row) for row in rows))
        if identified and (not compared or name == compared.name):
            # The last pair of runs with the best design is drawn.
            row, before, after = max(
                reversed(identified),
                key=lambda x: (x[0].design == "independent", x[0].design != "training-run"),
            )
            subjects = after.subjects[:: 1 + len(after.subjects) // _DRAWN_SUBJECTS]
            drawn[f"{reference}, {scale}\n{row.label}"] = before.similarity(subjects)
            drawn[f"{name}, {scale}\n{row.label}"] = after.similarity(subjects)
    if drawn:
        report.draw("fingerprint", figures.heat_maps(drawn, "r", ("database", "query"), False))
    if compared:
        _add_findings(report, scale, sets, pairs, compared)
    return pairs


def _add_findings(
    report: Report,
    scale: str,
    sets: Mapping[str, Edges],
    pairs: Mapping[str, Pair],
    compared: Compared,
) -> None:
    report.topics |= {"Similarity": None, "Reliability": None}
    main, control = pairs[compared.name], compared.control
    controls = []
    if control and set(main.held_out) <= set(pairs[control].other.runs):
        names = control, compared.name
        controls = [pairs[control], Pair.of(names, *(sets[name] for name in names))]
    if main.held_out and (change := main.similarity()):
        found = Finding("Similarity", scale, "similarity", "r", compared, change)
        if controls:
            alone, beyond = (pair.similarity(main.held_out) for pair in controls)
            found = replace(found, control=alone, beyond=beyond)
        report.findings.append(found)
    if runs := independent_pairs(main.reference.scans, main.other.scans):
        parts = main.retest(runs)
        found = Finding(
            "Reliability", scale, "reliability", "I2C2", compared, parts.i2c2, parts=parts
        )
        if controls:
            found = replace(
                found, control=controls[0].retest(runs).i2c2, beyond=controls[1].retest(runs).i2c2
            )
        report.findings.append(found)


def _add_heat_maps(report: Report, pairs: Mapping[str, Pair]) -> None:
    """The mean connectomes and their changes, in order of network, without parcels that have no data."""
    sets = report.contents.connectomes
    reference = next(iter(sets))
    means = {name: _mean_matrix(edges) for name, edges in sets.items()}
    order = np.flatnonzero(np.isfinite(means[reference]).any(axis=0))
    groups = []
    if networks := cortex.networks_of(sets[reference].scans[0].space):
        order = order[np.argsort(np.array(networks)[order], kind="stable")]
        groups = [networks[parcel] for parcel in order]
    changes = {
        f"{name} − {reference}": _mean_matrix(pair.other) - _mean_matrix(pair.reference)
        for name, pair in pairs.items()
        if name != reference
    }
    for matrices, unit in (means, "mean edge"), (changes, "change in mean edge"):
        if ordered := {name: own[np.ix_(order, order)] for name, own in matrices.items()}:
            report.draw(
                "connectomes", figures.heat_maps(ordered, unit, ("parcel", ""), True, groups)
            )


def _mean_matrix(edges: Edges) -> np.ndarray:
    return square(edges.values.mean(axis=0), np.nan)


def _add_least_typical(
    report: Report, name: str, subjects: list[str], before: np.ndarray, after: np.ndarray
) -> None:
    if not (scored := np.isfinite(before + after).all(axis=0)).any():
        return
    old, new = before[:, scored].mean(axis=1), after[:, scored].mean(axis=1)
    lowness = shortfall(old, new)
    for rank, row in enumerate(np.argsort(-lowness, kind="stable")):
        if rank < _LISTED_SUBJECTS or lowness[row] > OUTLIER:
            report.least_typical.append(
                Typicality(name, subjects[row], old[row], new[row], lowness[row] > OUTLIER)
            )


def shortfall(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far each subject stands below the rest, in their typicality or in its change."""
    return np.maximum(_lowness(after), _lowness(after - before))


def _lowness(values: np.ndarray) -> np.ndarray:
    """Robust standard deviations below the median."""
    below = np.median(values) - values
    # 1.4826 turns a median absolute deviation into a normal distribution's standard deviation.
    return below / max(1.4826 * float(np.median(np.abs(below))), 1e-6)
