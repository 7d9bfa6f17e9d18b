"""Time hatools beside its peers, on the same data and two cores. Arguments choose the jobs."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
from inputs import SIDES, WORK
from scipy import sparse
from threadpoolctl import threadpool_info
from timing import Timing, best, dense_rate, run, warm

from hatools import api
from hatools.cli import COMMANDS
from hatools.numerics.standardize import zscored

SCRIPTS = Path(__file__).parent / "peers"
PYTHON, PYTHON2 = WORK / "peers/bin/python", WORK / "pymvpa/bin/python"
WORKBENCH = shutil.which("wb_command", path=f"{WORK}/workbench/bin:{os.environ['PATH']}")
XFM = WORK / "xfm.h5"


class Result(NamedTuple):
    job: str
    peer: str
    ours: Timing
    theirs: Timing
    target: float


class Skipped(Exception):
    pass


@cache
def cortical_fit(*options: str) -> Timing:
    warm(runs := inputs.rest("Rest1"))
    return best(["ha-fit", "--structures", "cortex", *options, *runs, "-o", XFM])


def hyperalignment(job: str, radius: int, sample: int, runs: list[str]) -> Timing:
    """The peer's best case: its time on one core with nothing beside it, halved."""
    inputs.glasser()
    inputs.searchlights(radius)
    warm(runs)
    script = "env", "OMP_NUM_THREADS=1", PYTHON, SCRIPTS / "with_hyperalignment.py", job
    sides = [run([*script, side, WORK, radius, sample, *runs]).as_printed() for side in SIDES]
    return max(sides)._replace(seconds=sum(side.seconds for side in sides) / 2)


def fit() -> Iterator[Result]:
    theirs = hyperalignment("profiles", 5, 500, inputs.rest("Rest1"))
    yield Result("ha-fit, cortex, 10 subjects", "hyperalignment*", cortical_fit(), theirs, 50)


def pymvpa() -> Iterator[Result]:
    if not PYTHON2.exists():
        raise Skipped("PyMVPA is not installed: it needs micromamba and swig")
    inputs.searchlights(5)
    inputs.profiles()
    theirs = run(*([PYTHON2, SCRIPTS / "with_pymvpa.py", side, WORK, 150] for side in SIDES))
    yield Result("ha-fit, cortex, 10 subjects", "PyMVPA*", cortical_fit(), theirs.as_printed(), 120)
    ours = run(["ha-fit", "--structures", "cortex", "--classic", *inputs.rest("Rest1"), "-o", XFM])
    yield Result("--classic", "PyMVPA*", ours, theirs.as_printed(), 10)


def template() -> Iterator[Result]:
    path, known, new = WORK / "template.h5", inputs.movie()[:4], inputs.movie()[4:8]
    settings = "--features", "response", "--structures", "cortex", "--spacing", 0
    run(["ha-fit", "--method", "procrustes", *settings, *known, "-o", path])
    np.save(WORK / "template.npy", api.template_of(api.read_transforms(path)))
    theirs = hyperalignment("template", 5, 0, new)
    warm(new)
    ours = best(["ha-fit", "--template", path, *new, "-o", XFM])
    job = f"--template --spacing 0, 4 subjects (r = {agreement(new[0]):.5f})"
    yield Result(job, "searchlight_procrustes", ours, theirs, 8)


def agreement(path: str) -> float:
    """The mean correlation of a run aligned by us with the same run aligned by the peer."""
    scans = api.read([path])
    transform = sparse.block_diag([sparse.load_npz(WORK / f"peer-{side}-0.npz") for side in SIDES])
    data = zscored(scans[0].load().T)[0][: transform.shape[0]]
    theirs = zscored(transform.T.tocsr() @ data)[0]
    ours = next(api.apply(scans, api.read_transforms(XFM))).load().T[: len(data)]
    return float(np.vecdot(ours, theirs).mean() / data.shape[1])


def radius() -> Iterator[Result]:
    theirs = hyperalignment("profiles", 10, 30, inputs.rest("Rest1"))
    yield Result("--radius 10", "hyperalignment*", cortical_fit("--radius", "10"), theirs, 50)


def parcels() -> Iterator[Result]:
    inputs.glasser()
    ours = cortical_fit("--scheme", "parcels")
    theirs = run([PYTHON, SCRIPTS / "with_fmralign.py", WORK, *inputs.rest("Rest1")])
    yield Result("--scheme parcels", "fmralign", ours, theirs, 4)


