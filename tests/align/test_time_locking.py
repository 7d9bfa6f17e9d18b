"""Response fits refuse rest, and name the subject whose frames do not match the others'."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import fails, load, run

from hatools import api
from hatools.errors import HatoolsError

FIT = "ha-fit --features response --method procrustes --scheme whole --passes 1"
WHOLE = api.FitSettings("response", "procrustes", scheme="whole", passes=1)
STORED = Path(__file__).parent.parent / "stored/v1"
FRAMES, COLUMNS = 200, 60


def smooth(rng, columns=COLUMNS):
    white = rng.standard_normal((FRAMES + 3, columns))
    return (white[3:] + white[2:-1] + white[1:-2] + white[:-3]) / 2


def viewers(count, seed=0, name="a", first=1, unmatched=False):
    """Those with one seed saw one film."""
    film, data = smooth(np.random.default_rng(seed), 8), {}
    for subject in range(first, first + count):
        rng = np.random.default_rng([seed, subject])
        mixing = np.random.default_rng(subject * unmatched).standard_normal((8, COLUMNS)) / 3
        data[f"s{subject:02}_{name}"] = film @ mixing + smooth(rng)
    return data


def write(data):
    for name, values in data.items():
        np.save(f"{name}.npy", values)
    return api.read([f"{name}.npy" for name in data])


def refusal(data, settings=WHOLE, template=None):
    try:
        api.fit(write(data), "x.h5", None if template else settings, template=template)
    except HatoolsError as error:
        return str(error)
    return ""


TIME = np.linspace(0, 1, FRAMES)[:, None]
COURSES = {"slope": TIME, "curve": 8 * (TIME - 0.4) ** 2, "start-up": 6 * np.exp(-40 * TIME)}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("course", COURSES)
def test_rest_with_drift_or_a_transient_in_each_run_is_refused(course, shared):
    rng = np.random.default_rng(0)
    weights = 2 * rng.standard_normal((1 if shared else 6, COLUMNS)) * np.ones((6, 1))
    data = {
        f"s{n}_{name}": smooth(rng) + COURSES[course] * weights[n]
        for n in range(6)
        for name in "ab"
    }
    assert "no time-locking with each other" in refusal(data)


def test_rest_with_the_same_frames_set_to_zero_is_refused():
    rng = np.random.default_rng(0)
    kept = rng.random((FRAMES, 1)) > 0.1
    assert "each other" in refusal({f"s{n}_a": (2 + smooth(rng)) * kept for n in range(6)})


@pytest.mark.parametrize("unmatched", [False, True])
@pytest.mark.parametrize("place", ["s02", "s15"])
def test_each_subject_is_tested_and_named(place, unmatched):
    data, name = viewers(16, unmatched=unmatched), f"{place}_a"
    settings = api.FitSettings("response", "procrustes", method="svd", scheme="whole", components=4)
    assert not refusal(data, settings)
    for values, words in [
        (smooth(np.random.default_rng(5)), "shows no time-locking with the others"),
        (viewers(16, seed=1)[name], "shows no time-locking with the others"),
        (np.roll(data[name], 40, axis=0), "is 40 frames late"),
        (np.roll(data[name], -2, axis=0), "is 2 frames early"),
    ]:
        message = refusal(data | {name: values}, settings)
        assert message.startswith(f"{place} {words}") and "s01" not in message


def test_those_who_saw_another_film_do_not_vouch_for_each_other():
    message = refusal(viewers(3, seed=1) | viewers(5, first=4))
    assert [f"s0{n}" in message for n in range(1, 9)] == 3 * [True] + 5 * [False]


def test_one_of_two_or_three_who_is_late_is_given_the_lag():
    data = viewers(3)
    data["s01_a"] = np.roll(data["s01_a"], 3, axis=0)
    message = refusal(data)
    assert message.startswith("s01 is 3 frames late") and "s02" not in message
    del data["s03_a"]
    assert "s01 is 3 frames late" in refusal(data)


def test_one_bad_run_among_several_is_named():
    data, rng = viewers(5) | viewers(5, 1, "b") | viewers(5, 2, "c"), np.random.default_rng(0)
    assert not refusal(data)
    assert "s03 shows no time-locking with the others in b " in refusal(
        data | {"s03_b": smooth(rng)}
    )
    rest = {f"s0{n}_c": smooth(rng) for n in range(1, 6)}
    assert "with each other in c " in refusal(data | rest)


def test_a_block_design_is_time_locked():
    rng = np.random.default_rng(0)
    response = np.sin(np.arange(FRAMES) * np.pi / 10)[:, None] * rng.standard_normal(COLUMNS)
    assert not refusal({f"s{n}_a": response + smooth(rng) for n in range(4)})


@pytest.mark.parametrize("method, unmatched", [("procrustes", 0), ("srm", 0), ("srm", 1)])
def test_each_newcomer_answers_to_the_template(method, unmatched):
    components = 8 if method == "srm" else None
    settings = api.FitSettings(
        features="response", method=method, scheme="whole", components=components
    )
    template = api.fit(write(viewers(4, unmatched=unmatched)), "template.h5", settings)
    sound = viewers(3, first=5, unmatched=unmatched)
    assert not refusal(sound, template=template)
    message = refusal(sound | viewers(2, seed=1, first=8, unmatched=unmatched), template=template)
    assert message.startswith("s08 shows no time-locking with the template") and "s09" in message
    assert "s06 is 5 frames late" in refusal(
        {"s06_a": np.roll(sound["s06_a"], 5, 0)}, template=template
    )


@pytest.mark.parametrize("name", ["hybrid", "srm"])
def test_stored_templates_still_tell_a_newcomer_from_noise(name):
    template = api.read_transforms(STORED / f"transforms/{name}.h5")
    (scan,) = api.read(shutil.copy(STORED / "s3_run-1.dtseries.nii", "."))
    api.fit([scan], "x.h5", template=template)
    noise = np.random.default_rng(0).standard_normal(scan.shape, np.float32)
    with pytest.raises(HatoolsError, match="s3 shows no time-locking with the template"):
        api.fit([replace(scan, load=noise.view)], "x.h5", template=template)


def test_files_and_pipes_are_refused_alike_and_force_overrides():
    data = viewers(14)
    write(data | {"s14_a": np.roll(data["s14_a"], 7, axis=0)})
    fails(f"{FIT} *.npy -o x.h5", "s14 is 7 frames late", "--force")
    np.savetxt("confound.txt", np.cos(np.arange(FRAMES)))
    fails(f"ha-clean --confounds confound.txt *.npy | {FIT} -o x.h5", "s14 is 7 frames late")
    run(f"{FIT} --force *.npy -o x.h5")


def test_real_rest_with_slopes_is_refused(real):
    rng, paths = np.random.default_rng(0), sorted((real / "abide_nyu").glob("*.gz"))
    refused = 0
    for draw in range(8):
        cohort = [np.loadtxt(path) for path in paths[8 * draw :][:8]]
        slope = np.linspace(-0.35, 0.35, len(cohort[0]))[:, None]
        drifting = [x + slope * x.std(axis=0) * rng.standard_normal(x.shape[1]) for x in cohort]
        refused += "each other" in refusal({f"s{n}_a": x for n, x in enumerate(drifting)})
    assert refused >= 7


def test_short_stretches_of_a_real_film_pass_and_a_late_viewer_does_not(real):
    cohort = [load(path)[:, ::4] for path in sorted((real / "sherlock").glob("*run-1*"))]
    refused = [
        bool(refusal({f"s{n}_a": x[start : start + 100] for n, x in enumerate(cohort)}))
        for start in range(0, 840, 70)
    ]
    assert sum(refused) <= 3
    data = {f"s{n}_a": x[40:] for n, x in enumerate(cohort)}
    assert refusal(data | {"s3_a": cohort[3][:-40]}).startswith("s3 is 40 frames late")
