"""Every command and its main options: from files, from a pipe and from Python, small and large.

The floor is starting Python with NumPy, copying the bytes that are read and written once, inflating
them on all cores, and the job's matrix products at this machine's best dense rate. Arguments choose
the cases by their name or their start, and the size: `large diagnosis gifti "ha-fit --features"`.
"""

import gzip
import os
import re
import shlex
import sys
import zlib
from binascii import a2b_base64
from glob import glob
from pathlib import Path
from timeit import repeat
from typing import NamedTuple

import inputs
import nibabel as nib
import numpy as np
from inputs import WORK
from timing import best, dense_rate, run, warm

from hatools.runtime.parallel import thread_count
from hatools.space import hcp


class Size(NamedTuple):
    vertices: int
    frames: int
    subjects: int
    connectomes: int


SIZES = {"small": Size(3_000, 280, 6, 40), "large": Size(59_412, 840, 5, 700)}
EDGES = 64_620
PATIENTS, PATIENT_FRAMES = 44, 60
MAPS, GROUP = 50, 100


class Case(NamedTuple):
    line: str
    reads: str
    operations: float | None = 0
    """`None` where the work is iterations that no formula counts."""
    python: str = ""
    name: str = ""

    @property
    def shown(self) -> str:
        return self.line.replace(" -o out.h5", "")

    def is_among(self, words: list[str]) -> bool:
        return not words or self.name in words or self.shown.startswith(tuple(words))


