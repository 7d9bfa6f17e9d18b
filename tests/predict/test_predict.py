"""`ha-predict`."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from support import fails, run, table

from hatools.evaluate.edges import Edges
from hatools.predict.folds import permutations
from hatools.predict.ridge import PENALTIES
from hatools.predict.validate import Validation, cross_validate
from hatools.scan import Frames, Scan
from hatools.space.layout import Columns
from hatools.traits import Behavior, Trait

PREDICT = "ha-predict c.h5 --behavior b.csv"


def outcome(values, target, groups=None, covariates=(), **validation):
    names = tuple(map(str, range(len(values))))
    described = [Scan(name, "", Columns(1), Frames.whole(1), None) for name in names]
    behavior = Behavior(names, (target,), covariates, groups)
    return cross_validate(Edges(described, values.copy()), behavior, Validation(**validation))[0]


def column(rows, name):
    return np.array([row[name] for row in rows])


def score(rows, metric, name="value"):
    return next(row[name] for row in rows if row["metric"] == metric)


@pytest.mark.parametrize("family_size", [1, 3])
def test_ridge_equals_a_nested_search_with_gaps_filled_in_the_fold(family_size):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((26, 40))
    target = values[:, :8].sum(axis=1) + rng.standard_normal(26)
    values[rng.random(values.shape) < 0.02] = np.nan
    groups = np.arange(26) // family_size
    rows = outcome(values, Trait("y", target), groups, folds=3).predictions
    for fold in (1, 2, 3):
        test = column(rows, "fold") == fold
        filled = np.where(np.isnan(values), np.nanmean(values[~test], axis=0), values)
        train, y = filled[~test], target[~test]
        penalties = PENALTIES * train.var(axis=0, ddof=1).sum()
        inner = {"groups": groups[~test], "cv": LeaveOneGroupOut()}
        errors = [
            ((cross_val_predict(Ridge(a), train, y, **inner) - y) ** 2).sum() for a in penalties
        ]
        expected = Ridge(penalties[np.argmin(errors)]).fit(train, y).predict(filled[test])
        np.testing.assert_allclose(column(rows, "predicted")[test], expected, atol=1e-6)
        assert column(rows, "baseline")[test] == pytest.approx(y.mean())
        assert not set(groups[test]) & set(groups[~test])


def test_a_test_subject_has_no_part_in_their_own_prediction():
    rng = np.random.default_rng(0)
    values, (target, age) = rng.standard_normal((30, 50)), rng.standard_normal((2, 30))
    before = outcome(
        values, Trait("y", target), covariates=(Trait("age", age),), folds=3
    ).predictions
    mates = np.flatnonzero(column(before, "fold") == before[0]["fold"])
    target[mates], values[mates[1:]], age[mates[1:]] = 1e3, 50, -9
    after = outcome(
        values, Trait("y", target), covariates=(Trait("age", age),), folds=3
    ).predictions
    assert after[0]["predicted"] == pytest.approx(before[0]["predicted"], abs=1e-6)


@pytest.mark.parametrize("kind", ["numeric", "classes", "family"])
def test_noise_gives_chance_and_a_uniform_p(kind):
    rng, found = np.random.default_rng(1), []
    metric, chance = ("auc", 0.5) if kind == "classes" else ("r", 0)
    groups = np.arange(40) // 2 if kind == "family" else None
    for seed in range(150):
        values, target = rng.standard_normal((40, 60)), rng.standard_normal(40)
        if kind == "family":
            values, target = values[groups] + 0.3 * values, target[groups]
        trait = (
            Trait("y", 1.0 * (np.arange(40) < 15), ("a", "b"))
            if kind == "classes"
            else Trait("y", target)
        )
        rows = outcome(values, trait, groups, folds=5, permutations=99, seed=seed).summary
        found.append((score(rows, metric), score(rows, metric, "p")))
    scores, p = np.transpose(found)
    assert abs(scores.mean() - chance) < 0.05
    assert stats.kstest(p, "uniform").pvalue > 0.005


def test_a_covariate_takes_its_share_with_it():
    rng = np.random.default_rng(0)
    age = rng.standard_normal(80)
    values = np.outer(age, rng.standard_normal(50)) + rng.standard_normal((80, 50))
    target = Trait("y", age + 0.3 * rng.standard_normal(80))
    assert score(outcome(values, target).summary, "r") > 0.85
    assert score(outcome(values, target, covariates=(Trait("age", age),)).summary, "r") < 0.25


def test_permutations_move_families_whole():
    groups = np.array([0, 0, 1, 2, 2, 3, 4, 4, 4])
    orders = permutations(groups, 50, np.random.default_rng(0))
    assert (np.sort(orders, axis=0) == np.arange(9)[:, None]).all()
    assert (groups[orders[0]] == groups[orders[1]]).all() and set(groups[orders[0]]) == {0, 2}


@pytest.fixture
def cohort():
    """Forty subjects whose `score` and `sex` show in their edges, and their table's rows."""
    rng = np.random.default_rng(0)
    common, *effects = rng.standard_normal((3, 10, 10))
    rows = []
    for subject in range(1, 41):
        value, male = round(rng.standard_normal(), 3), subject % 3 == 0
        for name in "ab":
            mixing = common + 0.3 * value * effects[0] + 0.5 * male * effects[1]
            np.save(f"sub-{subject:03d}_{name}.npy", rng.standard_normal((200, 10)) @ mixing)
        rows.append([str(subject), str(value), "FM"[male], f"fam{subject // 2}"])
    run("ha-connectome *.npy -o c.h5")
    write("b.csv", [["Subject", "score", "sex", "Family_ID"], *rows])
    return rows


