"""`ha-apply` with labels, group maps, several transform files and `--to all`."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2, gifti
from support import AFFINE, fails, load, needs_workbench, patch, run, save, save_atlas, save_movie

from hatools import api
from hatools.align import labels

BRAIN = patch(60)
KEYS = np.array([0, 7, 1000, 3, 12, 0]).repeat(10)
TABLE = {key: (f"área <{key}>", (key / 1000, 0.5, 0.25, 1)) for key in (3, 7, 12, 1000)}
TABLE[0] = "???", (1, 1, 1, 0)
FIT = {"train": "run-1", "features": "response", "method": "procrustes", "scheme": "whole"}


def strongest(keys, matrix):
    known = np.unique(keys)
    votes = (keys == known[:, None]) @ matrix
    return np.where(votes.max(axis=0) > 0, known[votes.argmax(axis=0)], keys)


def matrix(subject):
    return api.as_matrix(api.read_transforms("x.h5"), subject).toarray()


def fit_own_orders(write, subjects=3):
    """Subjects whose columns are in quite different orders, so that labels must move."""
    rng = np.random.default_rng(0)
    film = rng.standard_normal((150, 60))
    for subject in range(1, subjects + 1):
        write(f"s{subject}_run-1", film[:, rng.permutation(60)] + rng.normal(0, 0.1, film.shape))


@pytest.fixture
def cohort():
    fit_own_orders(lambda name, values: save(f"{name}.dtseries.nii", values, BRAIN))
    api.fit(Path().glob("s*.nii"), "x.h5", force=True, **FIT)
    save("atlas.dlabel.nii", [KEYS, KEYS[::-1]], BRAIN, cifti2.LabelAxis(["a", "b"], TABLE))


def test_an_atlas_becomes_each_subjects_own(cohort, monkeypatch):
    run("ha-apply x.h5 --reverse --to all atlas.dlabel.nii -o own/")
    for subject in ("s1", "s2", "s3"):
        image = nib.load(f"own/atlas_into-{subject}.dlabel.nii")
        expected = [strongest(keys, matrix(subject)) for keys in (KEYS, KEYS[::-1])]
        assert np.array_equal(image.get_fdata(), expected) and (expected[0] != KEYS).any()
        assert image.header.get_axis(0) == nib.load("atlas.dlabel.nii").header.get_axis(0)
    (means,) = api.parcellate("s3_run-1.dtseries.nii", "own/atlas_into-s3.dlabel.nii")
    assert means.space.names[0] == "área <3>"
    assert np.allclose(
        means.load()[:, 0], load("s3_run-1.dtseries.nii")[:, expected[0] == 3].mean(1), atol=1e-5
    )
    monkeypatch.setattr(labels, "_BATCH", 2)
    for spelling in ({}, {"reverse": True}, {"to": "all"}):
        moved = list(api.apply("atlas.dlabel.nii", "x.h5", **spelling))
        assert len(moved) == 3 and np.array_equal(moved[2].load(), expected)
    fewer = api.apply("atlas.dlabel.nii", "x.h5", exclude="s2")
    assert [scan.alignment.into for scan in fewer] == ["s1", "s3"]
    fails("ha-apply x.h5 atlas.dlabel.nii --exclude s1,s2,s3 -o none/", "x.h5", "nobody")


@pytest.fixture
def own_atlases(cohort):
    """Held-out runs of noise, and everyone's atlas. s2 has lost the label 12."""
    rng = np.random.default_rng(1)
    for subject, name in product(("s1", "s2", "s3"), ("run-2", "run-3")):
        save(f"{subject}_{name}.dtseries.nii", rng.standard_normal((40, 60)), BRAIN)
    made = list(api.apply("atlas.dlabel.nii", "x.h5"))
    keys = made[1].load()
    made[1] = replace(made[1], load=lambda: np.where(keys == 12, np.float32(0), keys))
    api.write(made, "own/")
    return "own/atlas_into-{subject}.dlabel.nii"


def test_each_scan_takes_its_subjects_atlas(own_atlases):
    run(f"ha-parcellate --atlas '{own_atlases}' s*.dtseries.nii -o means/")
    for scan in api.read("means/", run="run-2"):
        keys = load(own_atlases.format(subject=scan.subject))[0]
        series = load(f"{scan.subject}_run-2.dtseries.nii")
        expected = [
            series[:, keys == key].mean(1) if key in keys else np.full(40, np.nan)
            for key in (3, 7, 12, 1000)
        ]
        np.testing.assert_allclose(scan.load().T, expected, atol=1e-5)
    api.write(api.connectomes("means/"), "own.h5")
    designs = {row["runs"]: row["design"] for row in api.i2c2("own.h5", permutations=0)}
    assert designs["run-1,run-2"] == "training-run"
    assert designs["run-2,run-3"] == "shared-transform"
    Path("s1_run-1.dtseries.nii").rename("s1_renamed.dtseries.nii")
    for options in ({"atlas": own_atlases}, {"targets": own_atlases.format(subject="s1")}):
        assert next(api.connectomes("s1_renamed.dtseries.nii", **options)).was_trained_on


