"""`ha-isc`."""

from hatools import api
from hatools.cli import options as shared
from hatools.cli.options import Option
from hatools.cli.tool import Tool

main = Tool(
    api.isc,
    """Measure how alike subjects are: inter-subject correlation, and matching.

    Each subject is compared with the mean of the others, run by run. Frames that a transform was
    fitted on are left out. isc is the plain mean of r over columns. For responses, matching is the
    share of segments that correlate best with the same segment of the others, overlapping ones
    aside. For connectivity, it is the share of columns whose profile correlates best with the same
    column's, within patches of 100. Smoothing raises isc and not matching, so read both.

    Maps, such as betas, pair by name where they have names, and otherwise by position.

    Even noise correlates with a mean that it is part of or is smoothed into. So a patch's profiles
    leave out the targets within 15 mm of it, and a region too small for that is refused. Smoothing
    beyond 8 mm (FWHM) reaches further, and parcels or columns without places have no such margin:
    there, compare isc and matching with those of a control, and not with chance.

    Even rest agrees in its drift, its transients and any frames that were filled with zeros. A
    run is refused if those give most of the agreement.

    template says whether the scored subjects helped to build the template: in, out, or none if
    the data are unaligned.

    Scans are read twice. Beyond 500 MB, those from a pipe are kept in a nameless file under TMPDIR.
    """,
    examples=[
        ("A film, unaligned", "ha-isc movie/*.nii"),
        ("The same, aligned", "ha-apply movie.h5 movie/*.nii | ha-isc"),
        (
            "Rest, with a map for wb_view",
            "ha-apply xfm.h5 *Rest2_LR*.nii | ha-isc --features connectivity --map isc.dscalar.nii",
        ),
        (
            "Where a film is shared, by searchlight SRM",
            "ha-isc movie/*.nii --map srm.dscalar.nii --radius 10 --method srm --train run-1",
        ),
    ],
    options=[
        Option(
            "--features", "Compare time-locked responses, or connectivity profiles, as rest needs."
        ),
        Option("--window N", "Frames in a segment. [default: 6, and maps are matched singly]"),
        Option("--by-subject", "Give a row for each subject and run."),
        Option(
            "--force",
            "Score responses even if most of their agreement is drift, and fit "
            "--method even if they show no time-locking.",
        ),
        Option(
            "--map FILE",
            "Also write a map for each run: each column's ISC or, with --scheme, the matching in "
            "each searchlight or parcel.",
        ),
        *shared.MAP,
        *shared.WRITES_TABLE,
        *shared.READS_SERIES,
    ],
)
