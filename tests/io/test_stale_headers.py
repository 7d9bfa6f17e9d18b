"""Our header counts only for the data that it describes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from scipy.ndimage import gaussian_filter1d
from support import (
    ROOT,
    block,
    fails,
    load,
    needs_workbench,
    patch,
    run,
    save,
    save_atlas,
    save_movie,
    table,
)

from hatools import api
from hatools.errors import HatoolsError

rng = np.random.default_rng(0)


def aligned(brain, format=None):
    """Four subjects' aligned runs in a/. The first run trained the transform."""
    data = save_movie(brain, subjects=4, frames=80)
    scans = api.read(Path().glob("s*.nii"))
    transforms = api.fit(scans, "x.h5", api.FitSettings("response", "procrustes"), train=["run-1"])
    api.write(api.apply(scans, transforms), "a/", format)
    return data


def under_header(source, target, values):
    Path(target).parent.mkdir(exist_ok=True)
    nib.Cifti2Image(np.float32(values), nib.load(source).header).to_filename(target)


def parcellated(*outputs):
    """One subject's six parcels, from a made-up run."""
    save("s1_rest.dtseries.nii", rng.standard_normal((200, 30)), patch(30))
    save_atlas("a.dlabel.nii", np.arange(30) // 5 + 1, patch(30))
    scans = list(api.parcellate(api.read("s1_rest.dtseries.nii"), "a.dlabel.nii"))
    for output in outputs:
        api.write(scans, output)
    return scans


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda x: 3 * x + 100, "scaled{number}.dtseries.nii"),
        (lambda x: gaussian_filter1d(x, 2, axis=1), "smooth_{name}"),
        (lambda x: gaussian_filter1d(x, 1, axis=0), "{name}"),
    ],
)
def test_training_frames_are_known_after_a_change_under_our_header(change, name):
    aligned(patch(40))
    for number, path in enumerate(sorted(Path("a").iterdir())):
        under_header(path, "b/" + name.format(number=number, name=path.name), change(load(path)))
    scans = api.read(Path("b").iterdir())
    assert [row["run"] for row in api.isc(scans)] == ["run-2"]
    assert [scan.was_trained_on for scan in scans] == [True, False] * 4
    assert not any(scan.zscored for scan in scans)


def test_a_borrowed_header_lends_nothing():
    data = aligned(patch(40))
    under_header("a/s1_run-1.dtseries.nii", "b/s9_rest.dtseries.nii", data["s2", "run-2"])
    (row,) = table("ha-info b/*")
    assert (row["subject"], row["run"], row["kind"]) == ("s9", "rest", "series")
    assert np.isnan([row["template"], row["history"]]).all()
    # The subject's own raw run correlates with the aligned one, and went through no transform.
    under_header("a/s1_run-1.dtseries.nii", "c/s1_run-1.dtseries.nii", data["s1", "run-1"])
    assert api.read("c/s1_run-1.dtseries.nii")[0].alignment is None


def test_what_cannot_be_told_is_refused_with_the_remedy():
    aligned(patch(40))
    ours, theirs = "a/s1_run-1.dtseries.nii", load("a/s2_run-1.dtseries.nii")
    under_header(ours, "b/s2_run-1.dtseries.nii", theirs)
    fails("ha-info b/*", "b/s2_run-1", "'s1 run-1'", "file's name", "new header")
    under_header(ours, "c/s1_run-1.dtseries.nii", np.roll(load(ours), 30, axis=0))
    fails("ha-info c/*", "before ha-apply")


def test_the_axes_of_a_cifti_file_win():
    parcellated("p.ptseries.nii")
    image = nib.load("p.ptseries.nii")
    rows, columns = map(image.header.matrix.get_index_map, (0, 1))
    rows.series_step, rows.series_start, next(columns.parcels).name = 2.0, 6.0, "V1"
    image.to_filename("q.ptseries.nii")
    (scan,) = api.read("q.ptseries.nii")
    assert (scan.subject, scan.step, scan.onset, scan.space.names[0]) == ("s1", 2, 6, "V1")


@pytest.mark.parametrize("order", [[5, 3, 1, 0, 2, 4], [4, 1, 2]])
def test_a_table_keeps_its_own_column_names(order):
    (scan,) = parcellated("p.tsv")
    pd.read_csv("p.tsv", sep="\t").iloc[:, order].to_csv("p.tsv", sep="\t", index=False)
    api.write(api.read("p.tsv"), "q.ptseries.nii")
    parcels = nib.load("q.ptseries.nii").header.get_axis(1)
    assert list(parcels.name) == [f"P{n + 1}" for n in order]
    first = parcels.vertices[0]["CIFTI_STRUCTURE_CORTEX_LEFT"]
    np.testing.assert_array_equal(first, patch(30).vertex.reshape(6, 5)[order[0]])
    np.testing.assert_allclose(load("q.ptseries.nii"), scan.load()[:, order], rtol=1e-6)
    assert api.read("p.tsv")[0].subject == "s1"


