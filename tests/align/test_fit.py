"""`ha-fit` and `ha-apply`."""

from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import reference
from nibabel import cifti2
from support import (
    block,
    fails,
    fit_copies,
    load,
    patch,
    run,
    save,
    save_atlas,
    save_movie,
    scans,
    surface,
    table,
    zscore,
)

from hatools import api
from hatools.align import fit as fitting
from hatools.align.plan import Anatomy
from hatools.runtime.device import TorchDevice
from hatools.runtime.scratch import Scratch

BRAIN = patch(120) + patch(60, "R") + block()
FIT = "ha-fit --features response --method procrustes --train run-1"


def matrix(path, subject):
    return api.as_matrix(api.read_transforms(path), subject).toarray().T


def test_one_pass_equals_the_reference_through_the_commands():
    brain = patch(120)
    data = save_movie(brain)
    run(f"{FIT} --spacing 0 --passes 1 *.nii -o x.h5 && ha-apply x.h5 s2_run-2* -o a.h5")
    training = {s: zscore(x) for (s, name), x in data.items() if name == "run-1"}
    others = np.mean([x for s, x in training.items() if s != "s2"], axis=0)
    distances = reference.surface_distances(*surface(), brain.vertex)
    expected = reference.searchlight_procrustes(training["s2"], others, distances, 5)
    aligned = scans("a.h5")["s2", "run-2"]
    np.testing.assert_allclose(aligned, zscore(zscore(data["s2", "run-2"]) @ expected), atol=5e-3)


def test_connectivity_features_are_profiles_over_runs_zscored_apart():
    data = save_movie(BRAIN, subjects=1)
    keys = np.arange(len(BRAIN)) // 6 + 1
    save_atlas("targets.dlabel.nii", keys, BRAIN)
    runs = data["s1", "run-1"], 50 + 7 * data["s1", "run-2"][:90]
    for number, values in enumerate(runs):
        save(f"twins/a_{number}.dtseries.nii", values, BRAIN)
        save(f"twins/b_{number}.dtseries.nii", values[::-1], BRAIN)
    run("ha-fit --target-atlas targets.dlabel.nii twins/* -o x.h5")
    joined = np.concatenate([zscore(values) for values in runs])
    means = np.stack([joined[:, keys == key].mean(axis=1) for key in np.unique(keys)], axis=1)
    expected = zscore(zscore(means).T @ joined)
    np.testing.assert_allclose(api.template_of(api.read_transforms("x.h5")), expected, atol=2e-3)