def regularized() -> Iterator[Result]:
    ours = cortical_fit("--method", "regularized")
    yield Result("--method regularized", "the default", ours, cortical_fit(), 0.5)


def ridge() -> Iterator[Result]:
    """The peer has the best of its penalties on the scored run. Ours is chosen on the training run."""
    if not (data := os.environ.get("HATOOLS_TEST_DATA")):
        raise Skipped("HATOOLS_TEST_DATA does not name the real data")
    settings = "--method", "ridge", "--radius", 7, "--features", "response", "--train", "run-1"
    for name, rows in (("sherlock", "frames"), ("actions", "maps")):
        source, folder = Path(data, name), WORK / f"ridge-{name}"
        folder.mkdir(exist_ok=True)
        warm(runs := sorted(map(str, source.glob("*.nii"))))
        ours = best(["ha-fit", *settings, *runs, "-o", XFM])
        script = SCRIPTS / "with_hyperalignment_ridge.py"
        theirs = run([PYTHON, script, source, folder, 7]).as_printed()
        (own,) = api.isc(api.apply(api.read(runs), api.read_transforms(XFM)))
        peer = max(row["matching"] for row in api.isc(folder.glob("*.npy"), rows=rows))
        job = f"--method ridge --radius 7, {name} (matching: {own['matching']:.1%} against {peer:.1%})"
        yield Result(job, "searchlight_ridge", ours, theirs, 2)


def wide_ridge() -> Iterator[Result]:
    """The peer is given its template and penalty. Ours builds the one and validates the other."""
    theirs = hyperalignment("ridge", 10, 40, runs := inputs.movie()[:6])
    settings = "--method", "ridge", "--radius", 10, "--features", "response"
    ours = run(["ha-fit", *settings, "--structures", "cortex", *runs, "-o", XFM])
    job = "--method ridge --radius 10, cortex, 6 subjects"
    yield Result(job, "searchlight_ridge*", ours, theirs, 50)


def srm() -> Iterator[Result]:
    warm(runs := inputs.movie())
    settings = "--method", "srm", "--features", "response", "--structures", "cortex"
    ours = best(["ha-fit", *settings, "--components", 50, *runs, "-o", XFM])
    theirs = best([PYTHON, SCRIPTS / "with_brainiak.py", 50, *runs])
    yield Result("--method srm --components 50, cortex, 10 subjects", "BrainIAK", ours, theirs, 3)


def transport() -> Iterator[Result]:
    folder, runs = inputs.small_film()
    settings = "--method", "ot", "--features", "response", "--scheme", "parcels", "--train", "run-1"
    ours = best(["ha-fit", *settings, *runs, "-o", XFM])
    theirs = run([PYTHON, SCRIPTS / "with_fmralign_ot.py", folder]).as_printed()
    both = api.apply(api.read(runs), api.read_transforms(XFM)), api.read(folder.glob("*_peer.npy"))
    scores = " against ".join("{isc:.3f}, {matching:.1%}".format(**api.isc(s)[0]) for s in both)
    yield Result(f"--method ot, 30 parcels (ISC, matching: {scores})", "fmralign", ours, theirs, 2)


def rsa() -> Iterator[Result]:
    for method, subjects in (("bayesian", 1), ("group-bayesian", 2)):
        folder = inputs.task(subjects)
        ours = best(
            [
                "ha-rsa",
                "--method",
                method,
                "--design",
                folder / "design.tsv",
                *folder.glob("s*.npy"),
                "--json",
            ]
        )
        theirs = run([PYTHON, SCRIPTS / "with_brainiak_rsa.py", folder, method]).as_printed()
        found = np.reshape(
            [row["correlation"] for row in json.loads(ours.printed[0])[-144:]], (12, 12)
        )
        both = np.array([found, np.load(folder / "peer.npy")])[:, *np.triu_indices(12, 1)]
        job = (
            f"ha-rsa --method {method}, {subjects} x 720 x 500 (r = {np.corrcoef(both)[0, 1]:.3f})"
        )
        yield Result(job, "BrainIAK", ours, theirs, 2)


