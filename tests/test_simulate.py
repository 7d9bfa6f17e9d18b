"""`ha-simulate`: each planted effect is there, and is gone at zero."""

import nibabel as nib
import numpy as np
import pytest
from support import patch, run, save_atlas, scans, table

SIMULATE = "ha-simulate --like atlas.nii"
CONNECTOMES = "ha-parcellate --atlas atlas.nii | ha-connectome"


@pytest.fixture(autouse=True)
def atlas():
    save_atlas("atlas.nii", np.arange(1500) // 60 + 1, patch(1500))


def test_the_default_space_has_the_shape_of_hcp(whole_brain):
    image = nib.load(whole_brain / "100001_Rest1_LR.dtseries.nii")
    brain = image.header.get_axis(1)
    assert image.shape == (40, 91282) and len(list(brain.iter_structures())) == 21
    assert len(np.unique(brain.voxel[brain.volume_mask], axis=0)) == 31870


def test_only_a_film_is_time_locked_and_misalignment_lowers_its_isc():
    def isc(options):
        return table(f"{SIMULATE} --runs 1 --frames 400 --subjects 5 {options} | ha-isc")[0]["isc"]

    assert abs(isc("")) < 0.03
    assert isc("--time-locked --misalignment 0") > isc("--time-locked") + 0.03 > 0.1


def test_individuality_can_be_turned_off():
    line = f"{SIMULATE} --runs 2 --frames 600 --subjects 20 --misalignment 0 %s | {CONNECTOMES} | ha-i2c2"
    assert table(line % "")[0]["p"] < 0.01 < table(line % "--individuality 0")[0]["p"]


@pytest.mark.parametrize(("effect", "low", "high"), [(1, 0.3, 1), (0, -0.3, 0.2)])
def test_behaviour_follows_connectivity(effect, low, high):
    options = (
        f"--runs 1 --frames 600 --subjects 150 --misalignment 0 --individuality 1 --effect {effect}"
    )
    run(f"{SIMULATE} {options} --behavior b.csv | {CONNECTOMES} -o c.h5")
    rows = table("ha-predict c.h5 --behavior b.csv --target BMI")
    assert low < rows[3]["unbiased"] < high


def test_a_cohort_can_be_made_in_parts_and_follows_its_seed():
    line = f"{SIMULATE} --frames 10"
    run(
        f"{line} --subjects 3 -o all.h5; {line} --first 3 --subjects 1 --runs Rest2_LR --threads 1 -o part.h5"
    )
    run(f"{line} --subjects 3 --seed 1 -o other.h5")
    key = "100003", "Rest2_LR"
    np.testing.assert_array_equal(scans("all.h5")[key], scans("part.h5")[key])
    assert not np.allclose(scans("all.h5")[key], scans("other.h5")[key])
