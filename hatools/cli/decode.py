"""`ha-decode`."""

import click

from hatools.cli import options as shared
from hatools.cli.mapping import map_options, mapping
from hatools.cli.tool import tool
from hatools.errors import UsageError


@tool(
    "ha-decode",
    examples=[
        ("A task, unaligned", "ha-decode --labels task/labels.tsv task/*.nii"),
        (
            "Aligned on one run and decoded on the other, with BIDS events",
            "ha-apply task.h5 task/*.nii | ha-decode --events 'task/{run}_events.tsv' --confusion confusion.tsv",
        ),
        (
            "Where the information is, by searchlight SRM",
            "ha-decode --labels task/labels.tsv task/*.nii --map a.dscalar.nii --radius 10 --method srm --train run-1",
        ),
    ],
)
@shared.label_options
@click.option(
    "--classifier",
    type=click.Choice(["nu-svm", "ridge", "adaboost"]),
    default="nu-svm",
    help="A linear nu-SVM with nu = 0.5, ridge regression on the classes, or 50 boosted stumps.",
)
@click.option(
    "--confusion",
    type=shared.OUTPUT_FILE,
    metavar="FILE",
    help="Also write how often each true class (rows) was taken for each class (columns).",
)
@click.option(
    "--map",
    type=shared.SCAN_OUTPUT,
    metavar="FILE",
    help="Also write the accuracy in each searchlight or parcel.",
)
@map_options
@shared.writes_table
@shared.reads_series
def main(classifier: str, seed: int) -> None:
    """Classify one subject's frames from the other subjects'.

    Each subject is left out in turn. Frames that a transform was fitted on are not used, and each
    run is z-scored. auc is the mean over classes, each against the rest. chance is the share of
    the commonest class. template says whether the subject helped to build the template: in, out,
    or none if the data are unaligned.

    The table is always for all columns as they come; --method changes the map alone.
    """
    from hatools.cli.results import results
    from hatools.evaluate.decode import accuracy_map, decode
    from hatools.evaluate.patterns import gather_patterns
    from hatools.evaluate.regional import LocalModels, regions_of
    from hatools.io.spool import reloadable

    labeller, how = shared.labeller(), mapping("searchlight")
    if labeller is None:
        raise UsageError("say what to decode with --labels or --events.")
    with results("confusion", scans=["map"]) as outputs:
        scans = outputs.read_inputs()
        if how and how.model:
            scans = reloadable(scans)
        patterns = gather_patterns(how.held_out(scans) if how else scans, labeller)
        outputs.protect(labeller.files)
        first = patterns.scans[0][0]
        regions = regions_of(first, how) if how else None
        decoding = decode(patterns, classifier, seed)
        outputs.table(decoding.rows())
        outputs.table(decoding.confusion(), "confusion")
        if how and regions:
            models = LocalModels(list(scans), how, regions) if how.model else None
            scores = accuracy_map(patterns, regions, models, classifier, seed)
            outputs.scans([regions.scan({"accuracy": scores}, first, "decode")], "map")