@cache
def whole_brain_fit() -> Path:
    warm(runs := inputs.rest("Rest1"))
    seconds = run(["ha-fit", *runs, "-o", path := WORK / "whole-brain.h5"]).seconds
    print(f"| ha-fit, 10 whole brains | | {seconds:.2f} s | | | |")
    return path


def apply() -> Iterator[Result]:
    runs, folder, fitted = inputs.rest("Rest2"), WORK / "aligned", whole_brain_fit()
    outputs = [folder / Path(path).name for path in runs]
    triples = list(zip(runs, transforms := inputs.sparse_transforms(fitted), outputs, strict=True))
    warm([*runs, fitted])
    # Each try starts with the last one's outputs just removed.
    fresh = partial(run, ["sh", "-c", 'rm -rf "$0"; mkdir "$0"', folder])
    ours = best(["ha-apply", fitted, *runs, "-o", f"{folder}/"], before=fresh)
    warm([*runs, *transforms])
    halves = ([path for triple in triples[half::2] for path in triple] for half in (0, 1))
    theirs = best(
        *([PYTHON, SCRIPTS / "apply_with_scipy.py", *half] for half in halves),
        before=fresh,
    )
    shutil.rmtree(folder)
    yield Result("ha-apply, 10 runs", "nibabel + scipy.sparse", ours, theirs, 3)


def aligned() -> Iterator[Result]:
    """What alignment adds to the time of connectomes. The targets are the least ratios allowed."""
    runs, fitted = inputs.rest(), whole_brain_fit()

    def timed(line: str) -> Timing:
        warm([*runs, fitted])
        output = shlex.quote(str(WORK / "connectomes.h5"))
        return best(["sh", "-c", f"{line} -o {output}", fitted, *runs])

    unaligned = timed('ha-parcellate --zscore "$@" | ha-connectome')
    for job, line, most in (
        (
            "ha-apply | ha-parcellate | ha-connectome",
            'ha-apply "$0" "$@" | ha-parcellate | ha-connectome',
            8,
        ),
        ("ha-connectome --transform", 'ha-connectome --transform "$0" --atlas glasser "$@"', 5),
    ):
        yield Result(f"{job}, 20 runs", "no alignment", timed(line), unaligned, 1 / most)


def clean() -> Iterator[Result]:
    warm([path := inputs.fmriprep_run()])
    files = WORK / "cleaned.dtseries.nii", WORK / "cleaned.npy"
    settings = "--strategy", "36P", "--band", 0.01, 0.08, "--detrend", "--max-fd", 0.3
    ours = best(["ha-clean", path, *settings, "-o", files[0]])
    theirs = run([PYTHON, SCRIPTS / "with_nilearn.py", path, files[1]])
    expected = np.load(files[1])
    expected -= expected.mean(axis=0)
    error = np.abs(api.read(files[0])[0].load() - expected).max() / expected.std()
    job = f"ha-clean, 36P, filtered and censored (largest difference: {error:.0e} SD)"
    yield Result(job, "nilearn", ours, theirs, 5)


def parcellate() -> Iterator[Result]:
    if not WORKBENCH:
        raise Skipped("wb_command is not installed")
    atlas, work, tool = (shlex.quote(str(path)) for path in (inputs.glasser(), WORK, WORKBENCH))

    def workbench(name: int, runs: list[str]) -> list[str]:
        series = f"{work}/{name}.ptseries.nii"
        steps = f'{tool} -cifti-parcellate "$run" {atlas} COLUMN {series}; '
        steps += f"{tool} -cifti-correlation {series} {work}/{name}.pconn.nii"
        return ["sh", "-ec", f"for run; do {steps}; done", "sh", *runs]

    for runs, target in ((inputs.rest(), 6), (inputs.rest()[:1], 1)):
        warm(runs)
        pipe = f'ha-parcellate --atlas {atlas} "$@" | ha-connectome -o {work}/connectomes.h5'
        ours = best(["sh", "-c", pipe, "sh", *runs], tries=3)
        theirs = best(*(workbench(n, runs[n::2]) for n in range(min(2, len(runs)))), tries=3)
        job = f"ha-parcellate | ha-connectome, {len(runs)} of 438 MB"
        yield Result(job, "wb_command", ours, theirs, target)


