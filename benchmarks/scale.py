"""hatools alone: score against time, growth with size, and the study at full size."""

import csv
import os
import shlex
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from glob import glob
from pathlib import Path
from timeit import repeat

import inputs
import numpy as np
from inputs import WORK
from timing import Timing, dense_rate, run, warm

from hatools import api
from hatools.align.features.extract import extract
from hatools.align.local.kernel import TiledSolver
from hatools.align.methods import METHODS, method_class
from hatools.align.methods.base import Blended
from hatools.align.methods.procrustes import Procrustes
from hatools.align.plan import Anatomy, make_plan
from hatools.align.settings import settled, sized_for
from hatools.runtime.device import CPU
from hatools.runtime.resources import keep_freed_memory
from hatools.space import hcp

XFM = WORK / "xfm.h5"


def shell(line: str, *arguments: object) -> Timing:
    return run(["sh", "-c", line, "sh", *arguments])


def show(*cells: object) -> None:
    def text(cell: object) -> str:
        timed = isinstance(cell, Timing)
        return f"{cell.seconds:,.1f} s | {cell.peak_bytes / 1e9:.2f} GB" if timed else str(cell)

    print("|", " | ".join(map(text, cells)), "|", flush=True)


def scores(timing: Timing) -> tuple[str, str]:
    (row,) = csv.DictReader(timing.printed[0].splitlines(), delimiter="\t")
    return f"{float(row['isc']):.3f}", f"{float(row['matching']):.2%}"


def defaults() -> None:
    """Spacing and passes, on simulated rest and, if it is at hand, on Sherlock's first run."""
    options = "--structures", "cortex", "--subjects", "6", "--frames", "600", "--runs", "a,b"
    runs = inputs.simulated("short", *options)
    train, test = runs[::2], runs[1::2]
    film = os.path.join(os.environ.get("HATOOLS_TEST_DATA", ""), "sherlock")
    score = "ha-isc -q --features connectivity"
    show("unaligned", "", "", *scores(shell(f'{score} "$@"', *test)))
    for share, passes in (
        (0, 2),
        (0.5, 2),
        (0.7, 2),
        (1, 2),
        (0.85, 1),
        (0.85, 2),
        (0.85, 3),
        (0.85, 4),
    ):
        warm(train)
        timing = run(["ha-fit", "--spacing", 5 * share, "--passes", passes, *train, "-o", XFM])
        cells = scores(shell(f'ha-apply "$@" | {score}', XFM, *test))
        if os.path.isdir(film):
            fit = "ha-fit --train run-2 --features response --method procrustes --radius 7"
            fit += f" --spacing {7 * share} --passes {passes}"
            cells += scores(
                shell(f'{fit} "$1"/* -o "$2" && ha-apply "$2" "$1"/* | ha-isc -q', film, XFM)
            )
        show(share, passes, f"{timing.seconds:.1f} s", *cells)


def kernel() -> None:
    """The kernel's rate, counting its cross-products and 32 products for each searchlight."""
    runs = api.read(inputs.rest("Rest1")[:2])
    settings = settled(api.FitSettings(structures="cortex"))
    settings = sized_for(settings, runs[0].space, {})
    plan = make_plan(runs[0].space, 1200, settings, Anatomy())
    engine = TiledSolver(plan.neighbourhoods, CPU)
    data, target = (extract([scan], plan).values for scan in runs)
    keep_freed_memory()
    seconds = min(repeat(lambda: engine.fit(data, target, Procrustes(settings)), number=1))
    cubes = sum(len(batch.members) * batch.members.shape[1] ** 3 for batch in engine.batches)
    rate = 2 * (32 * cubes + engine.form.size * data.shape[1]) / seconds / 1e9
    show(f"{seconds:.2f} s", f"{rate:.0f} GFLOP/s", f"dense: {dense_rate():.0f} GFLOP/s")


def growth() -> None:
    runs = inputs.rest("Rest1")
    for name, options, count in (
        ("5 subjects, 120 frames", ["--frames", "0:120"], 5),
        ("5 subjects", [], 5),
        ("2 subjects, cortex, --radius 20", ["--structures", "cortex", "--radius", 20], 2),
    ):
        warm(runs[:count])
        show(
            name,
            run(["ha-fit", *options, *runs[:count], "-o", XFM]),
            f"{XFM.stat().st_size / 1e6:.0f} MB",
        )


def study(subjects: int = 50) -> None:
    """Only the training runs are kept on disk; the others are made a few subjects at a time."""
    folder, stages = WORK / "study", defaultdict(list)
    shutil.rmtree(folder, ignore_errors=True)
    simulate = "ha-simulate", "--seed", 7, "--runs"
    run([*simulate, "Rest1_LR", "--subjects", subjects, "-o", f"{folder}/train/"])
    training = sorted(folder.glob("train/*.nii"))
    stages["ha-fit"].append(run(["ha-fit", *training, "-o", XFM]))
    show("transform file", f"{XFM.stat().st_size / 1e6:.0f} MB")
    warm([XFM, training[0]])
    show(
        "one subject's job",
        run(["ha-fit", "--template", XFM, training[0], "-o", folder / "one.h5"]),
    )
    for first in range(0, subjects, 5):
        run(
            [
                *simulate,
                "Rest1_RL,Rest2_LR,Rest2_RL",
                "--first",
                first + 1,
                "--subjects",
                5,
                "-o",
                f"{folder}/more/",
            ]
        )
        runs = [*training[first : first + 5], *folder.glob("more/*.nii")]
        for arm, options in (("unaligned", ["--zscore"]), ("aligned", ["--transform", XFM])):
            warm(runs)
            command = "ha-connectome", *options, "--atlas", "glasser", *runs
            stages[f"{arm} connectomes"].append(run([*command, "-o", folder / f"{arm}-{first}.h5"]))
        for path in runs:
            path.unlink()
    predict = (
        "ha-predict",
        "--behavior",
        folder / "train/behavior.csv",
        "--target",
        "PMAT24_A_CR",
        "--target",
        "Gender",
    )
    for arm in ("unaligned", "aligned"):
        for command in (["ha-i2c2"], ["ha-fingerprint"], predict):
            stages[command[0]].append(run([*command, *folder.glob(f"{arm}-*.h5")]))
    for name, timings in stages.items():
        show(name, Timing(sum(t.seconds for t in timings), max(t.peak_bytes for t in timings), ()))
    XFM.unlink()


