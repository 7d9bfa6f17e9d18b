"""A methods paragraph, from what the scans say of themselves."""

from collections.abc import Collection, Mapping, Sequence

from hatools import __version__
from hatools.align.methods import METHODS, about
from hatools.align.plan import has_standard_hemisphere
from hatools.core.scan import Scan, Stretch
from hatools.core.transform import Transforms
from hatools.errors import listing
from hatools.evaluate.edges import Edges
from hatools.evaluate.processing import (
    censored_by_flags,
    control_of,
    displacement_limit,
    regressions,
)
from hatools.evaluate.profiles import Profiles
from hatools.names import natural_order
from hatools.numerics.grouping import grouped
from hatools.report.denoising import confounds_in_words, denoising

Sets = Mapping[str, Sequence[Scan]]

_REFERENCES = {
    "Feilong et al., 2021": "10.7554/eLife.64058",
    "Finn et al., 2015": "10.1038/nn.4135",
    "Glasser et al., 2016": "10.1038/nature18933",
    "Guntupalli et al., 2016": "10.1093/cercor/bhw068",
    "Guntupalli et al., 2018": "10.1371/journal.pcbi.1006120",
    "Haxby et al., 2011": "10.1016/j.neuron.2011.08.026",
    "Ji et al., 2019": "10.1016/j.neuroimage.2018.10.006",
    "Mehta et al., 2024": "10.1162/imag_a_00257",
    "Shou et al., 2013": "10.3758/s13415-013-0196-0",
    "Yeo et al., 2011": "10.1152/jn.00338.2011",
}
_ATLASES = {
    "glasser": "Glasser et al., 2016",
    "cole-anticevic": "Ji et al., 2019",
    "yeo": "Yeo et al., 2011",
}
_MEASURES = {
    "correlation": "Pearson correlations",
    "partial": "partial correlations",
    "covariance": "covariances",
}
_INTERVALS = {
    "similarity": "a jackknife for similarity",
    "i2c2": "a jackknife for I2C2",
    "fingerprint": "Agresti and Min's method for identification",
    "prediction": "a jackknife over families for prediction, widened in cross-validation for the "
    "variation of training",
    "isc": "Student's t for ISC and matching, doubled as subjects are scored against each other",
}


def _censoring(scans: Sequence[Scan]) -> list[str]:
    reasons = []
    if any(step.get("unsteady_frames") for scan in scans for step in scan.steps("ha-clean")):
        reasons.append("those before the steady state")
    if censored_by_flags(scans[0]):
        reasons.append("those flagged as outliers")
    if limit := displacement_limit(scans[0]):
        reasons.append(f"those with a {limit[1]} above {limit[0]:g} mm")
    if not any(scan.frames.dropped for scan in scans):
        return []
    return [f"Censored frames were left out{': ' * bool(reasons)}{', and '.join(reasons)}."]


def _range(values: Sequence[float]) -> str:
    least, most = min(values), max(values)
    return f"{least:,g}" + f" to {most:,g}" * (most > least)


def _data(scans: Sequence[Scan]) -> str:
    kind = "simulated runs" if scans[0].steps("ha-simulate") else "runs"
    runs = sorted({scan.visit for scan in scans if scan.visit}, key=natural_order)
    text = f"There were {len(scans)} {kind} of {len({scan.subject for scan in scans})} subjects"
    text += f" ({listing(runs, 12)})" * bool(runs)
    if scans[0].knows_frames:
        text += f", of which {_range([len(scan.frames) for scan in scans])} frames each were used"
    if steps := [scan.step for scan in scans if scan.step and scan.unit == "SECOND"]:
        text += f", with a TR of {_range([round(step, 3) for step in steps])} s"
    return f"{text}."


