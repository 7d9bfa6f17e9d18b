"""`ha-decode --target`, and the example that chains it with decoding and similarity."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from support import ROOT, block, fails, run, save, save_atlas, table

from hatools import api
from hatools.core.scan import Frames
from hatools.core.traits import Behavior, Trait
from hatools.evaluate import classifiers
from hatools.evaluate.classifiers import AdaBoost, LeastSquaresBoost
from hatools.evaluate.diagnosis import DiagnosisSettings, diagnose
from hatools.evaluate.patterns import gather_patterns
from hatools.numerics.resampling import Resampling
from hatools.space.layout import Columns


def test_boosting_is_as_good_as_scikit_learns_and_problems_do_not_mix():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3000, 6)).astype(np.float32)
    labels = values[:, 0] + values[:, 1] ** 2 + 0.5 * rng.standard_normal(3000) > 0.8
    train, test = np.arange(1000), np.arange(1000, 3000)
    problems = np.array([labels[train], rng.permutation(labels[train])])
    together = AdaBoost(values).evidence(train, problems, test)
    theirs = (
        AdaBoostClassifier(random_state=0)
        .fit(values[train], labels[train])
        .score(values[test], labels[test])
    )
    assert ((together[0] > 0) == labels[test]).mean() > theirs - 0.02
    np.testing.assert_allclose(
        together[0], AdaBoost(values).evidence(train, problems[:1], test)[0], atol=1e-3
    )


@pytest.mark.parametrize("most_squared", [0, 3000])
def test_the_search_is_boosting_on_residuals_and_sees_only_training_frames(
    monkeypatch, most_squared
):
    monkeypatch.setattr(classifiers, "_MOST_TERMS_SQUARED", most_squared)
    rng = np.random.default_rng(0)
    values = (50 + rng.standard_normal((300, 30))).astype(np.float32)
    values[200:] += 0.5
    values[:, 7] = 0.1
    problems = np.array([values[:200, 0] + rng.standard_normal(200) > 51, rng.random(200) > 0.5])
    found = LeastSquaresBoost(values).evidence(np.arange(200), problems, np.arange(200, 300))
    live = np.delete(values, 7, axis=1).astype(float)
    low, median, high = np.sort(live[:200], axis=0)[[25, 100, 175]]
    terms = np.hstack([levels := live.clip(low, high) - median, abs(levels)])
    terms = (terms - terms[:200].mean(axis=0)) / terms[:200].std(axis=0)
    for labels, evidence in zip(problems, found, strict=True):
        targets = np.where(labels, 0.5 / labels.sum(), -0.5 / (~labels).sum())
        fit = np.zeros(300)
        for _ in range(50):
            slopes = (targets - fit[:200]) @ terms[:200] / 200
            fit += slopes[best := abs(slopes).argmax()] * terms[:, best]
        middle = (fit[:200][labels].mean() + fit[:200][~labels].mean()) / 2
        np.testing.assert_allclose(evidence, fit[200:] - middle, atol=1e-6)


@pytest.mark.parametrize("classifier", ["adaboost", "ridge"])
def test_choosing_among_regions_of_noise_gives_chance_and_an_even_p(classifier):
    accuracies, ps = [], []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        # Each subject is easy to recognise, which would leak if frames and not subjects were held out.
        data = (2 * rng.standard_normal((20, 1, 18)) + rng.standard_normal((20, 6, 18))).astype(
            np.float32
        )
        scans = [
            api.Scan(str(n), "a", Columns(18), Frames.whole(6), x.view) for n, x in enumerate(data)
        ]
        patterns = gather_patterns(scans, None, zscore=False)
        behavior = Behavior(patterns.subjects, (Trait("ill", np.arange(20) % 2, ("no", "yes")),))
        regions = dict(zip("abcdef", np.arange(18).reshape(6, 3), strict=True))
        mean = diagnose(
            patterns,
            behavior,
            regions,
            DiagnosisSettings(classifier, 4, ["keep"], Resampling(19, seed)),
        ).rows([])[-1]
        accuracies.append(mean["accuracy"])
        ps.append(mean["p"])
    assert abs(np.mean(accuracies) - 0.5) < 0.08 and 0.38 < np.mean(ps) < 0.75


def test_a_response_is_found_beneath_each_subjects_own_baseline():
    rng, brain = np.random.default_rng(0), block(shape=(4, 3, 2))
    save_atlas("atlas.nii", np.arange(24) // 6 + 1, brain)
    for subject in range(16):
        values = 1000 + 100 * rng.standard_normal(24) + rng.standard_normal((60, 24))
        values[:, 12:18] += subject % 2 * 2 * (np.arange(60) % 10 < 5)[:, None]
        save(f"s{subject}_1.dtseries.nii", values, brain)
    Path("b.csv").write_text(
        "id,group,age\n" + "".join(f"s{n},{'ab'[n % 2]},{n}\n" for n in range(16))
    )
    line = "ha-decode s*.nii --atlas atlas.nii --behavior b.csv --permutations 0 --target"
    assert table(f"{line} group --regions r.tsv")[-1]["accuracy"] == 1
    assert table("cat r.tsv")[0] == {"region": "P3", "chosen": 5, "folds": 5, "baseline": "remove"}
    fails(f"{line} age", "age", "two classes")


def test_the_example_finds_what_was_planted_and_nothing_once_diagnoses_are_shuffled():
    make = f"make -C {ROOT}/examples/diagnosis PERMUTATIONS=39"
    run(f"{make} OUT={Path.cwd()}/real SIMULATE='--subjects 20'")
    rows = {row["subject"]: row for row in table("cat real/diagnosis.tsv")}
    assert rows["mean"]["accuracy"] >= 0.85 and rows["mean"]["p"] < 0.05
    assert rows["scanner=A"]["subjects"] + rows["scanner=B"]["subjects"] == 20
    assert sum(name.startswith("age=") for name in rows) == 3
    assert table("head -n 2 real/regions.tsv")[0]["region"] == "R_TGd"
    assert (
        table("cat real/faces.tsv")[-1]["accuracy"] > 0.6
        and table("cat real/rsa.tsv")[-1]["p"] < 0.05
    )
    run(f"{make} OUT={Path.cwd()}/null SIMULATE='--subjects 20 --shuffle'")
    assert min(table(f"cat null/{name}.tsv")[-1]["p"] for name in ("diagnosis", "rsa")) > 0.05