def cohorts() -> None:
    """50 and 900 subjects on 2,000 vertices, with what --dry-run expected."""
    like = inputs.like(np.arange(hcp.cortex().size) < 2000)
    options = "--like", str(like), "--subjects", "900", "--frames", "200", "--runs", "1"
    runs = inputs.simulated("many", *options)
    for count in (50, 900):
        warm(runs[:count])
        expected = run(["ha-fit", "--dry-run", *runs[:count]]).printed[0].split()[-4:]
        timing, size = run(["ha-fit", *runs[:count], "-o", XFM]), XFM.stat().st_size / 1e9
        show(count, timing, f"{size:.2f} GB", "expected", *(f"{float(x):.3g}" for x in expected))


def statistics() -> None:
    """10,000 subjects with two runs. The connectomes take 10 GB of disk."""
    path, table = inputs.connectomes(10_000, runs=2)
    for command in (
        ["ha-i2c2"],
        ["ha-fingerprint"],
        ["ha-predict", "--behavior", table, "--target", "trait"],
    ):
        show(command[0], timing := run([*command, path]))
        print(timing.printed[0])


def fine(subjects: int = 50) -> None:
    """The statistics of fine connectomes, beside a plain reading and the bare Gram matrix.

    The file takes 17 GB of disk, and is deleted afterwards.
    """
    path = inputs.fine_connectomes(subjects)
    show("reading", run(["dd", f"if={path}", "of=/dev/null", "bs=1048576"]))
    for scans in (4 * subjects, 3600):
        block, values = np.ones((scans, 4096), np.float32), 360 * hcp.cortex().size
        seconds = min(repeat(partial(np.matmul, block, block.T), number=1)) * values / 4096
        show(f"the product for {scans:,} scans, scaled from a block", f"{seconds:,.1f} s")
    for command in ("ha-i2c2", "ha-fingerprint"):
        for options in ((), ("--atlas", "glasser")):
            show(shlex.join([command, *options]), run([command, path, *options]))
    path.unlink()


def methods() -> None:
    """Each method's held-out score and time on the public data that HATOOLS_TEST_DATA names."""
    data = os.environ["HATOOLS_TEST_DATA"]
    film, task = (sorted(glob(f"{data}/{name}/sub-*")) for name in ("sherlock", "categories"))
    labels = "--labels", f"{data}/categories/labels.tsv"
    fit = "ha-fit", "--features", "response", "--train", "run-1", "-o", XFM, "--method"
    for name in METHODS:
        method = method_class(name)
        cells: list[object] = ["", "", "", "", ""]
        if not method.labelled:
            timing = run([*fit, name, *("--radius", 7) * issubclass(method, Blended), *film])
            cells[:3] = (
                *scores(shell('ha-apply "$@" | ha-isc', XFM, *film)),
                f"{timing.seconds:.1f} s",
            )
        if not method.places:
            timing = run([*fit, name, "--scheme", "whole", *labels * method.labelled, *task])
            mean = shell(f'ha-apply "$@" | ha-decode {shlex.join(labels)}', XFM, *task).printed[0]
            cells[3:] = f"{float(mean.split()[-4]):.1%}", f"{timing.seconds:.1f} s"
        show(name, *cells)


def connectivity() -> None:
    """Held-out matching after a fit on profiles, for each method that takes them."""
    data = Path(os.environ["HATOOLS_TEST_DATA"])
    options = "--structures", "cortex", "--subjects", "6", "--frames", "600", "--runs", "2"
    maps = api.read(data.glob("actions/*.nii"))
    sets = (
        (api.read(data.glob("sherlock/*.nii")), {}),
        ([replace(scan, kind="series", map_names=()) for scan in maps], {"window": 1}),
        (api.read(inputs.simulated("two", *options)), {"features": "connectivity"}),
    )
    forced = "srm", "gcca"
    for name in (
        "",
        *(name for name in METHODS if issubclass(method_class(name), Blended)),
        *forced,
    ):
        cells = []
        for scans, scoring in sets[: 2 if name in forced else 3]:
            held = [scan for scan in scans if "run-2" in scan.run]
            if name:
                settings = api.FitSettings("connectivity", name)
                held = api.apply(held, api.fit(scans, XFM, settings, "run-1", force=name in forced))
            cells.append(f"{api.isc(held, **scoring)[0]['matching']:.2%}")
        show(name or "unaligned", *cells)


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    jobs = defaults, kernel, growth, study, cohorts, statistics, fine, methods, connectivity
    for name in sys.argv[1:] or ["defaults", "kernel", "growth"]:
        {job.__name__: job for job in jobs}[name]()