def _cleaning(sets: Sets) -> list[str]:
    """Sets that hatools made were cleaned alike. Of another tool's, nothing is known."""
    scans = [scan for own in sets.values() if own[0].knows_frames for scan in own]
    sentences = ["No confounds were regressed by hatools."] * bool(scans)
    if scans and regressions(scans[0]):
        sentences = [f"Confounds were regressed from each run ({confounds_in_words(scans)})."]
    sentences += [*_censoring(scans), *denoising(scans)] if scans else []
    if cut := [s.frames for s in scans if s.frames.stop - s.frames.start < s.frames.length]:
        spans = sorted({(frames.start, frames.stop - 1) for frames in cut})
        sentences.append(f"Runs were cut to frames {listing(f'{a} to {b}' for a, b in spans)}.")
    return sentences + [
        f"The connectomes of the set “{name}” were made by another tool, and what is said here of "
        "time series does not describe them."
        for name, own in sets.items()
        if scans and not own[0].knows_frames
    ]


def _other_tools(sets: Sets) -> list[str]:
    """Where some sets went through other tools more often than the rest."""
    counts = {name: sum(not s.program for s in own[0].history) for name, own in sets.items()}
    return [
        f"The set “{name}” also went through another tool, which may account for its difference."
        for name, count in counts.items()
        if count > min(counts.values())
    ]


def _discarded(scans: Sequence[Scan]) -> str:
    """A sentence to add, if a linear map stands in for any subject's network."""
    fates = {s.subject: s.alignment.method for s in scans if s.alignment}.values()
    if not (discarded := [fate for fate in fates if "network discarded" in fate]):
        return ""
    where = ", in some or all regions," * any(fate.endswith("regions") for fate in discarded)
    return (
        f" For {len(discarded)} of {len(fates)} subjects the network{where} did no better on "
        "held-out training frames than its linear start, and was discarded for it."
    )


def _frames_of(stretch: Stretch) -> str:
    return f"{stretch.run} (frames {stretch.start} to {stretch.stop - 1})"


def _treatment(name: str, scans: Sequence[Scan]) -> str:
    scan = scans[0]
    control = control_of(scan)
    if control == "smooth":
        return (
            f"The set “{name}” was not aligned, but smoothed with a Gaussian that removes as much "
            "white noise as the transforms do."
        )
    if scan.alignment is None:
        return f"The set “{name}” was not hyperaligned."
    method = scan.alignment.method.partition("; network")[0]
    cited = ["Haxby et al., 2011"]
    cited += ["Guntupalli et al., 2016"] * ("searchlight" in method)
    cited += ["Guntupalli et al., 2018"] * ("connectivity" in method)
    cited += ["Busch et al., 2021"] * ("hybrid" in method)
    if (first_word := method.split()[0]) in METHODS and about(first_word).citation:
        cited.append(f"after {about(first_word).citation}")
    used = grouped(
        scans, lambda s: " and ".join(map(_frames_of, s.alignment.training if s.alignment else ()))
    )
    fits = [
        fit + f" for the runs {listing(dict.fromkeys(s.visit for s in own))}" * (len(used) > 1)
        for fit, own in sorted(used.items())
    ]
    fits[1:] = [f"and on {fit}" for fit in fits[1:]]
    control_note = ", and each subject went through another's transform" * (control == "shuffle")
    return (
        f"The set “{name}” was hyperaligned ({'; '.join(cited)}) by {method}. "
        f"Transforms were fitted on {listing(fits)}{control_note}.{_discarded(scans)}"
    )


def _fit(name: str, fit: Transforms) -> str:
    """The settings that a fit's scans do not carry."""
    settings = fit.settings
    if not fit.template and not settings.classic:
        return f"The fit “{name}” aligned subjects to an earlier fit's template, with its settings."
    said = [f"{settings.passes} passes", f"seed {settings.seed}"]
    if fit.template:
        said.insert(0, f"a template of {len(fit.template.subjects)} subjects")
    if fit.template and fit.template.plan.targets and settings.features != "response":
        standard = has_standard_hemisphere(fit.template.plan.space)
        atlas = settings.target_atlas or "glasser" * standard
        source = f"the parcels of the atlas {atlas}" if atlas else "even patches of the data"
        count = (fit.template.plan.targets.sizes > 0).sum()
        said.append(f"{count} connectivity targets ({source})")
    said += [f"{option.replace('_', ' ')} {value}" for option, value in settings.parameters.items()]
    text = f"The fit “{name}” had {', '.join(said)}."
    tried = fit.validation[0] if fit.validation else {}
    if "method" in tried:
        return f"{text} The automatic choice, on held-out training frames, was {settings}."
    if chosen := [option for option in ("penalty", "components") if option in tried]:
        text += f" Its {' and '.join(chosen)} came from validation within the training frames."
    return text