def test_an_own_atlas_is_refused_in_any_other_anatomy(own_atlases):
    first, theirs = own_atlases.format(subject="s1"), "s2_run-2.dtseries.nii"
    Path("copy.dlabel.nii").write_bytes(Path(first).read_bytes())
    save_atlas("bare_into-s1.dlabel.nii", KEYS, BRAIN)
    for atlas in ("copy.dlabel.nii", "bare_into-s1.dlabel.nii"):
        for option in ("atlas", "targets"):
            with pytest.raises(api.HatoolsError, match=r"subject s1's own atlas.*\{subject\}"):
                list(api.connectomes(theirs, **{option: atlas}))
    with pytest.raises(api.HatoolsError, match="aligned to a template"):
        list(api.parcellate(theirs, own_atlases, transform="x.h5"))
    (moved,) = api.parcellate(api.apply(theirs, "x.h5", to="s1"), first)
    assert moved.alignment.into == "s1"


def test_a_subjects_labels_go_forward_and_through_pipes(cohort):
    save_atlas("s1_parcels.dlabel.nii", KEYS, BRAIN)
    run("ha-apply x.h5 s1_parcels.dlabel.nii | ha-apply x.h5 --reverse --to all -o all.h5")
    api.write(api.read("all.h5"), "out/")
    there = strongest(KEYS, matrix("s1").T)
    assert np.array_equal(
        load("out/s1_parcels_into-s2.dlabel.nii")[0], strongest(there, matrix("s2"))
    )
    (direct,) = api.apply("s1_parcels.dlabel.nii", "x.h5", to="s2")
    assert np.array_equal(direct.load()[0], strongest(KEYS, matrix("s1").T @ matrix("s2")))
    assert api.info("out/s1_parcels_into-s2.dlabel.nii")[0]["kind"] == "labels"
    for statistic in (api.isc, api.fit, lambda path: list(api.connectomes(path))):
        with pytest.raises(api.HatoolsError, match="holds labels"):
            statistic("all.h5")
    # Someone who has no transform is not the group.
    save_atlas("s9_parcels.dlabel.nii", KEYS, BRAIN)
    with pytest.raises(api.HatoolsError, match="no transform for s9"):
        list(api.apply("s9_parcels.dlabel.nii", "x.h5"))


def test_the_identity_returns_an_atlas_of_other_columns_exactly():
    save_movie(BRAIN, subjects=3)
    api.fit(Path().glob("s*.nii"), "x.h5", train="run-1", features="response", method="identity")
    keys = np.arange(75) % 9
    save_atlas("atlas.dlabel.nii", keys, patch(80)[5:])
    for scan in api.apply("atlas.dlabel.nii", "x.h5"):
        assert np.array_equal(scan.load(), [keys])


def test_a_group_map_goes_to_each_brain_and_several_files_are_one_fit(cohort):
    api.fit("s3_run-1.dtseries.nii", "c.h5", template="x.h5", force=True)
    fit = api.fit(
        ["s1_run-1.dtseries.nii", "s2_run-1.dtseries.nii"], "ab.h5", template="x.h5", force=True
    )
    values = np.random.default_rng(1).standard_normal((1, 60))
    save("zstat.dscalar.nii", values, BRAIN, cifti2.ScalarAxis(["z"]))
    run("ha-apply ab.h5 c.h5 zstat.dscalar.nii --reverse --to all -o back/")
    assert len(list(Path("back").iterdir())) == 3
    expected = values @ api.as_matrix(fit, "s2").toarray()
    assert np.allclose(load("back/zstat_into-s2.dscalar.nii"), expected, atol=1e-5)
    fails("ha-apply x.h5 zstat.dscalar.nii --to all -o none/", "--reverse --to all")
    names = cifti2.ScalarAxis(["faces effect", "faces p"])
    save("group_t.dscalar.nii", [values[0], np.full(60, 0.5)], BRAIN, names)
    (back,) = api.apply("group_t.dscalar.nii", fit, reverse=True, to="s2")
    assert back.map_names == ("faces effect",) and np.allclose(back.load(), expected, atol=1e-5)
    moved = api.apply("s1_run-1.dtseries.nii", [fit, "c.h5"], to="all")
    assert [scan.alignment.into for scan in moved] == ["s1", "s2", "s3"]


