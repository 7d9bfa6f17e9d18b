"""The check that ends every fit."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import block, fails, patch, run, save_movie, save_task, table

from hatools import Hyperalignment, Scan, api
from hatools.align.check import score
from hatools.errors import HatoolsError

GRID = 3.0 * np.indices((6, 5, 4)).reshape(3, -1).T
WAYS = "unaligned", "smoothed", "aligned"


def cohort(subjects=5, frames=160, swapped=40, rest=False, scrambled=None, seed=0, **how):
    """Each subject swaps some neighbouring columns. At rest they share only how columns covary."""
    rng = np.random.default_rng(seed)
    loadings, sources = rng.standard_normal((12, len(GRID))), rng.standard_normal((2, frames, 12))
    scans = []
    for subject in range(subjects):
        order = np.arange(len(GRID))
        for place in 2 * rng.choice(len(GRID) // 2, swapped, replace=False):
            order[[place, place + 1]] = order[[place + 1, place]]
        order = rng.permutation(order) if subject == scrambled else order
        for number, shared in enumerate(sources, 1):
            own = rng.standard_normal(shared.shape) if rest else shared
            values = own @ loadings[:, order] + 5 * rng.standard_normal((frames, len(GRID)))
            name = f"s{subject}", f"run-{number}"
            scans.append(Scan.from_array(values, *name, **{"coordinates": GRID, **how}))
    return scans


def gain(fitted):
    return fitted.check[-1]["aligned"] - fitted.check[-1]["unaligned"]


def test_the_score_is_the_lead_over_the_closest_rivals_in_sds():
    rng = np.random.default_rng(0)
    others = rng.standard_normal((30, 24))
    own = others + 3 * rng.standard_normal(others.shape)
    unit = (others - others.mean(axis=0)) / others.std(axis=0)
    scores, leads = (own - own.mean(axis=0)).T @ unit, []
    for item in range(24):
        closest = np.argsort(-np.corrcoef(others.T)[item])[1:7]
        leads.append(scores[item, item] - scores[item, closest])
    found = score.scores_of(score.moments([score.segment_leads(own, others, 1)], 8))
    assert found[0] == pytest.approx(np.mean(leads) / np.std(leads))
    assert found[1] == pytest.approx(np.mean(leads[3:]) / np.std(leads[3:]))


@pytest.mark.parametrize("features", ["response", "connectivity"])
@pytest.mark.parametrize("swapped", [0, 40])
def test_the_gain_has_the_sign_of_that_on_another_run(features, swapped):
    scans = cohort(frames=300, swapped=swapped, rest=features == "connectivity")
    fitted = api.fit(scans, train="run-1", features=features, method="procrustes")
    window = {"window": 1} if features == "response" else {}
    # Without their places, or the grid would be too small for targets away from a patch.
    arms = scans[1::2], api.apply(scans[1::2], fitted)
    unplaced = ([Scan.from_array(s.load(), s.subject, rows="frames") for s in arm] for arm in arms)
    before, after = (api.isc(held, features, **window)[0]["matching"] for held in unplaced)
    assert np.sign(gain(fitted)) == np.sign(after - before) == (1 if swapped else -1)
    assert ("Alignment gains" in fitted.verdict) == bool(swapped)
    assert "standing out" not in fitted.verdict


@pytest.mark.parametrize("method", ["auto", "ridge", "srm"])
def test_noise_scores_nothing(method):
    rng = np.random.default_rng(1)
    noise = [Scan.from_array(rng.normal(size=(200, 120)), n, coordinates=GRID) for n in range(5)]
    fitted = api.fit(noise, features="response", method=method, force=True)
    assert "No gain is shown" in fitted.verdict
    assert all(abs(fitted.check[-1][way]) < 0.2 for way in WAYS)


@pytest.mark.parametrize(
    "options",
    [{"features": "connectivity"}, {"features": "response"}, {"method": "srm", "components": 12}],
)
def test_scrambled_columns_are_found_in_a_cohort_and_in_a_newcomer(options):
    rest = options.get("features") == "connectivity"
    scans = cohort(6, 300, 10, rest, scrambled=5)[::2]
    assert "usual score: s5." in api.fit(scans, force=True, **options).verdict
    template = api.fit(scans[:4], **options)
    sound, scrambled = (api.fit([scan], template=template, force=True) for scan in scans[4:])
    assert "standing out" not in sound.verdict and "usual score: s5." in scrambled.verdict
    assert [row["subject"] for row in sound.check] == ["s4", "mean"]
    assert sound.check[0]["aligned"] == pytest.approx(template.check[-1]["aligned"], rel=0.4)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "response", "classic": True, "spacing": 4},
        {"features": "hybrid"},
        {"features": "response", "method": "ridge", "select_features": 80},
        {"features": "connectivity", "refine_targets": True},
        {"features": "connectivity", "method": "regularized"},
        {"features": "response", "method": "procrustes", "scheme": "whole"},
        {"method": "gcca", "components": 12, "select_features": 80},
        {"method": "svd", "components": 119},
    ],
    ids=str,
)
def test_every_engine_is_checked(options):
    scans = cohort(swapped=50)[::2]
    fitted = api.fit(scans[:4], **options)
    joined = [api.fit(scans[4:], template=fitted)] if fitted.template else []
    for each in [fitted, *joined]:
        assert each.check and np.isfinite([row[way] for row in each.check for way in WAYS]).all()
    assert fitted.check[-1]["aligned"] > 0.3


def test_a_large_cohort_is_checked_in_groups():
    fitted = api.fit(cohort(35, scrambled=20)[::2], features="response", method="procrustes")
    assert len(fitted.check) == 36 and "usual score: s20." in fitted.verdict


def test_what_cannot_be_scored_is_missing():
    widths = [30, 34, 38, 42]
    names = save_task(block(), 4, widths=widths)
    arrays = [np.load(f"s{n + 1}_run-1.npy") for n in range(4)]
    model = Hyperalignment("ldha").fit(arrays[:3], names[0]).add(arrays[3:], names[0])
    assert [row["subject"] for row in model.check_] == [*"0123", "mean"]
    assert all(np.isnan(row["unaligned"]) and row["aligned"] > 0.5 for row in model.check_)
    assert "over chance" in model.transforms_.verdict
    plain = Hyperalignment("procrustes").fit([scan.load() for scan in cohort()[::2]])
    mean = pickle.loads(pickle.dumps(plain)).check_[-1]
    assert np.isnan(mean["smoothed"]) and mean["unaligned"] > 0


def test_the_commands_say_store_and_show_the_check():
    save_movie(patch(), noise=3)
    fit = "ha-fit --features response --method procrustes"
    said = run(f"{fit} s[1-4]_run-1*.nii -o xfm.h5").stderr
    rows = table("ha-info --fit xfm.h5")
    assert [list(row) for row in rows] == [["subject", *WAYS]] * 5
    assert [row["subject"] for row in rows] == ["s1", "s2", "s3", "s4", "mean"]
    for way in WAYS:
        assert rows[-1][way] == pytest.approx(np.mean([row[way] for row in rows[:-1]]))
        assert f"{way} {rows[-1][way]:.2f}" in said
    Path("keep.tsv").write_text("keep\n" + "1\n" * 120)
    assert not run(
        f"ha-clean --censor keep.tsv s[1-4]_run-1*.nii | {fit} --quiet -o piped.h5"
    ).stderr
    assert api.info("piped.h5", fit=True)[-1]["aligned"] == pytest.approx(rows[-1]["aligned"])
    assert "95% interval" in run("ha-fit --template xfm.h5 s5_run-1*.nii -o new.h5").stderr
    assert [row["subject"] for row in api.read_transforms("new.h5").check] == ["s5", "mean"]


def test_a_fit_without_a_check_says_why():
    scans = cohort(frames=15)[::2]
    fitted = api.fit(scans, "short.h5", features="response", force=True)
    assert fitted.check == [] and "needs 16" in fitted.verdict
    fails("ha-info --fit short.h5", "short.h5", "no check", "there are 15")
    scans = cohort()[::2]
    fitted = api.fit(scans[:4], features="response", method="procrustes")
    older = replace(fitted, template=replace(fitted.template, check=dict))
    assert "stored without one" in api.fit(scans[4:], template=older).verdict
    with pytest.raises(HatoolsError, match="needs transforms"):
        api.info(scans, fit=True)


def test_info_describes_what_is_in_memory():
    scans = cohort(2)
    assert [(row["subject"], row["rows"]) for row in api.info(scans[::2])] == [
        ("s0", 160),
        ("s1", 160),
    ]
    assert api.info(scans[0])[0]["run"] == "run-1"
    fitted = api.fit(scans[::2])
    assert [row["subject"] for row in api.info(fitted)] == ["s0", "s1"]
    assert list(api.info(fitted, fit=True)) == fitted.check


def smooth_noise(subjects, frames=240):
    """Scans that share nothing but their smoothness."""
    points, rng = 3.0 * np.argwhere(np.ones((8, 6, 5))), np.random.default_rng(0)
    kernel = np.exp(-np.square(points[:, None] - points).sum(axis=2) / 40)
    data = rng.standard_normal((subjects, frames, len(points))) @ kernel
    data += 0.2 * data.std() * rng.standard_normal(data.shape)
    return [api.Scan.from_array(x, f"s{n}", coordinates=points) for n, x in enumerate(data)]


def test_sharpening_smooth_noise_is_no_gain():
    verdict = api.fit(smooth_noise(6), method="regularized", penalty=1, radius=10).verdict
    assert "beyond that of another subject's map" in verdict


def test_those_who_built_a_template_do_not_match_themselves():
    scans = smooth_noise(5)
    fitted = api.fit(scans, features="response", method="procrustes", force=True)
    assert abs(api.fit(scans, template=fitted, force=True).check[-1]["aligned"]) < 0.3
    assert "no check" in api.fit(scans[:1], template=fitted, force=True).verdict


def test_low_passed_runs_have_no_check():
    scans = [replace(scan, step=2.0) for scan in smooth_noise(3)]
    filtered = list(api.clean(scans, band=(0.01, 0.08)))
    for cohort in (filtered, [replace(scan, history=()) for scan in filtered]):
        assert "low-passed" in api.fit(cohort).verdict