def _atlas(name: str) -> str:
    cited = (f" ({work})" for key, work in _ATLASES.items() if name.lower().startswith(key))
    return f"the atlas {name}{next(cited, '')}"


def _parcels(edges: Edges) -> list[str]:
    scan = edges.scans[0]
    sentences = [
        f"Time series were {'z-scored and ' * scan.zscored}averaged within the {scan.space} of "
        f"{_atlas(step.get('atlas', 'glasser'))}, leaving out any with data on under "
        f"{step.get('min_coverage', 0.5):.0%} of it."
        for step in scan.steps("ha-parcellate")
    ]
    if scan.measure in _MEASURES:
        fisher = "Fisher-transformed " * (scan.measure != "covariance" and edges.fisher_z)
        sentences.append(f"Connectomes were the {fisher}{_MEASURES[scan.measure]} between them.")
    return sentences


def _profiles(cohort: Profiles) -> str:
    scan = cohort.scans[0]
    if not (steps := scan.steps("ha-connectome")):
        return f"Fine connectomes of {scan.space} x {scan.targets} were made by another tool."
    residual = scan.measure == "residual"
    fisher = "Fisher-transformed " * (scan.fisher_z if residual else cohort.fisher_z)
    return (
        f"Fine connectomes (Feilong et al., 2021) were the {fisher}Pearson correlations of each of "
        f"{scan.space} with the mean z-scored series of the {scan.targets} of "
        f"{_atlas(steps[-1]['targets'])} that had data on at least {steps[-1]['min_coverage']:.0%}"
        f"{', less the mean profile of its parcel' * residual}, in the runs {listing(cohort.runs, 12)}."
    )


def paragraph(
    sets: Mapping[str, Edges],
    repeated: bool,
    fine: Mapping[str, Profiles] | None = None,
    fits: Mapping[str, Transforms] | None = None,
) -> tuple[str, dict[str, str]]:
    """The text, and the DOI of each work that it cites."""
    sentences = [f"Data were analysed with hatools {__version__}."]
    scans = {name: edges.scans for name, edges in sets.items()}
    scans |= {name: own.scans for name, own in (fine or {}).items() if name not in sets}
    if scans:
        sentences.append(_data(max(scans.values(), key=lambda own: own[0].knows_frames)))
        sentences += _cleaning(scans)
        sentences += [_treatment(name, own) for name, own in scans.items()]
        sentences += _other_tools(scans)
    sentences += [_fit(name, fit) for name, fit in (fits or {}).items()]
    if sets:
        sentences += _parcels(max(sets.values(), key=lambda edges: edges.scans[0].knows_frames))
    if fine:
        sentences.append(_profiles(next(iter(fine.values()))))
    if repeated:
        sentences.append(
            "Reliability was measured by I2C2 (Shou et al., 2013), and identifiability by "
            "fingerprinting (Finn et al., 2015)."
        )
    text = " ".join(sentences)
    return text, {work: doi for work, doi in _REFERENCES.items() if work in text}


def inference(tables: Collection[str], findings: int) -> str:
    """How the intervals of these tables were made, and those of the answer corrected."""
    said = "; ".join(how for table, how in _INTERVALS.items() if table in tables)
    text = f"Differences were paired by subject, with 95% intervals by {said}." if said else ""
    if findings > 1:
        text += (
            f" Those of the opening answer were Bonferroni-corrected for {findings} comparisons."
        )
    return text