def fine() -> Iterator[Result]:
    """Workbench is given the parcels' means ready made. The two results must agree."""
    if not WORKBENCH:
        raise Skipped("wb_command is not installed")
    dense, means = inputs.rest()[0], WORK / "means.ptseries.nii"
    ours, theirs = WORK / "ours.dpconn.nii", WORK / "theirs.dpconn.nii"
    run(["ha-parcellate", "--zscore", dense, "-o", means])
    timings = (
        best(["ha-connectome", "--targets", "glasser", dense, "-o", ours], tries=3),
        best([WORKBENCH, "-cifti-cross-correlation", dense, means, theirs]),
    )
    np.testing.assert_allclose(*(api.read(path)[0].load() for path in (ours, theirs)), atol=1e-3)
    yield Result("ha-connectome --targets glasser, 1 of 438 MB", "wb_command", *timings, 8)


def statistics() -> Iterator[Result]:
    script = PYTHON, SCRIPTS / "statistics_with_numpy.py"
    path, _ = inputs.connectomes(25)
    ours = best(["ha-i2c2", path, "--runs", "run-0,run-1,run-2,run-3", "--permutations", 10_000])
    theirs = run([*script, "resample_each_time", path]).as_printed()
    yield Result("ha-i2c2, 100 scans, 10,000 permutations", "NumPy*", ours, theirs, 100)

    path, table = inputs.connectomes(900)
    for command, job, peer in (
        (["ha-i2c2"], ["i2c2_table", path], "NumPy, estimates only"),
        (["ha-fingerprint"], ["fingerprint", path], "NumPy"),
        (
            ["ha-predict", "--behavior", table, "--target", "trait"],
            ["predict", path, table],
            "scikit-learn",
        ),
    ):
        warm([path])
        yield Result(
            f"{command[0]}, 900 x 4", peer, best([*command, path]), best([*script, *job]), 2
        )


def permutations() -> Iterator[Result]:
    path, table = inputs.connectomes(900)
    targets = [word for number in range(5) for word in ("--target", f"trait{number or ''}")]
    warm([path])
    ours = run(["ha-predict", path, "--behavior", table, *targets, "--permutations", 1000])
    theirs = run(
        [PYTHON, SCRIPTS / "statistics_with_numpy.py", "permute", path, table]
    ).as_printed()
    yield Result(
        "ha-predict, 900 x 4, 5 targets, 1,000 permutations", "scikit-learn*", ours, theirs, 20
    )


def start() -> Iterator[Result]:
    ours = max(best([f"ha-{name}", "--help"], tries=5) for name in COMMANDS)
    theirs = best([sys.executable, "-c", "import numpy"], tries=10)
    yield Result("slowest --help", "import numpy", ours, theirs, 1 / 1.5)


def threads() -> Iterator[Result]:
    ours, theirs = cortical_fit(), cortical_fit("--threads", "1")
    yield Result("ha-fit, cortex, two threads", "one thread", ours, theirs, 1.8)


JOBS = (
    fit,
    pymvpa,
    template,
    radius,
    parcels,
    regularized,
    ridge,
    wide_ridge,
    srm,
    transport,
    rsa,
    apply,
    aligned,
    clean,
    parcellate,
    fine,
    statistics,
    permutations,
    start,
    threads,
)


def main() -> None:
    WORK.mkdir(exist_ok=True)
    jobs = {job.__name__: job for job in JOBS}
    if unknown := set(sys.argv[1:]) - set(jobs):
        sys.exit(f"no such job: {', '.join(unknown)}. There are: {', '.join(jobs)}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["OMP_NUM_THREADS"] = "2"
    print("BLAS kernels:", {library.get("architecture") for library in threadpool_info()})
    print(f"Dense float32 rate: {dense_rate():.0f} GFLOP/s")
    print("* timed on a random sample of searchlights or resamples, and scaled up\n")
    print("| Job | Against | hatools | Peer | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or jobs:
        try:
            for job, peer, ours, theirs, target in jobs[name]():
                sides = (f"{t.seconds:,.2f} s, {t.peak_bytes / 1e9:.2f} GB" for t in (ours, theirs))
                ratios = f"{theirs.seconds / ours.seconds:.3g}x", f"{target:.3g}x"
                cells = job.replace("|", "\\|"), peer, *sides, *ratios
                print(f"| {' | '.join(cells)} |", flush=True)
        except Skipped as reason:
            print(f"| {name} | skipped: {reason} | | | | |", flush=True)


if __name__ == "__main__":
    main()
