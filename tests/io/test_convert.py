"""`ha-convert` on scans, and on transforms as matrices."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from scipy import io, sparse
from support import (
    block,
    fails,
    load,
    needs_workbench,
    patch,
    run,
    save,
    save_atlas,
    save_movie,
    save_series,
    scans,
    table,
    zscore,
)

from hatools import api

READERS = {
    "npz": sparse.load_npz,
    "mat": lambda path: io.loadmat(path, spmatrix=False)["W"],
    "mtx": lambda path: io.mmread(path, spmatrix=False),
}
PARCELS = {"scheme": "parcels", "atlas": "atlas.nii"}
RIDGE = {"method": "ridge", "penalty": 1}


def refused(words, *arguments, **options):
    before = set(Path().rglob("*"))
    with pytest.raises(api.HatoolsError, match=words):
        api.convert(*arguments, **options)
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("format", "brain"),
    [
        ("cifti", patch(30) + block()),
        ("nifti", block()),
        *((name, patch(30)) for name in ("gifti", "npy", "tsv")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_scans_keep_their_values_and_training_frames(format, brain):
    save_movie(brain, subjects=3, frames=40)
    given = api.read(Path().glob("*.nii"))
    api.write(api.apply(given, api.fit(given, train="run-1")), "a.h5")
    api.convert("a.h5", "out/", format, exclude="s3", frames=(5, None))
    api.convert("out/", "b.h5")
    for old, new in zip(api.read("a.h5")[:4], api.read("b.h5"), strict=True):
        assert (new.subject, new.run, new.step) == (old.subject, old.run, old.step)
        assert (new.alignment, new.was_trained_on) == (old.alignment, old.run == "run-1")
        assert [step.program for step in new.history] == ["ha-apply", "ha-convert", "ha-convert"]
        # A volume has its voxels in an order of its own.
        np.testing.assert_array_equal(np.sort(new.load()), np.sort(old.load()[5:]))
    with pytest.raises(api.HatoolsError, match="were fitted on these frames"):
        api.isc("b.h5", run="run-1")


@needs_workbench
def test_workbench_opens_what_a_pipe_is_converted_to():
    save_movie(brain := patch(30), subjects=1, frames=20)
    save_atlas("atlas.nii", np.arange(30) // 6 + 1, brain)
    save("v_run-1.dtseries.nii", np.random.default_rng(0).random((9, 48)), block())
    api.write(api.connectomes(api.parcellate(["s1_run-1.dtseries.nii"], "atlas.nii")), "c.h5")
    run("ha-convert s1*.nii | ha-convert --run run-2 --format gifti -o out/")
    for source, name in (("c.h5", "c.pconn.nii"), ("v_run-1.dtseries.nii", "v.nii.gz")):
        api.convert(source, f"out/{name}")
    api.convert(Path().glob("out/*.gii"), "out/s.dtseries.nii")
    np.testing.assert_array_equal(load("out/s.dtseries.nii"), load("s1_run-2.dtseries.nii"))
    np.testing.assert_array_equal(load("out/c.pconn.nii"), scans("c.h5")["s1", "run-1"])
    run("set -e; for f in out/*.nii* out/*.gii; do wb_command -file-information $f; done")


def test_impossible_conversions_of_scans():
    save_series(subjects=2)
    fails("ha-convert s1_a.npy -o x.dtseries.nii", "s1_a.npy", "cannot hold")
    refused("holds one scan", Path().glob("*.npy"), "x.tsv")
    refused("is also an input", "s1_a.npy", "s1_a.npy")
    refused("is for transforms", "s1_a.npy", "d/", "mtx")
    refused("is for transforms", "s1_a.npy", "x.h5", template=True)


def movie_fit(**options):
    data = save_movie(brain := patch(100), 3, frames=24)
    save_atlas("atlas.nii", np.random.default_rng(0).permutation(100) % 7, brain)
    options = {"features": "response", "train": "run-1", "force": True} | options
    return data, api.fit(Path().glob("s*.nii"), "x.h5", **options)


def assert_matrices_apply(path, data):
    for name, reverse in (("to.npz", False), ("back.npz", True)):
        api.convert("x.h5", name, subject="s2", reverse=reverse)
    there = list(api.apply(path, "x.h5", zscore=False))
    (back,) = api.apply(there, "x.h5", reverse=True, zscore=False)
    for name, before, after in (("to", data, there[0]), ("back", there[0].load(), back)):
        found = before @ sparse.load_npz(f"{name}.npz").T
        np.testing.assert_allclose(found, after.load(), atol=1e-4 * np.abs(found).max())


@pytest.mark.parametrize(
    "options",
    [
        {"method": "procrustes", "features": "connectivity"},
        RIDGE | {"features": "hybrid", "select_features": 60},
        RIDGE | {"scheme": "whole"},
        RIDGE | PARCELS,
        {"method": "srm", "components": 3, **PARCELS},
        {"method": "gcca", "components": 3, "penalty": 1, "select_features": 50},
        {"method": "kernel", "kernel": "linear", "components": 3, "penalty": 1},
    ],
    ids=str,
)
def test_matrices_give_what_apply_gives_both_ways(options):
    data, _ = movie_fit(**options)
    save("s2_new.dtseries.nii", values := zscore(data["s2", "run-2"]) * 3 + 1, patch(100))
    assert_matrices_apply("s2_new.dtseries.nii", values)


@pytest.mark.parametrize("options", [RIDGE, {"method": "gcca", "components": 3, "penalty": 1}])
def test_matrices_of_a_fit_on_maps_keep_their_units(options):
    rng, names = np.random.default_rng(0), cifti2.ScalarAxis([f"c{n}" for n in range(20)])
    shared = rng.standard_normal((20, 40))
    for subject in (1, 2, 3):
        values = (shared + rng.standard_normal(shared.shape)) * rng.uniform(1, 9, 40)
        save(f"s{subject}_a.dscalar.nii", values, patch(40), names)
    api.fit(Path().glob("s*.nii"), "x.h5", **options)
    assert_matrices_apply("s2_a.dscalar.nii", load("s2_a.dscalar.nii"))


def test_scipy_reads_every_format():
    data, _ = movie_fit(**RIDGE)
    api.convert("x.h5", "all/", "mtx", exclude="s1")
    assert {path.name for path in Path("all").iterdir()} == {"s2.mtx", "s3.mtx", "columns.tsv"}
    for format in ("npz", "mat"):
        api.convert("x.h5", f"all/s2.{format}", subject="s2")
    (aligned,) = api.apply("s2_run-2.dtseries.nii", "x.h5")
    for format, read in READERS.items():
        found = zscore(zscore(data["s2", "run-2"]) @ read(f"all/s2.{format}").T)
        np.testing.assert_allclose(found, aligned.load(), atol=1e-3)
    vertices = nib.load("s2_run-2.dtseries.nii").header.get_axis(1).vertex
    assert [row["vertex"] for row in table("cat all/columns.tsv")] == vertices.tolist()
    api.convert("x.h5", "all/", subject="s2", reverse=True)
    assert abs(sparse.load_npz("all/s2_reverse.npz") - sparse.load_npz("all/s2.npz").T).max() > 0.01


def test_subjects_are_chosen_from_several_files_into_one():
    _, fitted = movie_fit(**RIDGE, exclude="s3")
    api.fit("s3_run-1.dtseries.nii", "y.h5", template=fitted, force=True)
    api.convert(["y.h5", "x.h5"], "z.h5", exclude="s1")
    assert [row["subject"] for row in api.info("z.h5")] == ["s3", "s2"]
    for subject, source in (("s2", "x.h5"), ("s3", "y.h5")):
        old, new = (next(api.apply(f"{subject}_run-1.dtseries.nii", x)) for x in (source, "z.h5"))
        assert old.alignment == new.alignment and np.array_equal(old.load(), new.load())
    Path("fits").mkdir()
    Path("y.h5").rename("fits/y.h5")
    api.convert("fits", "matrices/")
    assert Path("matrices/s3.npz").exists()
    refused("both hold a transform", ["x.h5", "z.h5"], "w.h5")
    refused("is also an input", "x.h5", "x.h5", subject="s1")


def test_impossible_conversions_of_transforms():
    movie_fit(method="kernel", components=3, penalty=1)
    refused("x.h5.*not linear", "x.h5", "all/")
    refused("not linear", "x.h5", "all/", reverse=True)
    refused("one subject's matrix", "x.h5", "x.mat")
    refused("no subject matches s9", "x.h5", "x.mat", subject="s9")
    refused("ends in .npz", "x.h5", "x.tsv", subject="s1")
    refused("ends in .npz", "x.h5", "all/", "cifti")
    refused("is for scans", "x.h5", "all/", run="run-1")
    refused("apart", ["x.h5", "s1_run-1.dtseries.nii"], "all/")
