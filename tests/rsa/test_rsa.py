"""`ha-rsa`."""

from pathlib import Path

import numpy as np
import pytest
from scipy import signal, stats
from support import fails, table, zscore

from hatools import api
from hatools.core.labels import Event
from hatools.rsa import bayesian
from hatools.rsa.deep import deep
from hatools.rsa.design import Run, convolved
from hatools.rsa.regression import classic
from hatools.rsa.similarity import correlation_of, similarity

NAMES = [f"c{n}" for n in range(6)]
PLANTED = 0.6 * np.kron(np.eye(2), np.ones((3, 3)))[
    np.ix_(*[[0, 3, 1, 4, 2, 5]] * 2)
] + 0.4 * np.eye(6)
UPPER = np.triu_indices(6, 1)


def save_subject(subject, covariance, seed=0, runs=4, columns=250, signal_size=0.8):
    """Conditions come quickly and always in one order, so that their regressors are correlated."""
    rng = np.random.default_rng(seed)
    onsets = [(name, 40 * cycle + 4 + 3 * n) for cycle in range(5) for n, name in enumerate(NAMES)]
    Path("events.tsv").write_text(
        "onset\tduration\ttrial_type\n" + "".join(f"{t}\t2\t{name}\n" for name, t in onsets)
    )
    times = np.arange(0, 220, 0.05)
    response = stats.gamma.pdf(times, 6) - stats.gamma.pdf(times, 16) / 6
    boxes = [
        sum((times >= t) & (times < t + 2) for own, t in onsets if own == name) for name in NAMES
    ]
    design = np.transpose(
        [np.convolve(box, response / response.sum())[: len(times) : 40] for box in boxes]
    )
    patterns = signal_size * np.linalg.cholesky(covariance) @ rng.standard_normal((6, columns))
    data = [
        design @ patterns
        + signal.lfilter([1], [1, -0.3], rng.standard_normal((110, columns)), axis=0)
        for _ in range(runs)
    ]
    for number, values in enumerate(data, 1):
        np.save(f"{subject}_run-{number}.npy", 50 + values)
    return design, data


def matrix(rows, subject="group", column="correlation"):
    values = [row[column] for row in rows if row["subject"] == subject]
    return np.reshape(values, (round(len(values) ** 0.5), -1))


def rsa(options=""):
    return table(f"ha-rsa --events events.tsv --tr 2 *.npy {options}")


def test_the_classic_estimate_is_least_squares():
    design, data = save_subject("s1", PLANTED)
    drifts = np.kron(np.eye(4), np.vander(np.arange(110.0), 2))
    patterns = np.linalg.lstsq(
        np.hstack([np.tile(design, (4, 1)), drifts]), np.vstack([zscore(x) for x in data])
    )[0][:6]
    np.testing.assert_allclose(matrix(rsa("--method classic")), np.corrcoef(patterns), atol=0.02)
    np.savetxt("design.csv", design, delimiter=",", header=",".join(NAMES), comments="")
    found = matrix(table("ha-rsa --design design.csv --method classic *.npy"), "s1", "covariance")
    np.testing.assert_allclose(found, np.cov(patterns, bias=True), atol=1e-4)


@pytest.mark.parametrize("planted", [PLANTED, np.eye(6)], ids=["clusters", "none"])
def test_correlated_regressors_mislead_the_classic_estimate_alone(planted):
    for number in range(3):
        save_subject(f"s{number}", planted, number)
    errors = {}
    for method in ("--method classic", "", "--method bayesian", "--method group-bayesian"):
        rows = rsa(method)
        errors[rows[0]["method"]] = np.abs(matrix(rows) - planted)[UPPER].mean()
    worst = errors.pop("classic")
    assert list(errors) == ["crossvalidated", "bayesian", "group-bayesian"]
    assert max(errors.values()) < min(0.6 * worst, 0.15), (worst, errors)


def as_runs(design, data):
    regressors, frames = dict(zip(NAMES, design.T, strict=True)), np.arange(len(design))
    return [
        Run(zscore(x).astype(np.float32), regressors, np.ones((len(x), 1)), frames) for x in data
    ]


def test_the_likelihood_and_its_gradient_equal_dense_algebra():
    design, data = save_subject("s1", PLANTED, runs=2, columns=3)
    subject = bayesian.SubjectModel(as_runs(design, data), NAMES)
    subject.prepare()
    factor = np.linalg.cholesky(PLANTED)

    def dense(factor):
        lags, logs = np.abs(np.subtract.outer(*[np.arange(110)] * 2)), []
        for rho in bayesian._AUTOCORRELATIONS:
            for power in bayesian._SIGNAL_POWERS:
                covariance = (
                    np.kron(np.eye(2), rho**lags / (1 - rho**2))
                    + power * (both := subject.design @ factor) @ both.T
                )
                precision = np.linalg.inv(covariance)
                inner = subject.drifts.T @ precision @ subject.drifts
                precision -= (
                    precision
                    @ subject.drifts
                    @ np.linalg.solve(inner, subject.drifts.T @ precision)
                )
                left = np.einsum("tv,tv->v", subject.values, precision @ subject.values)
                logs.append(
                    -(
                        np.linalg.slogdet(covariance)[1]
                        + np.linalg.slogdet(inner)[1]
                        + 216 * np.log(left)
                    )
                    / 2
                )
        return np.logaddexp.reduce(logs).sum()

    def ours(factor, spread=1):
        return subject.likelihood(factor, spread)[0]

    assert ours(factor) - ours(3 * factor) == pytest.approx(
        dense(factor) - dense(3 * factor), abs=1e-3
    )
    _, gradient, slope = subject.likelihood(factor, 0.5)
    step = 1e-5 * np.tril(np.random.default_rng(0).standard_normal((6, 6)))
    change = ours(factor + step, 0.5) - ours(factor - step, 0.5)
    assert change == pytest.approx(2 * np.vdot(gradient, step), rel=1e-3)
    assert ours(factor, 0.5001) - ours(factor, 0.4999) == pytest.approx(2e-4 * slope, rel=1e-3)