def write(path, rows, separator=",", **options):
    Path(path).write_text("".join(separator.join(row) + "\n" for row in rows), **options)


def test_both_kinds_of_target_beside_their_baselines(cohort):
    rows = table(
        f"{PREDICT} --target score --target SEX --folds 5 --permutations 99 --predictions p.tsv"
    )
    assert list(rows[0]) == ["target", "model", "subjects", "metric", "value", "baseline", "p"]
    assert column(rows, "metric").tolist() == [
        "mae",
        "mse",
        "rmse",
        "r",
        "r2",
        "auc",
        "accuracy",
        "balanced_accuracy",
    ]
    assert score(rows, "r") > 0.9 and score(rows, "mae") < score(rows, "mae", "baseline") / 2
    assert score(rows, "auc") > 0.95 and set(column(rows, "p")) == {0.01}
    numbers, classes = (part := table("cat p.tsv"))[:40], part[40:]
    assert score(rows, "r2") == pytest.approx(
        r2_score(column(numbers, "actual"), column(numbers, "predicted"))
    )
    actual, change = (
        column(classes, "actual"),
        column(classes, "score") - column(classes, "baseline"),
    )
    assert score(rows, "auc") == pytest.approx(roc_auc_score(actual, change), abs=0.01)
    assert score(rows, "balanced_accuracy") == pytest.approx(
        balanced_accuracy_score(actual, column(classes, "predicted"))
    )
    folds = column(classes, "fold")
    assert (folds[1:-1:2] == folds[2::2]).all()
    assert np.ptp([np.sum(actual[folds == fold] == "M") for fold in range(1, 6)]) <= 1


def test_tables_as_people_save_them_give_the_same_result(cohort):
    import pandas as pd

    def result(tables):
        return run(f"ha-predict c.h5 {tables} --target score --target sex").stdout

    expected, header = result("--behavior b.csv"), ["Subject", "score", "sex", "Family_ID"]
    german = [[f"sub-{int(s):02d}", v.replace(".", ","), x, f] for s, v, x, f in cohort[::-1]]
    write("a.csv", [["Étude", "", "", ""], [], header, [""] * 4, *german], ";", encoding="cp1252")
    write("u.txt", [header, *cohort], "\t", encoding="utf-16", newline="\r\n")
    write(
        "q.csv", [[f'"{c}"' for c in row] for row in [header, *cohort]], ", ", encoding="utf-8-sig"
    )
    pd.DataFrame(cohort, columns=header).astype({"Subject": int, "score": float}).to_excel(
        "x.xlsx", startrow=2
    )
    for name in ("a.csv", "u.txt", "q.csv", "x.xlsx"):
        assert result(f"--behavior {name}") == expected
    write("open.csv", [row[:3] for row in [header, *cohort]])
    write("restricted.csv", [[row[0], row[3]] for row in [header, *cohort[::-1]]])
    assert result("--behavior open.csv --behavior restricted.csv") == expected


def test_missing_values_bands_and_mistakes(cohort):
    header = ["Subject", "score", "Age", "Family_ID"]
    for number, row in enumerate(cohort):
        row[2] = ["22-25", "26-30", "36+"][number % 3]
    cohort[0][1], cohort[1][1], cohort[2][1] = "", "n/a", "-9999"
    write("b.csv", [header, *cohort[:-1]])
    fails(f"{PREDICT} --target score", "b.csv, line 4", "--missing -9999")
    done = run(
        f"{PREDICT} --target score --target Age --missing -9999 --predictions p.tsv -o r.tsv"
    )
    assert "39 of 40 subjects matched" in done.stderr
    assert set(column(table("cat r.tsv"), "subjects")) == {36, 39}
    assert set(column(table("cat p.tsv")[36:], "actual")) == {23.5, 28, 36}
    fails(f"{PREDICT} --target scroe", "scroe", "nearest are: score")
    fails(f"{PREDICT} --target Family_ID", "classes")
    fails(f"{PREDICT} --target Age -o b.csv", "also an input")
    write("b.csv", [header, *cohort[3:], ["5", "0.5", "22-25", "x"]])
    fails(f"{PREDICT} --target score", "sub-005 also has")
    write("b.csv", [header, *cohort[3:], ["1", "O.5", "22-25", "x"]])
    fails(f"{PREDICT} --target score", "line 39", "'O.5'")
    write("b.csv", [header, ["x1", "1", "2", "3"]])
    fails(f"{PREDICT} --target score", "no subject matches", "x1", "sub-001")
