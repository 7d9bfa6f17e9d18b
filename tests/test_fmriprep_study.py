"""The example Makefile on fMRIPrep's folder, with a run missing and runs that cannot be used."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from confound_tables import confounds, save_table
from support import AFFINE, ROOT, patch, run, save, save_atlas

from hatools import api

FRAMES, SUBJECTS, GRID = 160, 9, (5, 4, 3)
MAKE = f"make -f {ROOT}/examples/Makefile DATA='my data' FINE=no ARMS=aligned"


def save_cifti(stem, rng):
    values = 100 + rng.normal(size=(FRAMES, 60))
    save(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii", values, patch(60), step=2)
    save_atlas("atlas.dlabel.nii", np.arange(60) // 10 + 1, patch(60))
    return "atlas.dlabel.nii"


def save_fsaverage5(stem, rng):
    for side in "LR":
        values = np.zeros((FRAMES, 10242), np.float32)
        values[:, :300] = 100 + rng.normal(size=(FRAMES, 300))
        rows = [nib.gifti.GiftiDataArray(row, meta={"TimeStep": "2000"}) for row in values]
        name = f"{stem}_hemi-{side}_space-fsaverage5_bold.func.gii"
        nib.GiftiImage(darrays=rows).to_filename(name)
        keys = np.r_[np.arange(300) // 100 + 1, np.zeros(9942, int)]
        colours = np.c_[np.arange(4)[:, None] * [9, 8, 7] + 1, np.zeros(4, int)]
        names = ["unknown", "a", "b", "c"]
        nib.freesurfer.write_annot(f"{side.lower()}h.atlas.annot", keys, colours, names)
    return "lh.atlas.annot"


def save_mni(stem, rng):
    image = nib.Nifti1Image(100 + rng.normal(size=(*GRID, FRAMES)).astype("f4"), AFFINE)
    image.header["pixdim"][4] = 2
    image.to_filename(f"{stem}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz")
    mask = np.ones(GRID, np.uint8)
    mask[rng.integers(5), 0, 0] = 0
    name = f"{stem}_space-MNI152NLin2009cAsym_desc-brain_mask.nii.gz"
    nib.Nifti1Image(mask, AFFINE).to_filename(name)
    keys = np.indices(GRID, np.int16)[0].repeat(2, axis=0) + np.int16(1)
    finer = AFFINE @ np.diag([0.5, 1, 1, 1])
    nib.Nifti1Image(keys, finer).to_filename("atlas.nii.gz")
    return "atlas.nii.gz"


def save_cohort(save_run):
    """sub-0 lacks run 2, sub-1 moves all through run 1, and sub-2's run 2 has no confounds."""
    rng = np.random.default_rng(0)
    for subject, number in list(np.ndindex(SUBJECTS, 2))[:1] + list(np.ndindex(SUBJECTS, 2))[2:]:
        (folder := Path(f"my data/sub-{subject}/func")).mkdir(parents=True, exist_ok=True)
        stem = f"{folder}/sub-{subject}_task-rest_run-{number + 1}"
        atlas = save_run(stem, rng)
        moved = range(5, FRAMES - 5) if (subject, number) == (1, 0) else [30 + subject]
        if (subject, number) != (2, 1):
            table, _ = confounds(FRAMES, moved, seed=2 * subject + number)
            save_table(f"{stem}_desc-confounds_timeseries.tsv", table)
    rows = "".join(f"sub-{n}\t{20 + n**2 / 3}\n" for n in range(SUBJECTS))
    Path("my data/participants.tsv").write_text(f"participant_id\tage\n{rows}")
    return atlas


@pytest.mark.parametrize("save_run", [save_cifti, save_fsaverage5, save_mni])
def test_a_cohort_is_denoised_and_reaches_the_report(save_run):
    atlas = save_cohort(save_run)
    make = f"{MAKE} ATLASES={atlas} FIT_OPTIONS='--passes 1'"
    if save_run is save_cifti:
        make += " TARGETS=age COVARIATES=subject_mean_fd PREDICT_OPTIONS='--permutations 0'"
    said = run(make).stderr
    assert "left out sub-2 task-rest_run-2" in said and "desc-confounds" in said
    assert "--censor" not in said
    assert "sub-1 task-rest_run-2: the subject has no run that TRAIN=task-rest_run-1" in said
    kept = pd.read_csv("results/cleaning.tsv", sep="\t").set_index(["subject", "run"]).kept
    assert kept[kept == "no"].index.tolist() == [("sub-1", "task-rest_run-1")]
    (page,) = Path("results").glob("*/report.html")
    aligned = api.read(page.parent / "aligned")
    assert len(aligned) == 2 * SUBJECTS - 4 and len(aligned[0].frames) == FRAMES - 1
    assert aligned[0].steps("ha-clean")[0]["strategy"] == "36P"
    if save_run is save_cifti:
        assert "subject_mean_fd" in (page.parent / "aligned.predictions.tsv").read_text()
        assert "ha-" not in run(make).stdout


def test_a_space_without_a_built_in_atlas_is_refused_before_any_work():
    save_cohort(save_mni)
    assert "ATLASES=FILE" in run(MAKE, status=2).stderr
    assert not Path("results/denoised").exists()


def test_other_confounds_than_fmripreps_lose_no_run():
    atlas = save_cohort(save_cifti)
    np.savetxt("own.txt", np.random.default_rng(0).random((FRAMES, 3)))
    run(f"{MAKE} ATLASES={atlas} CLEAN='--confounds own.txt' results/cleaning.tsv")
    assert len(api.read("results/denoised")) == 2 * SUBJECTS - 1