def cases(size: Size) -> list[Case]:
    columns, frames, subjects, people = size
    values, targets = columns * frames * subjects, 360

    def fit(rows: int, passes: int, solves: float = 1) -> float:
        """Products over 300 neighbours, and 32 products in a disc of 42 for every tenth column."""
        return 2 * columns * subjects * passes * (300 * rows + solves * 32 * 42**3 / 10)

    profiles, gram = 2 * values * targets, values * frames
    response, labelled = "ha-fit -o out.h5 --features response", "--labels labels.tsv"
    predict, kernel = "ha-predict --behavior traits.csv --target trait", people**2 * EDGES
    # A searchlight of 42 columns for every tenth column. Each subject has four folds of time.
    discs, trained = columns / 10, 0.75 * frames * (subjects - 1)
    ridges = 4 * subjects * trained * 42 * (42 + 2 * 8)
    # Two baselines, ten pairs of folds and 101 labellings. Parcels' widths have a mean of 165 and a
    # root mean square of 205, with two terms or seven stumps to a column.
    samples, parcels = PATIENTS * PATIENT_FRAMES, columns / 165
    search = 2 * parcels * 10 * samples * (0.6 * (2 * 205) ** 2 + 2 * 101 * 2 * 165)
    boosting = 101 * 5 * 50 * 2 * 0.8 * samples * 7 * 165
    volumes = "ha-parcellate --mask volumes/mask.nii --atlas volumes/atlas.nii -o out.h5"
    return [
        Case("ha-info", "*.nii", python="api.read(files)"),
        Case("ha-clean --confounds confounds.tsv -o out.h5", "*1.dt*", 4 * values * 25),
        Case("ha-fit -o out.h5", "*1.dt*", profiles + fit(targets, 2), "api.fit(scans, 'out.h5')"),
        Case("ha-fit -o out.h5 --template xfm.h5", "*2.dt*", profiles + fit(targets, 1)),
        Case("ha-fit -o out.h5 --refine-targets", "*1.dt*", 5 * profiles + fit(3 * targets, 2)),
        Case(f"{response} --method procrustes", "*1.dt*", fit(frames, 3)),
        Case("ha-fit -o out.h5 --features hybrid", "*1.dt*", profiles + fit(frames + 180, 6)),
        *(
            Case(f"{response} --method {name}", "*1.dt*", fit(2 * frames, 3, solves))
            for name, solves in (("regularized", 2), ("ridge", 2), ("promises", 1), ("ot", 1))
        ),
        *(
            Case(f"{response} --method {name}", "*1.dt*", gram, name=name)
            for name in ("srm", "gcca", "svd")
        ),
        Case(
            f"{response} --method gcca --scheme parcels",
            "*1.dt*",
            3 * values * 165 + columns / 165 * 9 * frames**3,
        ),
        Case(f"{response} --method sha {labelled}", "*1.dt*", gram),
        Case(
            "ha-apply xfm.h5 -o out.h5",
            "*2.dt*",
            2 * values * 300,
            "api.write(api.apply(scans, api.read_transforms('xfm.h5')), 'out.h5')",
        ),
        Case("ha-apply xfm.h5 --reverse -o out.h5", "*2.dt*", 2 * values * 300),
        Case("ha-apply srm.h5 -o out.h5", "*2.dt*", 2 * values * 20),
        Case("ha-apply xfm.h5 --reverse --to all -o out.h5", "maps/atlas*", name="labels"),
        Case(
            "ha-transfer xfm.h5",
            "maps/1*",
            4 * columns * subjects * MAPS * 300,
            "api.transfer(scans, 'xfm.h5')",
        ),
        Case(
            "ha-group -o out.h5",
            "group/*.nii",
            2 * 5000 * GROUP * columns,
            "api.group(scans, output='out.h5')",
        ),
        Case("ha-convert -o out.h5", "*2.dt*", python="api.convert(scans, 'out.h5')"),
        Case("ha-convert -o out.h5 --template", "xfm.h5"),
        Case("ha-convert -o out.npz --subject 100001", "xfm.h5"),
        Case(
            "ha-connectome -o out.h5 --transform xfm.h5 --atlas glasser",
            "*2.dt*",
            2 * values * 300,
            "api.write(api.connectomes(scans, atlas='glasser', transform='xfm.h5'), 'out.h5')",
        ),
        Case(
            "ha-parcellate -o out.h5",
            "*.nii",
            python="api.write(api.parcellate(scans), 'out.h5')",
        ),
        Case(volumes, "volumes/sub*.nii", name="nifti"),
        Case(volumes, "volumes/sub*.nii.gz", name="nifti.gz"),
        Case("ha-parcellate -o out.h5", "surfaces/*.gii", name="gifti"),
        Case(
            "ha-connectome -o out.h5",
            "parcels.h5",
            python="api.write(api.connectomes(scans), 'out.h5')",
        ),
        Case("ha-isc", "*2.dt*", 2 * gram, "api.isc(scans)"),
        Case(
            "ha-isc --features connectivity",
            "*2.dt*",
            profiles + 2 * columns * subjects * 36_000,
            name="isc-connectivity",
        ),
        Case("ha-isc --map out.dscalar.nii --scheme parcels", "*2.dt*", 4 * gram),
        Case(
            "ha-isc --map out.dscalar.nii --scheme searchlight",
            "*2.dt*",
            2 * gram + discs * subjects * 2 * 42 * frames**2,
            name="isc-map",
        ),
        Case(f"ha-decode {labelled}", "*2.dt*", gram * subjects, "api.decode(scans, 'labels.tsv')"),
        Case(f"ha-decode {labelled} --classifier ridge", "*2.dt*", gram * subjects),
        Case(
            f"ha-decode {labelled} --classifier ridge --map out.dscalar.nii",
            "*2.dt*",
            gram * subjects + discs * ridges,
            name="decode-map",
        ),
        Case(
            "ha-decode --behavior patients/groups.csv --target group",
            "patients/*.nii",
            search + boosting,
            name="diagnosis",
        ),
        Case(f"ha-rsa {labelled}", "*.nii", 40 * values, "api.rsa(scans, 'labels.tsv')"),
        Case(f"ha-rsa {labelled} --method bayesian --region L_4", "*.nii", None),
        Case("ha-i2c2", "edges.h5", 4 * kernel, "api.i2c2(scans)"),
        Case("ha-i2c2 --edgewise out.npy", "edges.h5", 4 * kernel),
        Case("ha-fingerprint", "edges.h5", 2 * kernel, "api.fingerprint(scans)"),
        Case(
            predict, "edges.h5", kernel, "api.predict(scans, ['traits.csv'], ['trait'])", "predict"
        ),
        Case(f"{predict} --model cpm", "edges.h5", 40 * people * EDGES, name="cpm"),
        Case(
            f"{predict} --model tangent",
            "edges.h5",
            11 * (kernel + people * 15 * 360**3),
            name="tangent",
        ),
        Case("ha-report -o out.html a=edges.h5 b=edges.h5", "", 12 * kernel),
    ]


