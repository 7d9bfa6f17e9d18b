"""A run's step and start come from BIDS sidecars and from headers, by one rule in every format."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from support import patch, run, save, save_atlas

from hatools import api
from hatools.errors import HatoolsError

VALUES = np.random.default_rng(0).standard_normal((20, 8)).astype(np.float32)
STEM = "set/sub-01/ses-1/func/sub-01_ses-1_task-x_run-1_space-T1w_bold"
ENDINGS = [".dtseries.nii", ".nii.gz", ".func.gii", ".npy", ".tsv"]


def write_json(path, **contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(contents))


def save_as(path, step=1, unit="sec"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".dtseries.nii"):
        save(path, VALUES, patch(8), step=step)
    elif path.endswith(".nii.gz"):
        image = nib.Nifti1Image(VALUES.T.reshape(2, 2, 2, 20), np.eye(4))
        image.header.set_xyzt_units("mm", unit)
        image.header["pixdim"][4] = step
        image.to_filename(path)
    elif path.endswith(".gii"):
        arrays = [nib.gifti.GiftiDataArray(row, meta={"TimeStep": str(step)}) for row in VALUES]
        nib.GiftiImage(darrays=arrays).to_filename(path)
    else:
        (np.save if path.endswith(".npy") else np.savetxt)(path, VALUES)
    nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)).to_filename("mask.nii")


def read(path):
    return api.read(path, mask="mask.nii")[0]


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_nearest_sidecar_that_applies_gives_each_key(ending):
    save_as(STEM + ending)
    write_json("set/task-x_bold.json", RepetitionTime=2, StartTime=0.95)
    for other in ("task-y_bold", "task-x_sbref", "task-x_run-2_bold", "task-x_acq-a_bold"):
        write_json(f"set/sub-01/sub-01_{other}.json", RepetitionTime=9)
    assert (read(STEM + ending).step, read(STEM + ending).start_time) == (2, 0.95)
    write_json("set/sub-01/ses-1/sub-01_ses-1_task-x_bold.json", RepetitionTime=1.5)
    assert read(STEM + ending).step == 1.5
    write_json(f"{STEM}.json", RepetitionTime=0.8)
    assert (read(STEM + ending).step, read(STEM + ending).onset) == (0.8, 0.95)


def test_nothing_is_inherited_from_outside_the_data_set_or_from_rivals():
    save_as(path := f"{STEM}.npy")
    write_json("task-x_bold.json", RepetitionTime=3)
    assert read(path).step is None
    write_json("set/task-x_bold.json", RepetitionTime=2)
    write_json("set/run-1_bold.json", RepetitionTime=1)
    with pytest.raises(HatoolsError, match="both apply"):
        read(path)
    write_json(f"{STEM}.json", RepetitionTime=2)
    assert read(path).step == 2


def test_a_sidecars_timing_survives_a_pipe_and_a_file():
    save_as("s_1.dtseries.nii")
    write_json("s_1.json", RepetitionTime=2, StartTime=0.95)
    save_atlas("a.dlabel.nii", np.arange(8) // 4 + 1, patch(8))
    run("ha-parcellate --atlas a.dlabel.nii --frames 5: s_1.dtseries.nii | cat > stream")
    api.write(api.read("stream"), "out.ptseries.nii")
    rows = nib.load("out.ptseries.nii").header.get_axis(0)
    assert (rows.start, rows.step, read("out.ptseries.nii").start_time) == (10.95, 2, 0.95)


@pytest.mark.parametrize(
    ("ending", "step", "unit", "seconds"),
    [
        (".nii.gz", 720, "msec", 0.72),
        (".nii.gz", 2.5, None, 2.5),
        (".nii.gz", 1, None, None),
        (".nii.gz", 2, "hz", None),
        (".nii.gz", np.nan, "sec", None),
        (".func.gii", "2000.000000", None, 2),
        (".func.gii", "40 ms", None, 0.04),
        (".func.gii", "unknown", None, None),
    ],
)
def test_units_in_headers(ending, step, unit, seconds):
    save_as(f"s_1{ending}", step, unit)
    assert read(f"s_1{ending}").step == seconds


def test_sidecars_that_cannot_be_right():
    save_as(path := "s_1.dtseries.nii", step=2)
    write_json("s_1.json", RepetitionTime=2000)
    assert read(path).step == 2
    write_json("s_1.json", VolumeTiming=[0, 2, 10, 12] * 5)
    assert read(path).step is None
    write_json("s_1.json", RepetitionTime="two")
    with pytest.raises(HatoolsError, match='RepetitionTime is "two"'):
        read(path)
    Path("s_1.json").write_text("[1, 2]")
    assert read(path).step == 2