@pytest.mark.parametrize("features", ["connectivity", "response"])
@pytest.mark.parametrize("scheme", ["searchlight", "parcels", "whole"])
def test_identical_subjects_get_the_identity(features, scheme):
    data = 1000 + np.random.default_rng(0).standard_normal((40, len(BRAIN)))
    save_atlas("atlas.nii", np.arange(len(BRAIN)) // 50, BRAIN)
    save("a_1.dtseries.nii", data, BRAIN)
    fresh = np.random.default_rng(1).standard_normal((30, len(BRAIN)))
    save("new/a_2.dtseries.nii", fresh, BRAIN)
    settings = api.FitSettings(features, scheme=scheme)
    fit_copies("a_1.dtseries.nii", "abcde", settings, "atlas.nii")
    run("ha-apply x.h5 new/* -o out.dtseries.nii")
    np.testing.assert_allclose(load("out.dtseries.nii"), zscore(fresh), atol=1e-2)


@pytest.mark.parametrize("subjects", [2, 3, 6])
def test_a_planted_rotation_is_recovered_in_the_right_direction(subjects):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((2, 2000, 12))
    rotations = np.linalg.qr(rng.standard_normal((subjects, 12, 12)))[0]
    for subject, rotation in enumerate(rotations):
        for number, response in enumerate(shared, 1):
            np.save(f"s{subject}_run-{number}.npy", response @ rotation)
    run(f"{FIT} --scheme whole *.npy -o x.h5 && ha-apply x.h5 --to s1 s0_run-2.npy -o moved.npy")
    np.testing.assert_allclose(
        matrix("x.h5", "s0") @ matrix("x.h5", "s1").T, rotations[0].T @ rotations[1], atol=0.1
    )
    assert np.mean(np.load("moved.npy") * zscore(shared[1] @ rotations[1])) > 0.99
    assert table("ha-apply x.h5 s*.npy | ha-isc")[0]["isc"] > 0.99


def test_the_default_fit_raises_the_similarity_of_held_out_profiles():
    save("like.dtseries.nii", np.zeros((1, 3000)), patch(3000))
    run("ha-simulate --like like.dtseries.nii --subjects 6 --frames 500 --runs r1,r2 -o c/")
    run("ha-fit --train r1 c/*.nii -o x.h5")
    (before,) = table("ha-isc --features connectivity --run r2 c/*.nii")
    (after,) = table("ha-apply x.h5 c/*.nii | ha-isc --features connectivity")
    assert after["run"] == "r2"
    assert after["isc"] > before["isc"] + 0.02
    assert after["matching"] > before["matching"] > before["chance"]


def test_noise_is_refused_and_when_forced_scores_at_chance():
    save_movie(BRAIN, noise=1e4, frames=200)
    fails(f"{FIT} *.nii -o x.h5", "time-locking", "--force")
    run(f"{FIT} --force *.nii -o x.h5")
    done = run("ha-apply x.h5 *.nii | ha-isc")
    assert "leaving out 200 frames" in done.stderr
    (row,) = table("ha-apply x.h5 *.nii | ha-isc")
    assert row["run"] == "run-2" and abs(row["isc"]) < 0.01 and row["matching"] < 4 * row["chance"]


def test_a_faint_shared_response_counts_as_time_locked():
    save_movie(BRAIN, noise=4)
    run(f"{FIT} *.nii -o x.h5")


def test_simulated_rest_shows_no_time_locking_and_a_film_does():
    save("like.nii", np.zeros((1, 400)), patch(400))
    simulate = "ha-simulate --like like.nii --subjects 3 --frames 300 --runs 1"
    fails(f"{simulate} | ha-fit --features response --method procrustes -o x.h5", "time-locking")
    run(f"{simulate} --time-locked | ha-fit --features response --method procrustes -o x.h5")


def test_the_order_of_arguments_redirection_and_an_offset_change_nothing():
    data = save_movie(BRAIN)
    run("ha-fit --train run-1 *.nii -o a.h5; ls -r *.nii | ha-fit --train RUN-01 -o b.h5")
    run("ha-fit --train run-1 *.nii > c.h5")
    assert Path("a.h5").read_bytes() == Path("c.h5").read_bytes()
    np.testing.assert_array_equal(matrix("a.h5", "s3"), matrix("b.h5", "s3"))
    save("shifted/s3_run-2.dtseries.nii", data["s3", "run-2"] + 10_000, BRAIN)
    run("ha-apply a.h5 s3_run-2* -o plain.npy; ha-apply a.h5 shifted/* -o shifted.npy")
    np.testing.assert_allclose(np.load("plain.npy"), np.load("shifted.npy"), atol=5e-3)
    assert not list(Path().glob("*.partial"))


def test_a_new_subject_joins_a_frozen_template():
    save_movie(BRAIN, subjects=6)
    run(f"mkdir fits; {FIT} --radius 6 s[1-4]_*.nii -o fits/first.h5")
    before = Path("fits/first.h5").read_bytes()
    run("ha-fit --template fits/first.h5 --train run-1 s[56]_*.nii -o fits/later.h5")
    assert Path("fits/first.h5").read_bytes() == before
    first, later = (api.read_transforms(f"fits/{name}.h5") for name in ("first", "later"))
    assert later.settings == first.settings and later.template is None
    rows = table("ha-apply fits *.nii | ha-isc --by-subject")
    assert [row["template"] for row in rows] == ["in"] * 4 + ["out"] * 2
    assert rows[-1]["isc"] > table("ha-isc --run run-2 --by-subject *.nii")[-1]["isc"] + 0.1
    fails("ha-fit --template fits/first.h5 --radius 5 s5_run-1* -o y.h5", "--radius", status=2)
    fails("ha-fit --template fits/later.h5 s5_run-1* -o y.h5", "holds no template")
    run(f"{FIT} s[56]_*.nii -o fits/later.h5")
    fails("ha-apply fits *.nii -o y.h5", "different templates")


def test_reverse_is_the_transpose_and_maps_keep_their_scale():
    save_movie(BRAIN)
    values = 100 * np.random.default_rng(0).standard_normal((2, len(BRAIN)))
    save("maps/s1_contrast.dscalar.nii", values, BRAIN, cifti2.ScalarAxis(["faces", "houses"]))
    run(f"{FIT} *.nii -o x.h5; ha-apply x.h5 maps/* -o there.dscalar.nii")
    run("ha-apply x.h5 --reverse there.dscalar.nii -o back.dscalar.nii")
    forward = matrix("x.h5", "s1")
    np.testing.assert_allclose(load("there.dscalar.nii"), values @ forward, atol=1e-2)
    np.testing.assert_allclose(load("back.dscalar.nii"), values @ forward @ forward.T, atol=1e-2)
    assert list(nib.load("back.dscalar.nii").header.get_axis(0).name) == ["faces", "houses"]
    fails("ha-apply x.h5 there.dscalar.nii -o twice.h5", "already aligned")


def test_structures_never_mix_and_those_left_out_pass_through():
    data = save_movie(BRAIN)
    run(f"{FIT} *.nii -o all.h5; {FIT} --structures cortex *.nii -o cortex.h5")
    assert not matrix("all.h5", "s1")[BRAIN.name[:, None] != BRAIN.name].any()
    run("ha-apply cortex.h5 s1_run-2* -o a.npy; ha-apply all.h5 s1_run-2* -o b.npy")
    np.testing.assert_allclose(
        np.load("a.npy")[:, 180:], zscore(data["s1", "run-2"])[:, 180:], atol=1e-4
    )
    save("part/s1_run-2.dtseries.nii", data["s1", "run-2"][:, :180], BRAIN[:180])
    run("ha-apply all.h5 part/* -o c.npy")
    np.testing.assert_allclose(np.load("c.npy"), np.load("b.npy")[:, :180], atol=1e-5)


@pytest.mark.parametrize("features", ["connectivity", "response"])
def test_dead_columns_stay_put_and_harm_no_one(features):
    data = save_movie(BRAIN)
    fit = f"ha-fit --features {features} --train run-1 s*.nii -o"
    run(f"{fit} clean.h5; ha-apply clean.h5 s*2.dtseries.nii -o before.h5")
    dead = [3, 4, 50, 200]
    for number in "12":
        values = data["s1", f"run-{number}"]
        values[:, 3], values[:, 4], values[7, 50], values[9, 200] = 0, 0.1, np.nan, np.inf
        save(f"s1_run-{number}.dtseries.nii", values, BRAIN)
    assert run(f"{fit} x.h5").stderr.count("left out: 4 in s1_run-1") == 1
    transform, identity = matrix("x.h5", "s1"), np.eye(len(BRAIN))
    np.testing.assert_allclose(transform[dead], identity[dead], atol=1e-4)
    np.testing.assert_allclose(transform[:, dead], identity[:, dead], atol=1e-4)
    run("ha-apply x.h5 s*2.dtseries.nii -o after.h5")
    before, after = scans("before.h5"), scans("after.h5")
    assert not after["s1", "run-2"][:, dead].any()
    assert np.mean(before["s1", "run-2"] * after["s1", "run-2"]) > 0.9
    assert np.mean(before["s2", "run-2"] * after["s2", "run-2"]) > 0.95


def test_a_reordered_or_flipped_subcortex_is_matched_by_coordinates():
    data = save_movie(BRAIN)["s1", "run-2"]
    run(f"{FIT} *.nii -o x.h5; ha-apply x.h5 s1_run-2* -o plain.npy")
    order = np.r_[:180, 180 + np.random.default_rng(0).permutation(48)]
    voxels = BRAIN.voxel[order[180:]]
    mirror = np.array([[-1, 0, 0, 90], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    grid = {"affine": BRAIN.affine @ mirror, "volume_shape": BRAIN.volume_shape}
    for folder, indices in (("right", voxels * (-1, 1, 1) + (90, 0, 0)), ("wrong", voxels)):
        thalamus = cifti2.BrainModelAxis("thalamus_left", voxel=indices, **grid)
        save(
            f"{folder}/s1_run-2.dtseries.nii",
            data[:, order],
            patch(120) + patch(60, "R") + thalamus,
        )
    run("ha-apply x.h5 right/* -o flipped.npy")
    np.testing.assert_allclose(np.load("flipped.npy"), np.load("plain.npy")[:, order], atol=1e-5)
    fails("ha-apply x.h5 wrong/* -o y.h5", "wrong/s1_run-2", "flipped", "[2.0, 0.0", "[-2.0, 0.0")
    run(f"{FIT} --structures cortex *.nii -o cortex.h5; ha-apply cortex.h5 wrong/* -o y.h5")


def test_unequal_lengths_suit_connectivity_and_not_responses():
    data = save_movie(BRAIN)
    save("s2_run-1.dtseries.nii", data["s2", "run-1"][:90], BRAIN)
    run("ha-fit --train run-1 *.nii -o x.h5")
    fails(f"{FIT} *.nii -o y.h5", "s2_run-1", "s1_run-1", "0:90", "0:120")
    run(f"{FIT} --frames 0:90 *.nii -o y.h5")
    save("s2_run-1.dtseries.nii", data["s2", "run-1"], BRAIN, step=2)
    fails(f"{FIT} *.nii -o z.h5", "s2_run-1", "every 2 s")
    fails("ha-isc *.nii", "s2_run-1", "every 2 s")


def test_half_a_run_trains_and_the_other_half_is_scored():
    save_movie(BRAIN)
    run("ha-fit --features response --method procrustes --frames :60 *run-1* -o x.h5")
    (whole,) = table("ha-apply x.h5 *run-1* | ha-isc")
    (half,) = table("ha-apply x.h5 --frames 60: *run-1* | ha-isc")
    assert whole["isc"] == pytest.approx(half["isc"], abs=0.01)
    fails("ha-apply x.h5 --frames 0:60 *run-1* | ha-isc", "nothing is left")


def test_mistakes_name_the_subject_and_the_remedy():
    save_movie(BRAIN)
    run(f"{FIT} s[1-4]*.nii -o x.h5; rm s5_run-1*")
    fails(f"{FIT} *.nii -o y.h5", "s5", "run-1", "run-2")
    fails("ha-fit --train rest *.nii -o y.h5", "rest", "run-1, run-2")
    fails("ha-apply x.h5 *.nii -o y.h5", "s5", "no transform")
    fails("ha-fit s1* -o y.h5", "two or more subjects")
    fails("ha-fit --spacing 6 *.nii -o y.h5", "--spacing", status=2)
    fails("ha-fit --atlas glasser *.nii -o y.h5", "--scheme parcels", status=2)
    fails("ha-apply s1_run-1.dtseries.nii *.nii -o y.h5", "s1_run-1", "from ha-fit first")
    np.save("a_1.npy", np.random.default_rng(0).random((9, 4)))
    fails("ha-fit a_1.npy -o y.h5", "a_1.npy", "--scheme whole")


def test_the_file_holds_plain_arrays_that_its_man_page_explains():
    save_movie(BRAIN)
    run(f"{FIT} *.nii -o x.h5")
    with h5py.File("x.h5") as file:
        assert (
            dict(file.attrs).items()
            >= {"format": "hatools transforms", "format_version": 2}.items()
        )
        kinds = set()
        file.visititems(
            lambda _, item: kinds.add(item.dtype.kind if hasattr(item, "dtype") else "f")
        )
        assert kinds <= set("fiuS")
        bounds, columns, inputs = (
            file["tiling/bounds"][()],
            file["columns"][()],
            file["tiling/inputs"],
        )
        places = [
            (columns[row], columns[column])
            for tile in range(len(bounds) - 1)
            for row in range(bounds[tile], bounds[tile + 1])
            for column in inputs["values"][()][slice(*inputs["bounds"][tile : tile + 2])]
        ]
        filled = np.unpackbits(file["tiling/filled"][()], count=len(places)).astype(bool)
        rebuilt = np.zeros((len(BRAIN), len(BRAIN)), np.float32)
        rebuilt[tuple(np.array(places)[filled].T)] = file["maps/0/values"][()]
    np.testing.assert_array_equal(rebuilt.T, matrix("x.h5", "s1"))


@pytest.mark.parametrize("scheme", ["searchlight", "whole"])
def test_a_whole_fit_on_torch_equals_numpy(scheme, tmp_path):
    save_movie(BRAIN, frames=50)
    settings, found = api.FitSettings("response", "procrustes", scheme=scheme), []
    for options in ({}, {"device": lambda: TorchDevice("cpu")}):
        (folder := tmp_path / str(len(found))).mkdir()
        with Scratch(folder) as scratch:
            job = fitting.Job(scratch, ["run-1"], **options)
            fitted = fitting.fit(api.read(Path().glob("*.nii")), settings, Anatomy(), job)
            found.append(api.template_of(fitted))
    np.testing.assert_allclose(*found, atol=5e-3)


def test_a_radius_that_cannot_fit_is_refused_with_the_estimate(whole_brain):
    fails(
        f"ulimit -v 6000000; timeout 30 ha-fit --radius 60 {whole_brain}/*.nii -o x.h5",
        "--radius 60",
        "GB",
    )


def test_the_whole_of_a_brain_can_be_one_region(whole_brain):
    fit = "ha-fit --features response --method procrustes --force --scheme whole --train rest1"
    run(f"{fit} {whole_brain}/*.nii -o x.h5")
    path = whole_brain / "100001_Rest2_LR.dtseries.nii"
    run(f"ha-apply x.h5 --no-zscore {path} | ha-apply x.h5 --no-zscore --reverse -o back.npy")
    np.testing.assert_allclose(np.load("back.npy"), load(path), rtol=1e-3)