def test_a_sidecar_does_not_name_columns_that_have_moved():
    (scan,) = parcellated("s1_rest.npy")
    np.save("s1_rest.npy", scan.load()[:, [1, 0, 2, 3, 4, 5]])
    assert api.read("s1_rest.npy")[0].space.names == ()


@pytest.mark.parametrize("ending", [".npy", ".pconn.nii"])
def test_the_fisher_flag_goes_with_the_values(ending):
    def overwrite(values):
        if ending == ".npy":
            np.save("s7_b.npy", values)
        else:
            under_header("s7_b.pconn.nii", "s7_b.pconn.nii", values)
        return api.read(f"s7_b{ending}")[0]

    series = parcellated()
    api.write(api.connectomes(series), f"s7_b{ending}")
    r = np.array(api.read(f"s7_b{ending}")[0].load())
    assert overwrite(r.round(5)).measure == "correlation"
    # With no measure, the statistics go by the diagonal, and do not take z twice.
    assert overwrite(np.arctanh(0.999999 * r)).measure is None
    api.write(api.connectomes(series, fisher_z=True), f"s7_b{ending}")
    other = overwrite(np.corrcoef(rng.standard_normal((6, 50))))
    assert (other.subject, other.fisher_z, other.kind) == ("s7", False, "connectome")


def test_a_header_of_version_1_gives_way_to_the_file():
    stored = ROOT / "tests/stored/v1"
    image = nib.load(stored / "a.ptseries.nii")
    image.header.matrix.get_index_map(0).series_step = 0.8
    image.to_filename("a.ptseries.nii")
    assert api.read("a.ptseries.nii")[0].step == 0.8
    Path("a.json").write_text((stored / "a.json").read_text().replace(".npy", ".tsv"))
    np.savetxt("a.tsv", np.load(stored / "a.npy")[:, ::-1], header="P4 P3 P2 P1", comments="")
    (scan,) = api.read("a.tsv")
    assert scan.space.names == ("P4", "P3", "P2", "P1") and scan.alignment


@pytest.mark.parametrize("format", ["npy", "tsv", "nifti", "gifti"])
def test_every_sidecar_is_tied_to_its_values(format):
    aligned(block("other") if format == "nifti" else patch(40), format)
    (path,) = (p for p in Path("a").glob("s1_run-1*") if p.suffix != ".json")
    (scan,) = api.read(path)
    values = np.array(scan.load())

    def overwrite(new):
        frames = replace(scan.frames, length=len(new), stop=len(new))
        api.write([replace(scan, frames=frames, load=np.float32(new).view)], path.name)
        shutil.copy(path.name, path)
        return api.read(path, mask="mask.nii" if format == "nifti" else None)[0]

    if format == "nifti":
        image = nib.load(path)
        nib.Nifti1Image(np.uint8(image.get_fdata().any(3)), image.affine).to_filename("mask.nii")
    assert overwrite(gaussian_filter1d(values, 1.5, axis=1)).was_trained_on
    assert overwrite(values[10:]).was_trained_on
    other = overwrite(np.random.default_rng(99).standard_normal(values.shape))
    assert (other.alignment, other.zscored, other.history) == (None, False, ())
    with pytest.raises(HatoolsError, match="delete the sidecar a/s1_run-1"):
        overwrite(np.concatenate([values, values]))


def test_real_runs_are_told_from_their_smoothed_selves(real):
    first, second = sorted(real.glob("sherlock/sub-01*"))
    (scan,) = api.read(first, frames=(0, 900))
    api.write([scan], "out.dtseries.nii")
    values = load("out.dtseries.nii")
    smooth = gaussian_filter1d(gaussian_filter1d(values, 20, axis=1), 2, axis=0)
    for new, length in ((smooth, 946), (load(second)[:900], 900)):
        under_header("out.dtseries.nii", f"b/{first.name}", new)
        assert api.read(f"b/{first.name}")[0].frames.length == length


@needs_workbench
def test_no_folder_comes_in_with_workbenchs_provenance():
    save(
        "my data/s1_a.dtseries.nii",
        rng.standard_normal((20, 9)),
        patch(9),
        cifti2.SeriesAxis(0, 2, 20),
    )
    run('wb_command -cifti-math "x / 2" $PWD/s1_b.dtseries.nii -var x "$PWD/my data/"*')
    api.write(api.read("s1_b.dtseries.nii"), "out.npy")
    (step,) = json.loads(Path("out.json").read_text())["hatools"][".npy"]["header"]["history"]
    assert "x / 2" in step["command"] and step["command"].count("/") == 1
    assert step["command"].startswith("wb_command") and "s1_a.dtseries.nii" in step["command"]