def simulate(folder: Path, size: Size, *options: str) -> list[str]:
    like = inputs.like(np.arange(hcp.cortex().size) < size.vertices)
    counts = "--subjects", str(size.subjects), "--frames", str(size.frames)
    return inputs.simulated(str(folder), "--like", str(like), "--time-locked", *counts, *options)


def patients(folder: Path, size: Size) -> None:
    runs = simulate(folder, size._replace(subjects=PATIENTS, frames=PATIENT_FRAMES), "--runs", "1")
    rows = (f"{Path(run).name.partition('_')[0]},{'ab'[n % 2]}\n" for n, run in enumerate(runs))
    (folder / "groups.csv").write_text(f"Subject,group\n{''.join(rows)}")


def maps(folder: Path, size: Size) -> None:
    """Random maps for the subjects of the runs, and an atlas of compact parcels."""
    folder.mkdir()
    rng, brain = np.random.default_rng(7), brain_of(folder.parent)
    for run_path in folder.parent.glob("*1.dtseries.nii"):
        name = f"{run_path.name.partition('_')[0]}_task.dscalar.nii"
        save_maps(folder / name, rng.standard_normal((MAPS, len(brain))), brain)
    atlas = nib.load(inputs.glasser())
    axes = atlas.header.get_axis(0), brain
    nib.save(nib.Cifti2Image(atlas.dataobj[:, : len(brain)], axes), folder / "atlas.dlabel.nii")


def group(folder: Path, size: Size) -> None:
    folder.mkdir()
    rng, brain = np.random.default_rng(7), brain_of(folder.parent)
    for subject in range(GROUP):
        save_maps(folder / f"s{subject}_task.dscalar.nii", rng.random((1, len(brain))) - 0.5, brain)


def brain_of(folder: Path) -> nib.cifti2.BrainModelAxis:
    return nib.load(next(folder.glob("*.dtseries.nii"))).header.get_axis(1)


def save_maps(path: Path, values: np.ndarray, brain: nib.cifti2.BrainModelAxis) -> None:
    names = nib.cifti2.ScalarAxis([f"map {number}" for number in range(len(values))])
    nib.save(nib.Cifti2Image(values.astype(np.float32), (names, brain)), path)