def test_hemispheres_keep_their_own_tables():
    left, right = patch(30), patch(30, "R")
    fit_own_orders(lambda name, values: save(f"{name}.dtseries.nii", values, left + right))
    api.fit(Path().glob("s*.nii"), "x.h5", force=True, radius=9, **FIT | {"scheme": "searchlight"})
    for side, brain in (("L", left), ("R", right)):
        keys, table = np.zeros(32492, np.int32), gifti.GiftiLabelTable()
        keys[brain.vertex] = np.arange(30) % 3
        for key in range(3):
            table.labels.append(gifti.GiftiLabel(key, 0.5, 0, 1, 1))
            table.labels[-1].label = f"{side}{key}" if key else "???"
        arrays = [gifti.GiftiDataArray(keys, "label")]
        gifti.GiftiImage(darrays=arrays, labeltable=table).to_filename(f"areas.{side}.label.gii")
    api.write(api.apply(Path().glob("areas.*"), "x.h5"), "own/")
    image = nib.load("own/areas_into-s2_hemi-R.label.gii")
    assert image.labeltable.get_labels_as_dict() == {0: "???", 1: "R1", 2: "R2"}
    expected = strongest(keys[right.vertex], matrix("s2")[30:, 30:])
    assert np.array_equal(image.agg_data()[right.vertex], expected)
    (means,) = api.parcellate("s2_run-1.dtseries.nii", "own/areas_into-s2_hemi-R.label.gii")
    assert means.space.names == ("L1", "L2", "R1", "R2")


@pytest.fixture
def volumes():
    """A mask of 60 voxels, and an atlas that has one more."""

    def write(name, values):
        volume = np.zeros((7, 6, 5, len(values)), np.float32)
        volume[1:6, 1:5, 1:4] = values.T.reshape((5, 4, 3, -1), order="F")
        volume[0, 0, 0] = 5 * (name == "regions")
        nib.save(nib.Nifti1Image(volume.squeeze(), AFFINE), f"{name}.nii.gz")

    fit_own_orders(write)
    for name, values in (("mask", np.ones(60)), ("regions", KEYS), ("effect", KEYS / 7.5)):
        write(name, values[None])
    api.fit(Path().glob("s*.gz"), "x.h5", mask="mask.nii.gz", force=True, **FIT)
    rows = "".join(f"{key}\tR{key}\n" for key in (3, 5, 7, 12, 1000))
    Path("regions_dseg.tsv").write_text(f"index\tname\n{rows}")


def test_a_volume_of_whole_numbers_is_labels(volumes):
    run("ha-apply x.h5 --reverse regions.nii.gz effect.nii.gz -o own/")
    inside = np.s_[1:6, 1:5, 1:4]
    own = load("own/regions_into-s2.nii.gz")
    assert (
        np.array_equal(own[inside].ravel("F"), strongest(KEYS, matrix("s2"))) and own[0, 0, 0] == 5
    )
    effect = load("own/effect_into-s2.nii.gz")[inside].ravel("F")
    assert np.allclose(effect, KEYS / 7.5 @ matrix("s2"), atol=1e-3)
    (means,) = api.parcellate("s2_run-1.nii.gz", "own/regions_into-s2.nii.gz", mask="mask.nii.gz")
    assert means.space.names == ("R3", "R5", "R7", "R12", "R1000")
    assert api.read("own/regions_into-s2.nii.gz")[0].kind == "labels"
    assert next(api.apply("regions.nii.gz", "x.h5", reverse=True, rows="maps")).kind == "maps"
    intensities = np.random.default_rng(0).integers(100, size=own.shape, dtype=np.int16)
    nib.save(nib.Nifti1Image(intensities, AFFINE), "percent.nii")
    assert next(api.apply("percent.nii", "x.h5", reverse=True)).kind == "maps"

    finer = load("regions.nii.gz").repeat(2, 0)
    affine = AFFINE @ [[0.5, 0, 0, -0.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    nib.save(nib.Nifti1Image(finer, affine), "finer.nii")
    api.write(api.apply("finer.nii", "x.h5", to="s2"), "coarse.nii")
    assert np.array_equal(load("coarse.nii"), own)


@needs_workbench
def test_workbench_opens_a_label_volume(volumes):
    api.write(api.apply("regions.nii.gz", "x.h5", to="s1"), "own.nii.gz")
    assert "R1000" in run("wb_command -file-information own.nii.gz").stdout


@needs_workbench
def test_workbench_opens_labels_on_the_surface(cohort):
    for name in ("own.dlabel.nii", "own.label.gii"):
        api.write(api.apply("atlas.dlabel.nii", "x.h5", to="s1"), name)
        assert "<1000>" in run(f"wb_command -file-information {name}").stdout


def test_a_mask_that_is_taken_for_a_map_says_so(volumes, caplog):
    (moved,) = api.apply("mask.nii.gz", "x.h5", reverse=True, to="s2")
    assert moved.kind == "maps" and "put 'label' in its name" in caplog.text
    caplog.clear()
    list(api.apply("mask.nii.gz", "x.h5", reverse=True, to="s2", rows="maps"))
    Path("mask.nii.gz").rename("ffa_label.nii.gz")
    (moved,) = api.apply("ffa_label.nii.gz", "x.h5", reverse=True, to="s2")
    assert moved.kind == "labels" and "in its name" not in caplog.text
