"""`ha-parcellate` and `ha-connectome`."""

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from support import (
    block,
    fails,
    load,
    needs_workbench,
    patch,
    run,
    save,
    save_atlas,
    save_series,
    zscore,
)

from hatools.space import hcp

RUN = "100001_Rest1_LR.dtseries.nii"
rng = np.random.default_rng(0)


def means(data, keys):
    return np.stack([data[:, keys == key].mean(axis=1) for key in np.unique(keys[keys > 0])], 1)


@pytest.mark.parametrize(
    ("atlas", "file", "columns", "count"),
    [
        ("glasser", "mmp_1.0", 59412, 360),
        ("glasser-subcortex", "mmp_1.0", None, 379),
        ("cole-anticevic", "ca_parcels_1.1", None, 718),
        ("cole-anticevic-networks", "ca_network_1.1", None, 12),
        ("yeo7", "yeo7", None, 7),
        ("yeo17", "yeo17", None, 17),
    ],
)
def test_built_in_atlases(whole_brain, atlas, file, columns, count):
    run(f"ha-parcellate --atlas {atlas} {whole_brain / RUN} -o a.npy")
    keys = np.load(hcp.data_file(f"{file}.npz"))["map_all"][:columns]
    assert np.load("a.npy").shape == (40, count)
    np.testing.assert_allclose(
        np.load("a.npy"), means(load(whole_brain / RUN)[:, :columns], keys), rtol=2e-7
    )


def test_a_built_in_atlas_finds_reordered_voxels_and_names_missing_ones(whole_brain):
    image = nib.load(whole_brain / RUN)
    brain, data = image.header.get_axis(1), image.get_fdata()
    order = np.concatenate(
        [rng.permutation(np.arange(91282)[part]) for _, part, _ in brain.iter_structures()]
    )
    save("shuffled_1.dtseries.nii", data[:, order], brain[order])
    parcellate = "ha-parcellate --atlas cole-anticevic"
    run(f"{parcellate} shuffled_1* -o a.npy; {parcellate} {whole_brain / RUN} -o b.npy")
    np.testing.assert_allclose(np.load("a.npy"), np.load("b.npy"), rtol=2e-7)
    save("cortex_1.dtseries.nii", data[:, :59412], brain[:59412])
    fails(f"{parcellate} cortex_1* -o c.npy", "cortex_1", "THALAMUS_LEFT", "--structures cortex")
    run(f"{parcellate} --structures cortex cortex_1* -o c.npy")
    assert np.load("c.npy").shape == (40, 360)
    brain.affine[0] *= -1
    save("flipped_1.dtseries.nii", data, brain)
    fails(f"{parcellate} flipped_1* -o d.npy", "flipped_1", "wrong side")


@needs_workbench
def test_means_and_connectomes_equal_workbench(whole_brain):
    brain = nib.load(whole_brain / RUN).header.get_axis(1)
    save_atlas("a.dlabel.nii", np.load(hcp.data_file("ca_parcels_1.1.npz"))["map_all"], brain)
    run(f"wb_command -cifti-parcellate {whole_brain / RUN} a.dlabel.nii COLUMN wb.ptseries.nii")
    run("wb_command -cifti-correlation wb.ptseries.nii wb.pconn.nii")
    run("wb_command -cifti-correlation wb.ptseries.nii wbz.pconn.nii -fisher-z")
    run(f"ha-parcellate --atlas a.dlabel.nii {whole_brain / RUN} -o ha.ptseries.nii")
    run(
        "ha-connectome ha.ptseries.nii -o ha.pconn.nii; ha-connectome --fisher-z ha.ptseries.nii -o haz.pconn.nii"
    )
    np.testing.assert_allclose(load("ha.ptseries.nii"), load("wb.ptseries.nii"), rtol=2e-7)
    np.testing.assert_allclose(load("ha.pconn.nii"), load("wb.pconn.nii"), atol=1e-5)
    np.testing.assert_allclose(load("haz.pconn.nii"), load("wbz.pconn.nii"), atol=1e-4, rtol=2e-3)
    # Workbench refuses to combine files whose parcels differ in any way.
    run("wb_command -cifti-math a-b d.pconn.nii -var a ha.pconn.nii -var b wb.pconn.nii")