def volumes(folder: Path, size: Size) -> None:
    """Two runs of a ball with about as many voxels as `size` has vertices, in a quarter of the box."""
    folder.mkdir()
    side, affine = round((4 * size.vertices) ** (1 / 3)), np.diag([3.0, 3, 3, 1])
    grid, rng = np.indices((side,) * 3), np.random.default_rng(7)
    mask = np.linalg.norm(grid - side / 2, axis=0) < 0.39 * side
    atlas = mask * (1 + np.ravel_multi_index(grid * 8 // side, (8, 8, 8)))
    for name, labels in (("mask", mask), ("atlas", atlas)):
        nib.save(nib.Nifti1Image(labels.astype(np.int16), affine), folder / f"{name}.nii")
    values = np.zeros((*mask.shape, size.frames), np.float32, order="F")
    for subject in (1, 2):
        values[mask] = rng.standard_normal((mask.sum(), size.frames), np.float32)
        for ending in (".nii", ".nii.gz"):
            nib.save(nib.Nifti1Image(values, affine), folder / f"sub-{subject}_bold{ending}")


def surfaces(folder: Path, size: Size) -> None:
    """Two runs on the whole 32k mesh, compressed as fMRIPrep's are."""
    folder.mkdir()
    rng = np.random.default_rng(7)
    for name in ("1_hemi-L", "1_hemi-R", "2_hemi-L", "2_hemi-R"):
        frames = rng.standard_normal((size.frames, 32_492), np.float32)
        arrays = [nib.gifti.GiftiDataArray(frame, "time series") for frame in frames]
        nib.save(nib.GiftiImage(darrays=arrays), folder / f"sub-{name}_bold.func.gii")


# Folders that are made only for the cases that read them.
MAKERS = {make.__name__: make for make in (patients, maps, group, volumes, surfaces)}


def inflating(path: Path) -> float:
    """The seconds that one core needs to undo a file's compression."""
    if path.suffix == ".gz":
        with gzip.open(path) as file:
            return min(repeat(lambda: file.seek(0, os.SEEK_END), number=1, repeat=1))
    if path.suffix == ".gii":
        texts = re.findall(rb"<Data>([^<]*)", path.read_bytes())
        return min(
            repeat(lambda: [len(zlib.decompress(a2b_base64(t))) for t in texts], number=1, repeat=1)
        )
    return 0


def prepare(name: str, size: Size) -> Path:
    simulate(WORK / name, size)
    folder, rng = WORK / name, np.random.default_rng(0)
    labels = "".join(f"{frame // 7 % 8}\n" for frame in range(size.frames))
    (folder / "labels.tsv").write_text(f"label\n{labels}")
    np.savetxt(folder / "confounds.tsv", rng.standard_normal((size.frames, 24)), delimiter="\t")
    edges, traits = map(shlex.quote, inputs.connectomes(size.connectomes, runs=2))
    setup = f"""cd "$0"; test -e parcels.h5 && exit
        ln -s {edges} edges.h5; ln -s {traits} traits.csv; ha-fit *1.dt* -o xfm.h5
        ha-fit --method srm --components 20 *1.dt* -o srm.h5; ha-parcellate *.nii -o parcels.h5"""
    run(["sh", "-ec", setup, folder])
    return folder


def time_case(case: Case) -> tuple[list[float | None], int]:
    """Seconds through each interface, and the bytes that were read and written."""
    files = sorted(glob(case.reads))
    warm(files or ["edges.h5"])
    line = shlex.split(case.line)
    seconds: list[float | None] = [run([*line, *files]).seconds, None, None]
    if seconds[0] < 3:
        seconds[0] = best([*line, *files]).seconds
    moved = sum(map(os.path.getsize, [*(files or ["edges.h5"] * 2), *glob("out.*")]))
    if case.python:
        script = (
            "import sys; from hatools import api; files = sys.argv[1:]; scans = api.read(files)"
        )
        seconds[2] = best([sys.executable, "-c", f"{script}; {case.python}", *files]).seconds
        if case.reads != "edges.h5":
            run(["sh", "-c", 'ha-convert "$@" | cat > stream', "sh", *files])
            seconds[1] = best(["sh", "-c", f"cat stream | {case.line}"]).seconds
    for path in [*glob("out.*"), *glob("stream")]:
        os.unlink(path)
    return seconds, moved


def main() -> None:
    words = [word for word in sys.argv[1:] if word not in SIZES]
    known = cases(SIZES["small"])
    if unknown := [word for word in words if not any(case.is_among([word]) for case in known)]:
        sys.exit(f"no case is {unknown}. Names: {' '.join(c.name for c in known if c.name)}")
    WORK.mkdir(exist_ok=True)
    start = best([sys.executable, "-c", "import numpy"], tries=10).seconds
    rate, block = dense_rate() * 1e9, np.ones(400_000_000, np.uint8)
    copying = block.size / min(repeat(block.copy, number=1))
    print(f"Start {start:.2f} s, copying {copying / 1e9:.1f} GB/s, {rate / 1e9:.0f} GFLOP/s\n")
    print("| Size | Command | Files, s | Pipe | Python | Floor | Ratio |\n" + "|---" * 7 + "|")
    for name in [name for name in SIZES if name in sys.argv] or SIZES:
        os.chdir(folder := prepare(name, size := SIZES[name]))
        for case in (case for case in cases(size) if case.is_among(words)):
            if (own := case.reads.partition("/")[0]) in MAKERS and not (folder / own).exists():
                MAKERS[own](folder / own, size)
            seconds, moved = time_case(case)
            inflated = sum(map(inflating, folder.glob(case.reads))) if own in MAKERS else 0
            floor = (
                start + moved / copying + inflated / thread_count() + (case.operations or 0) / rate
            )
            ratio = (None, None) if case.operations is None else (floor, seconds[0] / floor)
            cells = ("" if x is None else f"{x:.2f}" for x in (*seconds, *ratio))
            print(f"| {name} | {case.name} `{case.shown}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
