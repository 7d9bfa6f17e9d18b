"""Frames that a transform was fitted on are known under other names, and after Workbench."""

import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from support import ROOT, fails, load, needs_workbench, patch, run, save, save_movie, table

from hatools import api

SUBJECTS = range(1, 5)


@pytest.fixture
def fitted():
    """Aligned files in a/, and the scores of the held-out run."""
    data = save_movie(patch(40), subjects=4, frames=80)
    scans = api.read(Path().glob("s*.nii"))
    transforms = api.fit(scans, "x.h5", api.FitSettings("response", "procrustes"), train=["run-1"])
    api.write(api.apply(scans, transforms), "a/")
    (row,) = api.isc(api.read(Path("a").iterdir()))
    assert row["run"] == "run-2"
    return data, transforms, row


def manifest(folder, names):
    rows = [f"{folder}s{s}_{old}.dtseries.nii,s{s},{new}" for s in SUBJECTS for old, new in names]
    Path("m.csv").write_text("\n".join(["path,subject,run", *rows]))
    return api.read([], manifest="m.csv")


def design(scans):
    return api.i2c2(api.connectomes(scans))[0]["design"]


def workbench(source, target, expression="2*x"):
    Path(target).mkdir(exist_ok=True)
    run(
        f'for f in {source}/*; do wb_command -cifti-math "{expression}" {target}/${{f##*/}} -var x $f; done'
    )
    return api.read(Path(target).iterdir())


@pytest.mark.parametrize("names", [("first", "second"), ("run-2", "run-1")])
def test_aligned_files_that_are_renamed(fitted, names):
    scans = manifest("a/", list(zip(("run-1", "run-2"), names, strict=True)))
    assert api.isc(scans) == [pytest.approx(fitted[2] | {"run": names[1]})]
    assert design(scans) == "training-run"


def test_a_run_named_one_way_for_the_fit_and_another_to_apply(fitted):
    manifest("", [("run-1", "first"), ("run-2", "second")])
    (row,) = table("ha-apply x.h5 --manifest m.csv | ha-isc")
    assert row == pytest.approx(fitted[2] | {"run": "second"})


def test_training_frames_inside_a_joined_run(fitted):
    data, transforms, expected = fitted
    for s in SUBJECTS:
        joined = np.concatenate([data[f"s{s}", "run-2"], data[f"s{s}", "run-1"]])
        save(f"joined/s{s}_all.dtseries.nii", joined, patch(40))
    (row,) = api.isc(api.apply(api.read(Path("joined").iterdir()), transforms))
    assert row["isc"] == pytest.approx(expected["isc"], abs=2e-3)
    assert row["chance"] == expected["chance"]


def test_a_renamed_file_of_the_first_release_keeps_its_training_run():
    (scan,) = api.read(ROOT / "tests/stored/v1/a.npy")
    assert scan.steps("ha-parcellate") == [{"atlas": "atlas.nii"}]
    assert not scan.renamed("s1", "run-1").was_trained_on


@needs_workbench
def test_workbench_once_and_three_times(fitted):
    expected = [pytest.approx(fitted[2], abs=1e-5)]
    workbench("a", "b")
    workbench("b", "c")
    thrice = workbench("c", "d")
    assert api.isc(thrice) == expected and design(thrice) == "training-run"
    shutil.rmtree("b")
    assert api.isc(api.read(Path("c").iterdir())) == expected
    once = workbench("a", "b")
    shutil.rmtree("a")
    assert api.isc(api.read(Path("b").iterdir())) == expected and design(once) == "training-run"


@needs_workbench
def test_frames_that_workbench_cut_or_merged(fitted):
    for s in SUBJECTS:
        first, second = (f"-cifti a/s{s}_run-{n}.dtseries.nii" for n in (1, 2))
        run(
            f"wb_command -cifti-merge s{s}_trained.dtseries.nii {first} -column 41 -up-to 80; "
            f"wb_command -cifti-merge s{s}_held.dtseries.nii {second} -column 41 -up-to 80; "
            f"wb_command -cifti-merge s{s}_both.dtseries.nii {second} {first}"
        )
    (expected,) = api.isc(api.read(Path("a").iterdir(), frames=(40, 80)))
    (row,) = api.isc(api.read([*Path().glob("*trained*"), *Path().glob("*held*")]))
    assert row == pytest.approx(expected | {"run": "held"})
    fails("ha-isc *both*", "s1_both", "lost the record", "ha-apply")


@needs_workbench
def test_a_temporary_file_that_was_used_again_is_not_believed(fitted):
    run(
        "mkdir c; for f in a/*; do wb_command -cifti-math x t.dtseries.nii -var x $f; "
        "wb_command -cifti-math x u.dtseries.nii -var x t.dtseries.nii; "
        "wb_command -cifti-math x c/${f##*/} -var x u.dtseries.nii; done"
    )
    fails("ha-isc c/*", "lost the record")


@needs_workbench
def test_aligned_data_with_no_record_are_refused_and_raw_data_are_not():
    shutil.copy(ROOT / "tests/stored/v1/a.ptseries.nii", ".")
    run("wb_command -cifti-math x s1_b.ptseries.nii -var x a.ptseries.nii")
    assert api.read("s1_b.ptseries.nii")[0].alignment.training[0].run == "run-1"
    os.remove("a.ptseries.nii")
    fails("ha-isc s1_b.ptseries.nii", "lost the record")
    save("raw/s1_a.dtseries.nii", np.eye(20, 9), patch(9))
    workbench("raw", "b")
    assert workbench("b", "c")[0].alignment is None


def test_no_folder_is_stored(fitted):
    run(f"ha-apply {Path.cwd()}/x.h5 {Path.cwd()}/s1_run-2.dtseries.nii -o z.dtseries.nii")
    (scan,) = api.read("z.dtseries.nii")
    assert scan.steps("ha-apply")[0]["transforms"] == ["x.h5"]
    text = nib.load("a/s1_run-2.dtseries.nii").header.matrix.metadata["Provenance"]
    assert "/" not in text and load("z.dtseries.nii").shape == (80, 40)