@needs_workbench
def test_workbench_accepts_every_kind_that_we_write():
    brain = patch(30) + block()
    save_atlas("a.dlabel.nii", np.arange(78) // 20 + 1, brain)
    save("s_1.dtseries.nii", rng.random((9, 78)), brain)
    save("s_2.dscalar.nii", rng.random((2, 78)), brain, cifti2.ScalarAxis(["a<&", "b"]))
    parcellate = "ha-parcellate --atlas a.dlabel.nii"
    run("ha-simulate --like s_1.dtseries.nii --subjects 1 --runs 1 -o out.dtseries.nii")
    run(f"{parcellate} s_1* -o out.ptseries.nii; {parcellate} s_2* -o out.pscalar.nii")
    run("ha-connectome out.ptseries.nii -o out.pconn.nii; ha-connectome s_1* -o out.dconn.nii")
    run(
        "ha-simulate --like s_1.dtseries.nii --frames 20 --time-locked | ha-isc --map out.dscalar.nii"
    )
    codes = {
        "dconn": 3001,
        "dtseries": 3002,
        "pconn": 3003,
        "ptseries": 3004,
        "dscalar": 3006,
        "pscalar": 3008,
    }
    for kind, code in codes.items():
        done = run(f"wb_command -file-information out.{kind}.nii")
        assert "CIFTI" in done.stdout and "WARNING" not in done.stderr
        assert nib.load(f"out.{kind}.nii").nifti_header["intent_code"] == code


def test_an_atlas_is_joined_on_vertices_in_key_order():
    data = rng.standard_normal((20, 10))
    present = np.array([0, 1, 2, 4, 5, 6, 8, 9, 10, 11])
    keys = np.array([4, 4, 4, 4, 1, 1, 1, 1, 2, 2, 2, 0])
    full = cifti2.BrainModelAxis.from_surface(np.arange(12), 12, "cortex_left")
    save_atlas("a.dlabel.nii", keys, full, {1: "R_a", 2: "L_b", 3: "ghost", 4: "L_c"})
    save("s_1.dtseries.nii", data, full[present], step=0.72, start=7.2)
    assert "ghost" in run("ha-parcellate --atlas a.dlabel.nii s_1* -o p.ptseries.nii").stderr
    rows, parcels = (nib.load("p.ptseries.nii").header.get_axis(n) for n in (0, 1))
    assert list(parcels.name) == ["R_a", "L_b", "L_c"] and (rows.start, rows.step) == (7.2, 0.72)
    np.testing.assert_allclose(load("p.ptseries.nii"), means(data, keys[present]), atol=1e-6)
    run("ha-parcellate --zscore --atlas a.dlabel.nii s_1* -o z.npy")
    np.testing.assert_allclose(np.load("z.npy"), means(zscore(data), keys[present]), atol=1e-5)
    fails("ha-parcellate s_1* -o g.h5", "s_1", "12 vertices", "32,492")


def test_poor_coverage_is_missing_and_never_zero():
    brain, data = patch(30), 50 + rng.standard_normal((20, 30))
    data[:, :6], data[:, 10], data[3, 11] = 0, 7, np.nan
    save_atlas("a.dlabel.nii", np.arange(30) // 10 + 1, brain)
    save("s_1.dtseries.nii", data, brain)
    assert "P1 is 40% covered" in run("ha-parcellate --atlas a.dlabel.nii s_1* -o p.npy").stderr
    found = np.load("p.npy")
    assert np.isnan(found[:, 0]).all()
    np.testing.assert_allclose(found[:, 1], data[:, 12:20].mean(axis=1), rtol=1e-6)
    run("ha-connectome p.npy -o c.npy")
    np.testing.assert_array_equal(np.isnan(np.load("c.npy")), [[1, 1, 1], [1, 0, 0], [1, 0, 0]])


def test_kinds_of_connectome_even_when_frames_equal_parcels():
    data = rng.standard_normal((12, 12)).astype(np.float32)
    np.save("square_1.npy", data)
    np.save("long_1.npy", data[:, :5])
    run(
        "ha-connectome square_1.npy -o r.npy; ha-connectome --kind covariance square_1.npy -o c.npy"
    )
    run("ha-connectome --kind partial long_1.npy -o p.npy")
    np.testing.assert_allclose(np.load("r.npy"), np.corrcoef(data.T), atol=1e-6)
    np.testing.assert_allclose(np.load("c.npy"), np.cov(data.T), atol=1e-6)
    rest = np.column_stack([np.ones(12), data[:, 2:5]])
    residuals = data[:, :2] - rest @ np.linalg.lstsq(rest, data[:, :2])[0]
    assert np.load("p.npy")[0, 1] == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-6)
    fails("ha-connectome --kind partial square_1.npy -o x.npy", "square_1.npy", "more frames")


def test_a_dense_connectome_is_refused_with_its_size(whole_brain):
    fails(f"ha-connectome {whole_brain / RUN} -o c.h5", "33.3 GB", "ha-parcellate")


def test_partial_correlations_with_different_blank_regions_are_not_compared():
    values = save_series()["s3", "a"]
    values[:, 2] = 0
    np.save("s3_a.npy", values)
    run("ha-connectome --kind partial s*.npy -o partial.h5; ha-connectome s*.npy | ha-i2c2")
    fails("ha-i2c2 partial.h5", "s3 a", "lack different regions")