def test_an_untrained_network_gives_the_classic_estimate_and_a_trained_one_keeps_the_structure():
    runs = as_runs(*save_subject("s1", PLANTED, signal_size=6))
    np.testing.assert_allclose(deep(runs, NAMES, 0, epochs=0), classic(runs, NAMES, 0), atol=1e-3)
    assert np.corrcoef(correlation_of(deep(runs, NAMES, 0))[UPPER], PLANTED[UPPER])[0, 1] > 0.9


def test_a_long_event_levels_off_at_one():
    response = convolved([Event("a", 5, 40)], np.arange(45), 1.0)
    assert not response[:5].round(6).any() and response[-1] == pytest.approx(1, abs=1e-3)


def test_two_groups_differ_where_they_were_made_to_and_shuffled_ones_do_not():
    other = PLANTED.copy()
    other[0, 2] = other[2, 0] = -0.1
    for number in range(16):
        save_subject(
            f"s{number}",
            other if number < 8 else PLANTED,
            number,
            runs=2,
            columns=150,
            signal_size=2.5,
        )
    Path("b.csv").write_text(
        "Subject,real,mixed\n" + "".join(f"s{n},{'ab'[n < 8]},{'ab'[n % 2]}\n" for n in range(16))
    )
    rows = rsa("--behavior b.csv --target real --plot p.png --similarity s.tsv")
    assert [(row["first"], row["second"]) for row in rows if row["p"] < 0.02] == [
        ("c0", "c2"),
        ("all", "all"),
    ]
    assert (
        matrix(table("cat s.tsv"), "real=b")[0, 2]
        < 0.1
        < 0.4
        < matrix(table("cat s.tsv"), "real=a")[0, 2]
    )
    assert Path("p.png").read_bytes()[1:4] == b"PNG"
    mixed = {(r["first"], r["second"]): r["p"] for r in rsa("--behavior b.csv --target mixed")}
    assert mixed["c0", "c2"] > 0.5
    assert len(api.rsa(api.read(Path().glob("s1_*.npy")), events="events.tsv", tr=2)) == 2 * 36


def test_one_run_is_not_misled_by_its_design():
    for number in range(6):
        save_subject(f"s{number}", PLANTED, number, runs=1, signal_size=2)
    rows = rsa()
    assert rows[0]["method"] == "split-half"
    errors = [np.abs(matrix(r) - PLANTED)[UPPER].mean() for r in (rows, rsa("--method classic"))]
    assert errors[0] < min(0.1, errors[1] / 2), errors
    fails("ha-rsa --events events.tsv --tr 2 *.npy --frames 0:20", "halves", "--method bayesian")
    with pytest.raises(api.HatoolsError, match="is 'Classic'"):
        api.rsa(api.read("s0_run-1.npy"), events="events.tsv", tr=2, method="Classic")


def test_mistakes():
    save_subject("s1", PLANTED, runs=1)
    fails(
        "ha-rsa --events events.tsv --tr 2 --method crossvalidated *.npy", "subject s1", "one run"
    )
    fails("ha-rsa --events events.tsv *.npy", "--tr", status=2)
    fails("ha-rsa *.npy", "--labels", status=2)


def test_the_haxby_slice(real):
    folder = real / "haxby_slice"
    line = f"ha-rsa {folder}/bold.nii.gz --mask {folder}/mask.nii.gz"
    line += f" --labels {folder}/attributes_literal.txt --ignore rest"
    found = [table(f"{line} {options}") for options in ("", "--method bayesian")]
    assert found[0][0]["method"] == "crossvalidated"
    for rows in found:
        pairs = {(row["first"], row["second"]): row["correlation"] for row in rows}
        assert len(pairs) == 64 and pairs["face", "house"] < pairs["shoe", "scissors"]


def test_subjects_who_allow_no_common_default_are_refused():
    rng, frames = np.random.default_rng(0), np.arange(40)

    def run(first, second):
        regressors = {"a": 1.0 * np.isin(frames, first), "b": 1.0 * np.isin(frames, second)}
        return Run(rng.standard_normal((40, 9)), regressors, np.ones((40, 1)), frames)

    once, overlapping = run([5], [30]), run([4, 5, 24, 25], [5, 6, 25, 26])
    with pytest.raises(api.HatoolsError, match="subject s1 has conditions that come only once"):
        similarity([("s1", [once]), ("s2", [overlapping])], None)
