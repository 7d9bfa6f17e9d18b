"""Maps fitted on connectivity profiles must not harm the series that they are applied to."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import block, fails, patch, run, save, save_atlas, save_movie, zscore

from hatools import Scan, api
from hatools.align.methods import METHODS, method_class
from hatools.align.methods.base import Blended
from hatools.io.store import transform_file

HELPFUL = [
    name
    for name in METHODS
    if issubclass(method_class(name), Blended) and name not in ("auto", "identity")
]


def matching(scans, method, train, **options):
    held = [scan for scan in scans if train not in scan.run]
    if method:
        held = api.apply(held, api.fit(scans, "x.h5", api.FitSettings(method=method), train))
    return api.isc(held, **options)[0]["matching"]


def test_simulated_subjects_match_better_with_every_method():
    # Unsmoothed, so that neighbours differ enough for every method to tell them apart.
    save("like.nii", np.zeros((1, 1200)), patch(1200))
    run(
        "ha-simulate --like like.nii --subjects 8 --frames 300 --time-locked --smoothing 0 --noise 1 -o ./"
    )
    scans = api.read(Path().glob("1*.nii"))
    unaligned = matching(scans, None, "run-1", window=2)
    for method in HELPFUL:
        assert matching(scans, method, "run-1", window=2) > unaligned, method


@pytest.mark.parametrize("method", HELPFUL)
def test_real_subjects_match_no_worse(real, method):
    film = api.read(real.glob("sherlock/*.nii"))
    assert matching(film, method, "run-1") > 0.9 * 0.0221
    actions = [
        replace(s, kind="series", map_names=()) for s in api.read(real.glob("actions/*.nii"))
    ]
    assert matching(actions, method, "run-1", window=1) > 0.375  # 0.369 unaligned


def test_regularized_whitens_by_the_series_and_rotates_whitened_profiles():
    def root(matrix):
        values, vectors = np.linalg.eigh(np.eye(len(matrix)) + matrix)
        return vectors / np.sqrt(values) @ vectors.T

    brain, keys = block(shape=(4, 3, 2)), np.arange(24) // 2
    rng = np.random.default_rng(0)
    for subject in (1, 2, 3):
        values = rng.standard_normal((200, 24)) @ (np.eye(24) + 0.2 * rng.standard_normal((24, 24)))
        save(f"s{subject}_a.dtseries.nii", values, brain)
    save_atlas("t.nii", keys + 1, brain)
    run(
        "ha-fit --method regularized --penalty 2 --scheme whole --target-atlas t.nii s[12]* -o x.h5"
    )
    run("ha-fit --template x.h5 s3* -o y.h5")
    series = zscore(values)
    targets = zscore(series @ (keys[:, None] == np.arange(12)))
    profiles = zscore(root(np.corrcoef(targets.T)) @ targets.T @ series)
    # Over the mean eigenvalue, which is 1, and the penalty.
    whitening = root(np.corrcoef(series.T) / 2)
    cross = api.template_of(api.read_transforms("x.h5")).T @ profiles @ whitening
    left, _, right = np.linalg.svd(cross + 1e-4 * np.linalg.norm(cross) * np.eye(24))
    found = api.as_matrix(api.read_transforms("y.h5"), "s3").toarray()
    np.testing.assert_allclose(found, left @ right @ whitening, atol=0.01)


@pytest.mark.parametrize(
    "method", ["srm", "detsrm", "gcca", "svd", "kernel --kernel linear", "sync"]
)
def test_methods_that_profiles_do_not_suit_take_responses_or_refuse(method):
    save_movie(block())
    line = f"ha-fit --method {method} s*1.dtseries.nii -o x.h5"
    fails(f"{line} --features connectivity", "worse than no alignment", "--force", status=2)
    run(line)
    assert api.read_transforms("x.h5").settings.features == "response"


def test_a_template_that_whitened_profiles_takes_no_new_subjects():
    save_movie(block())
    run("ha-fit --method regularized --penalty 1 s[1-4]*1.dtseries.nii -o x.h5")
    run("ha-fit --template x.h5 s5*1.dtseries.nii -o y.h5")
    fitted = transform_file.read(Path("x.h5"))
    older = replace(fitted, settings=replace(fitted.settings, whitened_targets=False))
    transform_file.write(older, Path("older.h5"))
    Path("older.h5").replace("x.h5")
    fails("ha-fit --template x.h5 s5*1.dtseries.nii -o z.h5", "x.h5", "Fit the template again")


def noise_on_a_grid(side, width, placed=True):
    """Twelve subjects' noise on a square of 2 mm steps, smoothed by a kernel `width` mm wide."""
    points = 2.0 * np.argwhere(np.ones((side, side, 1)))
    squares = np.square(points[:, None] - points).sum(axis=2)
    kernel = 0.5 ** (4 * squares / width**2) if width else np.eye(len(points))
    noise = np.random.default_rng(0).standard_normal((12, 200, len(points))) @ kernel
    places = {"coordinates": points} if placed else {}
    return [Scan.from_array(own, n, "rest", rows="frames", **places) for n, own in enumerate(noise)]


@pytest.mark.parametrize(("side", "width", "placed"), [(8, 0, False), (30, 0, True), (30, 6, True)])
def test_the_profiles_of_noise_match_at_chance(side, width, placed):
    (row,) = api.isc(noise_on_a_grid(side, width, placed), "connectivity")
    assert abs(row["isc"]) < 0.03 and row["matching"] == pytest.approx(row["chance"], rel=0.5)


def test_a_region_within_the_reach_of_smoothing_has_no_profiles():
    with pytest.raises(api.HatoolsError, match="too small a region"):
        api.isc(noise_on_a_grid(8, 6), "connectivity")
