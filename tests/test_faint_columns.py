"""A column is dead relative to its own scan, whatever the scan's unit."""

import numpy as np
import pytest
from support import (
    block,
    contents,
    load,
    run,
    save,
    save_atlas,
    save_movie,
    save_task,
    scans,
    table,
)

BRAIN = block()
STEPS = (
    "ha-fit {options} --train run-1 s*.nii -o x.h5; ha-apply x.h5 s*run-2* -o aligned.h5; "
    "ha-connectome s*run-2* -o edges.h5; ha-parcellate --zscore --atlas atlas.nii s*run-2* -o p.h5"
)


def results(data, options):
    save_atlas("atlas.nii", np.arange(48) // 8 + 1, BRAIN)
    for (subject, name), values in data.items():
        save(f"{subject}_{name}.dtseries.nii", values, BRAIN)
    run("set -e; " + STEPS.format(options=options))
    assert all(np.isfinite(x).all() for name, x in contents("x.h5").items() if "maps" in name)
    found = [np.array(list(scans(f"{name}.h5").values())) for name in ("aligned", "edges", "p")]
    return [*found, table("ha-isc s*run-2*")[0]["isc"]]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.02)


@pytest.mark.parametrize(
    ("spread", "options"), [(1e-21, "--features response"), (1e-7, "--method regularized")]
)
def test_a_faint_column_counts_as_a_constant_one(spread, options):
    data = save_movie(BRAIN)
    for name in ("run-1", "run-2"):
        data["s2", name][:, 7] = 0
    constant = results(data, options)
    for name in ("run-1", "run-2"):
        data["s2", name][:, 7] = spread * np.random.default_rng(0).standard_normal(120)
    assert_same(results(data, options), constant)
    run("ha-parcellate --atlas atlas.nii s2_run-1* -o means.npy")
    expected = load("s2_run-1.dtseries.nii")[:, :7].mean(axis=1)
    np.testing.assert_allclose(np.load("means.npy")[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(("unit", "options"), [(1e-25, ""), (1e25, "--features response")])
def test_the_unit_of_a_run_changes_nothing(unit, options):
    data = save_movie(BRAIN)
    usual = results(data, options)
    scaled = {key: values * (unit if key[0] < "s3" else 1) for key, values in data.items()}
    assert_same(results(scaled, options), usual)


def test_the_unit_of_maps_does_not_change_their_decoding():
    from nibabel.cifti2 import ScalarAxis

    save_task(BRAIN)
    found = []
    for unit in (1, 1e-25):
        for subject, name in np.ndindex(5, 2):
            values = load(f"s{subject + 1}_run-{name + 1}.dtseries.nii") - 100
            rows = ScalarAxis(list(map(str, range(96))))
            save(f"maps/s{subject + 1}_run-{name + 1}.dscalar.nii", unit * values, BRAIN, rows)
        found.append(table("ha-decode --labels labels.tsv --classifier ridge maps/*")[-1]["auc"])
    assert found[1] == pytest.approx(found[0], abs=1e-3)
