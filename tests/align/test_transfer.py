"""`ha-transfer`: each subject's maps, predicted from the others'."""

import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from support import fails, load, needs_workbench, patch, run, save, scans, table

from hatools import Hyperalignment, Scan, api
from hatools.errors import HatoolsError

BRAIN, NAMES = patch(60), ["faces", "places", "tools", "bodies"]
FIT = {"features": "response", "method": "procrustes", "scheme": "whole", "force": True}


def orders(count=5):
    rng = np.random.default_rng(0)
    return {f"s{n}": rng.permutation(len(BRAIN)) for n in range(1, count + 1)}


def responses(rows, noise, seed):
    """One response for all, in columns that each subject has in their own order."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((rows, len(BRAIN)))
    return {
        s: shared[:, o] + noise * rng.standard_normal(shared.shape) for s, o in orders().items()
    }


def as_scans(data, name="task", kind="maps"):
    return [Scan.from_array(values, s, name, kind=kind) for s, values in data.items()]


def predictions(data, fit):
    return {scan.subject: scan.load() for scan in api.transfer(as_scans(data), fit).predicted}


def mean_r(real, predicted):
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(real, predicted, strict=True)])


@pytest.fixture(scope="module")
def fit():
    return api.fit(as_scans(responses(200, 0.3, 1), "film", "series"), **FIT)


@pytest.fixture
def maps():
    """x.h5 from a film, and maps of all but s5."""
    for subject, values in responses(200, 0.3, 1).items():
        save(f"film/{subject}_film.dtseries.nii", values, BRAIN)
    api.fit("film/", "x.h5", **FIT)
    data = responses(4, 0.5, 2)
    for subject in list(data)[:4]:
        save(f"{subject}_task.dscalar.nii", data[subject], BRAIN, cifti2.ScalarAxis(NAMES))
    return data


def test_table_and_maps_equal_the_definition(maps):
    rows = table("ha-transfer x.h5 s*.nii -o out/")
    fit = api.read_transforms("x.h5")
    matrices = {subject: api.as_matrix(fit, subject).toarray() for subject in maps}
    for row, subject in zip(rows, maps, strict=False):
        others = [other for other in list(maps)[:4] if other != subject]
        expected = np.mean([maps[o] @ matrices[o].T for o in others], 0) @ matrices[subject]
        assert np.allclose(load(f"out/{subject}_task.dscalar.nii"), expected, atol=1e-5)
        assert mean_r(maps[subject], expected) > 0.7
        anatomical = mean_r(maps[subject], np.mean([maps[o] for o in others], 0))
        scores = [mean_r(maps[subject], expected), anatomical] if subject != "s5" else [np.nan] * 2
        assert list(row.values()) == pytest.approx([subject, *scores], abs=1e-6, nan_ok=True)
    assert list(rows[-1]) == ["subject", "r", "anatomical"] and rows[-1]["subject"] == "mean"
    assert rows[-1]["r"] == pytest.approx(np.mean([row["r"] for row in rows[:4]]))
    with pytest.raises(HatoolsError, match="would read: out/s5_task"):
        api.transfer(list(Path().glob("s*.nii")), fit, exclude="s5", output="out/")
    assert list(nib.load("out/s5_task.dscalar.nii").header.get_axis(0).name) == NAMES

    each = json.loads(run("ls s*.nii | ha-transfer x.h5 --by-map --json -o all.h5").stdout)
    assert [row["map"] for row in each] == [*NAMES * 4, None]
    assert np.mean([row["r"] for row in each[:4]]) == pytest.approx(rows[0]["r"])
    assert np.array_equal(scans("all.h5")["s5", "task"], load("out/s5_task.dscalar.nii"))
    api.transfer(Path().glob("s*.nii"), "x.h5", output="rows.tsv")
    assert table("cat rows.tsv")[-1] == rows[-1]


@needs_workbench
def test_workbench_opens_the_prediction_from_one_person(maps):
    run("ha-transfer x.h5 s1_task.dscalar.nii --subject s1,s5 -o new.dscalar.nii")
    assert "bodies" in run("wb_command -file-information new.dscalar.nii").stdout


@pytest.mark.parametrize("value", [0, 1e3, 1e30, 3e38, np.nan, np.inf])
def test_a_subjects_own_map_never_reaches_their_prediction(fit, value):
    data = responses(3, 0.5, 2)
    before = predictions(data, fit)
    data["s2"][:2, ::2] = value
    after = predictions(data, fit)
    assert np.allclose(after["s2"], before["s2"], atol=1e-6)
    assert not np.allclose(after["s1"], before["s1"], atol=1e-3)


def test_noise_gives_chance_and_units_do_not_matter(fit):
    rng = np.random.default_rng(3)
    noise = {subject: rng.standard_normal((100, len(BRAIN))) for subject in orders()}
    assert abs(api.transfer(as_scans(noise), fit)[-1]["r"]) < 0.03
    data = responses(3, 0.5, 2)
    usual = api.transfer(as_scans(data), fit)[-1]
    for factor in (1e-12, 1e12):
        scaled = {subject: values * factor for subject, values in data.items()}
        assert api.transfer(as_scans(scaled), fit)[-1] == pytest.approx(usual, abs=1e-5)


def test_training_maps_are_neither_scored_nor_predicted():
    rng = np.random.default_rng(4)
    first, second = (
        as_scans({s: rng.standard_normal((40, len(BRAIN))) for s in orders()}, name)
        for name in ("run-1", "run-2")
    )
    fit = api.fit(first, **FIT)
    rows = api.transfer(first + second, fit)
    assert abs(rows[-1]["r"]) < 0.04 and {scan.run for scan in rows.predicted} == {"run-2"}
    renamed = [Scan.from_array(s.load()[::-1], s.subject, "other", kind="maps") for s in first]
    for given in (first, renamed):
        with pytest.raises(api.HatoolsError, match="was fitted on these maps"):
            api.transfer(given, fit)


def test_maps_of_a_training_run_are_refused():
    film = as_scans(responses(200, 0.3, 1), "film", "series")
    with pytest.raises(api.HatoolsError, match="or on their run"):
        api.transfer(as_scans(responses(3, 0.5, 2), "film"), api.fit(film, frames="50:", **FIT))


def test_maps_pair_by_name_and_may_be_missing(maps):
    whole = api.transfer(Path().glob("s*.nii"), "x.h5", by_map=True)
    save("s1_task.dscalar.nii", maps["s1"][::-1], BRAIN, cifti2.ScalarAxis(NAMES[::-1]))
    save("s2_task.dscalar.nii", maps["s2"][1:], BRAIN, cifti2.ScalarAxis(NAMES[1:]))
    rows = api.transfer(Path().glob("s*.nii"), "x.h5", by_map=True)
    before, after = ({(r["subject"], r["map"]): r["r"] for r in each} for each in (whole, rows))
    assert np.isnan(after["s2", "faces"]) and after["s1", "faces"] > 0.7
    assert all(after[s, "tools"] == pytest.approx(before[s, "tools"]) for s in ("s1", "s2", "s3"))

    # Nobody has every map or every column, and only two have a second run.
    for subject, kept in {
        "s1": [0, 1, 2],
        "s2": [0, 1, 2],
        "s3": [1, 2, 3],
        "s4": [3, 2, 1],
    }.items():
        columns = np.arange(len(BRAIN)) != int(subject[1])
        names = cifti2.ScalarAxis([NAMES[n] for n in kept])
        save(f"{subject}_task.dscalar.nii", maps[subject][kept][:, columns], BRAIN[columns], names)
    for subject in ("s1", "s2"):
        save(f"{subject}_more.dscalar.nii", -maps[subject], BRAIN, cifti2.ScalarAxis(NAMES))
    rows = api.transfer(Path().glob("s*.nii"), "x.h5")
    assert min(row["r"] for row in rows[:4]) > 0.7 and len(rows.predicted) == 10
    assert rows.predicted[-1].map_names == tuple(NAMES)
    assert mean_r(maps["s5"], rows.predicted[-1].load()) > 0.7


@pytest.mark.parametrize("method", ["ridge", "detsrm", "gcca", "kernel"])
def test_other_methods_fitted_on_maps(method):
    rng = np.random.default_rng(5)
    sources, data = rng.standard_normal((2, 60, 5)), {}
    for number, subject in enumerate(orders()):
        width = 30 + number * (method == "detsrm")
        data[subject] = sources @ rng.standard_normal((5, width)) + rng.normal(
            0, 0.5, (2, 60, width)
        )
    first, second = ({s: values[n] for s, values in data.items()} for n in range(2))
    tuning = {"penalty": 1} if method == "ridge" else {"components": 5}
    fit = api.fit(as_scans(first, "run-1"), **FIT | tuning | {"method": method})
    mean = api.transfer(as_scans(second, "run-2"), fit)[-1]
    assert mean["r"] > 0.7
    assert np.isnan(mean["anatomical"]) if method == "detsrm" else abs(mean["anatomical"]) < 0.2


def test_refusals(maps, fit):
    fails("ha-apply x.h5 s*.nii | ha-transfer x.h5 -o out/", "through a transform already")
    fails("ha-transfer x.h5 s1_task.dscalar.nii", "no run has two or more subjects")
    with pytest.raises(api.HatoolsError, match="is also an input"):
        api.transfer(Path().glob("s*.nii"), "x.h5", output="./")
    with pytest.raises(api.HatoolsError, match="holds a time series"):
        api.transfer("film/", "x.h5")
    given = as_scans(maps)
    with pytest.raises(api.HatoolsError, match="no transform for s9"):
        api.transfer([*given[1:], replace(given[0], subject="s9")], fit)
    with pytest.raises(api.HatoolsError, match="nothing is left to score"):
        api.isc(api.transfer(given, fit).predicted)
    film = as_scans(responses(60, 0.3, 1), "film", "series")
    nonlinear = api.fit(film, **FIT | {"method": "kernel", "components": 5})
    with pytest.raises(api.HatoolsError, match="nonlinear"):
        api.transfer(given, nonlinear)


def test_mistakes_name_their_cause(maps, fit, caplog):
    fails("ha-transfer s1_task.dscalar.nii x.h5", "s1_task", "from ha-fit first")
    with pytest.raises(api.HatoolsError, match="predicted from the others"):
        api.transfer(as_scans(maps), fit, subject="s1")
    with pytest.raises(api.HatoolsError, match=r"^[^:]*s9[^:]*: .*no transform for s9"):
        api.transfer(as_scans(maps | {"s9": maps["s1"] + 1}), fit)
    group = api.group(api.apply(as_scans(maps), fit), permutations=0).maps
    with pytest.raises(api.HatoolsError, match="`reverse=True`"):
        api.transfer([group], fit)
    assert "lack" not in caplog.text
    for subject, values in maps.items():
        save(
            f"roi/{subject}_task.dscalar.nii", values[:, :20], BRAIN[:20], cifti2.ScalarAxis(NAMES)
        )
    api.transfer("roi/", "x.h5")
    assert "lack 40 of the 60 columns" in caplog.text


@pytest.mark.parametrize("rows", [None, "maps"])
def test_the_estimator_predicts_arrays(rows):
    training, data = responses(100, 0.3, 1), responses(4, 0.5, 2)
    model = Hyperalignment(rows=rows, **FIT).fit(training)
    predicted = model.transfer({s: data[s] for s in list(data)[:4]})
    aligned = model.transform(data, zscore=False)
    for subject, others in (("s1", ["s2", "s3", "s4"]), ("s5", ["s1", "s2", "s3", "s4"])):
        mean = np.mean([aligned[other] for other in others], axis=0)
        expected = model.inverse_transform({subject: mean}, zscore=False)[subject]
        np.testing.assert_allclose(predicted[subject], expected, atol=1e-4)
        assert mean_r(data[subject], predicted[subject]) > 0.5
    noise = list(np.random.default_rng(3).standard_normal((5, 30, len(BRAIN))))
    assert abs(np.mean(list(map(mean_r, noise, model.transfer(noise), strict=True)))) < 0.05
    with pytest.raises(api.HatoolsError, match=r"fitted on|trained on"):
        model.transfer(training)
    if rows:
        with pytest.raises(api.HatoolsError, match="trained on"):
            model.transfer({s: np.vstack([data[s], training[s][7]]) for s in data})


def test_the_estimator_does_not_z_score_maps_away():
    training, data = responses(100, 0.3, 1), responses(2, 0.5, 2)
    with pytest.raises(api.HatoolsError, match=r"only 2 rows.*zscore=False"):
        Hyperalignment(**FIT).fit(training).transform(data)
    model = Hyperalignment(rows="maps", **FIT).fit({s: training[s] for s in list(data)[:4]})
    model.save("maps.h5")
    loaded = Hyperalignment.load("maps.h5").add({"s5": training["s5"]})
    for subject, values in loaded.transform(data).items():
        np.testing.assert_allclose(values, data[subject] @ loaded.matrix(subject).T, atol=1e-4)
