"""`ha-report`, and the paired differences in it."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from support import fails, patch, run, save, save_atlas, save_movie, table

from hatools import api
from hatools.core.scan import Frames, Scan
from hatools.evaluate.edges import Edges
from hatools.evaluate.paired import Difference, Pair, Retest
from hatools.report import page as pages
from hatools.report.answer import Compared, Finding, corrected, sentences
from hatools.space.layout import Columns

CONNECTOMES = "ha-parcellate --atlas atlas.nii %s | ha-connectome -o %s.h5"


def rows_of(page):
    return [
        re.findall(r"<td.*?>(.*?)</td>", row) for row in re.findall(r"<tr.*?</tr>", page, re.DOTALL)
    ]


def unfolded(page):
    return re.sub(r"<details>.*?</details>", "", page, flags=re.DOTALL)


def answer_of(page):
    return dict(re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page))


def test_the_page_has_the_commands_numbers_and_keeps_text_as_text():
    brain = patch(400)
    save_atlas("atlas.nii", np.arange(400) // 20 + 1, brain)
    run("ha-simulate --like atlas.nii --subjects 14 --frames 150 --runs r1,r2,r3 -o d/")
    for name in ("r1", "r2", "r3"):
        save(
            f"d/100007_{name}.dtseries.nii",
            np.random.default_rng(ord(name[1])).random((150, 400)),
            brain,
        )
    run(
        f"ha-fit --train r1 d/*.nii -o x.h5; ha-apply x.h5 d/*.nii | {CONNECTOMES % ('', 'aligned')}"
    )
    run(CONNECTOMES % ("--zscore d/*.nii", "plain"))
    predict = "--behavior d/behavior.csv --target BMI --target Gender --folds 3 --repeats 2"
    scores = [
        table(f"ha-predict {name}.h5 {predict} --predictions {name}.tsv")
        for name in ("plain", "aligned")
    ]
    name = "<script>$x^$"
    sets = (
        f"plain.h5 '{name}=aligned.h5' --predictions plain.tsv --predictions '{name}=aligned.tsv'"
    )
    run(f"ha-report {sets} --figures figures -o r.html")
    page = Path("r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;$x^$" in page
    assert not re.search(r"F00\d\d|(src|href)=.http", re.sub(r'base64,[^"]*', "", page))
    rows = rows_of(page)
    before, after = (
        table(f"ha-i2c2 {name}.h5 --runs r2,r3")[0]["i2c2"] for name in ("plain", "aligned")
    )
    expected = ["r2, r3", "not valid: shared transform", "14", f"{before:.3f}", f"{after:.3f}"]
    assert any(row[1:7] == [*expected, f"{after - before:+.3f}"] for row in rows)
    assert not any("not valid" in row[2] for row in rows_of(unfolded(page)) if row)
    said = answer_of(page)
    assert "ha-fit --template" in said["Reliability"] and "--run" in said["Prediction"]
    for number, label in ((3, "BMI, ridge: r"), (5, "Gender, ridge: auc")):
        (row,) = (row for row in rows if label in row)
        assert row[5:7] == [f"{found[number]['value']:.3f}" for found in scores]
    assert min(found[3]["value"] for found in scores) > 0 and "no inverse relation" not in page
    assert next(row for row in rows if "outlier" in row)[1] == "100007"
    assert "Guntupalli et al., 2018" in page and "fitted on r1" in page and "Shen" not in page
    assert {"gain-1.svg", "prediction-2.svg", "answer-1.svg"} <= {
        p.name for p in Path("figures").iterdir()
    }

    run(CONNECTOMES % ("d/*.nii", "raw"))
    fails("ha-report raw.h5 aligned.h5 -o s.html", "scaled differently", "--zscore")
    save_atlas("atlas.nii", np.arange(400) % 20 + 1, brain)
    run(CONNECTOMES % ("--zscore d/*.nii", "other"))
    fails("ha-report other.h5 aligned.h5 -o s.html", "parcellated differently")

    isc = "ha-isc --features connectivity --run r2 --map"
    run(f"{isc} a.dscalar.nii d/*.nii; ha-apply x.h5 d/*.nii | {isc} b.dscalar.nii")
    run("ha-report aligned.h5 --isc a.dscalar.nii --isc b.dscalar.nii -o s.html")
    page = Path("s.html").read_text()
    assert 'alt="gain-1"' in page and "This page cannot say" in page


def test_the_paired_interval_covers_a_small_true_change_and_is_narrow():
    rng, covered, widths = np.random.default_rng(0), [], []
    described = [
        Scan(str(s), r, Columns(1), Frames.whole(1), None) for s in range(25) for r in "ab"
    ]
    truth = 1 / (1 + 0.95**2 + 0.01) - 1 / 2
    for _ in range(400):
        stable = np.repeat(rng.standard_normal((25, 30)), 2, axis=0)
        noise, more = rng.standard_normal((2, 50, 30))
        before = Edges(described, stable + noise)
        (row,) = Pair.of(
            ("a", "b"), before, replace(before, values=stable + 0.95 * noise + 0.1 * more)
        ).reliability()
        covered.append(row.low <= truth <= row.high)
        widths.append(row.high - row.low)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03) and np.mean(widths) < 0.03


def similarity(values):
    """Of subjects x runs x values."""
    pairs = np.triu_indices(len(values), 1)
    return np.mean([np.corrcoef(own)[pairs] for own in values.swapaxes(0, 1)])


def variances(values):
    """Total, and within subjects."""
    within = values.var(axis=1, ddof=1).mean(axis=0).sum()
    return values.reshape(-1, values.shape[2]).var(axis=0, ddof=1).sum(), within


def i2c2(values):
    total, within = variances(values)
    return 1 - within / total


def identified(values):
    correlations = np.corrcoef(values[:, 1], values[:, 0])[: len(values), len(values) :]
    return np.mean(correlations.argmax(axis=1) == np.arange(len(values)))


def test_both_scales_equal_a_plain_script_and_answer_from_the_valid_rows(monkeypatch):
    parcel_of = np.arange(240) // 30
    save_atlas("atlas.nii", parcel_of + 1, patch(240))
    run("ha-simulate --like atlas.nii --subjects 12 --frames 80 --runs a1,a2,b1,b2 --noise 2 -o d/")
    scans = list(api.read(sorted(Path("d").glob("*.nii"))))
    first = api.fit(scans, "x.h5", train=["a1"])
    second = api.fit(scans, template="x.h5", train=["b1"])
    days = [[scan for scan in scans if scan.run[0] == day] for day in "ab"]
    arms = {
        "plain": scans,
        "shared": list(api.apply(scans, first)),
        "by day": [*api.apply(days[0], first), *api.apply(days[1], second)],
        "blurred": list(api.apply(scans, first, control="smooth")),
    }
    files, predictions, values = {}, {}, {}
    for name, series in arms.items():
        coarse = list(api.connectomes(api.parcellate(series, "atlas.nii", zscore=True)))
        fine = list(api.connectomes(series, targets="atlas.nii"))
        if name == "blurred":  # A column that one scan lacks is left out of every set.
            gap = np.where(np.arange(240) == 7, np.nan, fine[0].load()).astype(np.float32)
            fine[0] = replace(fine[0], load=gap.copy)
        for scale, own in ("coarse", coarse), ("fine", fine):
            api.write(own, path := f"{name}-{scale}.h5")
            files.setdefault(name, []).append(path)
            held_out = sorted((s for s in own if s.run[1] == "2"), key=lambda s: s.sort_key)
            stacked = np.array([s.load() for s in held_out], float)
            values[scale, name] = stacked.reshape(12, 2, *stacked.shape[1:])
        predictions[name] = api.predict(
            coarse, "d/behavior.csv", "BMI", run=["a2", "b2"]
        ).predictions
    built, html = [], pages.html
    monkeypatch.setattr(pages, "html", lambda report: built.append(report) or html(report))
    api.report(files, "r.html", predictions=predictions, fit="x.h5")
    report, page = built[0], Path("r.html").read_text()

    def edges(scale, name, parcel=None):
        own = values[scale, name]
        if scale == "fine":
            keep = (np.arange(240) != 7) & ((parcel_of == parcel) | (parcel is None))
            return np.arctanh(own[..., keep].reshape(12, 2, -1))
        if parcel is None:
            return np.arctanh(own[:, :, *np.triu_indices(8, 1)])
        return np.arctanh(np.delete(own[:, :, parcel], parcel, axis=2))

    found = {(each.topic, each.scale): each for each in report.findings}
    assert len(found) == 5 and {each.sets.name for each in found.values()} == {"by day"}
    for scale, maps in zip(("coarse", "fine"), report.maps.values(), strict=True):
        old, new, blurred = (edges(scale, name) for name in ("plain", "by day", "blurred"))
        for topic, score, (drawn, _) in zip(
            ("Similarity", "Reliability"), (similarity, i2c2), maps.values(), strict=True
        ):
            each = found[topic, scale]
            got = (
                each.change.reference,
                each.change.value,
                each.control.value,
                each.beyond.reference,
            )
            assert got == pytest.approx([score(x) for x in (old, new, blurred, blurred)], abs=1e-5)
            rests = combinations(range(12), 11)
            left_out = [score(new[list(rest)]) - score(old[list(rest)]) for rest in rests]
            margin = 3.106 * np.sqrt(11 * np.var(left_out))  # Student's t, at 1 - 0.025 / 5
            assert each.change.high - each.change.change == pytest.approx(margin, rel=2e-3)
            by_parcel = [
                score(edges(scale, "by day", n)) - score(edges(scale, "plain", n)) for n in range(8)
            ]
            np.testing.assert_allclose(drawn, by_parcel, atol=1e-4)
        noise = found["Reliability", scale].parts.noise.change
        assert noise == pytest.approx(np.log(variances(new)[1] / variances(old)[1]), abs=1e-4)
        (row,) = (
            s.difference
            for s in report.tables["fingerprint"]
            if (s.scale, s.name, s.difference.label) == (scale, "by day", "a2 → b2")
        )
        assert (row.reference, row.value) == (identified(old), identified(new))
    shown = [
        row for row in rows_of(unfolded(page)) if row[1:2] == ["a2, b2"] and row[0] == "shared"
    ]
    assert (
        not shown
        and "Between parcels, alignment raised similarity" in answer_of(page)["Similarity"]
    )
    for words in (
        "80 frames each",
        "TR of 0.72 s",
        "a1 (frames 0 to 79)",
        "for the runs a1, a2, and on b1",
        "connectivity targets (even patches of the data)",
        "2 passes",
        "Check, match",
    ):
        assert words in page
    assert "coarse connectomes of a2, b2" in page and "corrected for 5 comparisons" in page

    predictions["plain"] = api.predict(files["plain"][0], "d/behavior.csv", "BMI").predictions
    api.report({}, "r.html", predictions=predictions)
    page = Path("r.html").read_text()
    assert "No row is valid" in answer_of(page)["Prediction"] and "not the same data" in page
    api.write(api.connectomes(scans, targets="atlas.nii", residual=True), "residual.h5")
    fails("ha-report residual.h5 shared-fine.h5 -o s.html", "residual and correlation")


def test_a_negative_r_of_noise_is_explained():
    rng = np.random.default_rng(0)
    Path("t.csv").write_text("subject,x\n" + "".join(f"s{n},{rng.normal()}\n" for n in range(12)))
    found = {}
    for name in "ab":
        noise = [Scan.from_array(rng.normal(size=(40, 30)), f"s{n}", "rest") for n in range(12)]
        found[name] = api.predict(api.connectomes(noise), "t.csv", "x", permutations=0).predictions
    api.report({}, "r.html", predictions=found)
    page = Path("r.html").read_text()
    (row,) = (row for row in rows_of(page) if "x, ridge: r" in row)
    assert min(map(float, row[5:7])) < 0 and "no inverse relation" in page


def test_sentences_claim_only_what_the_intervals_show():
    def change(low, high):
        return Difference("", 100, "", 0.5, 0.5 + (low + high) / 2, low, high)

    up, down, level = change(0.1, 0.3), change(-0.3, -0.1), change(-0.1, 0.3)
    sets = Compared("plain", "aligned", "blurred", True)

    def said(*changes, tests=1, **more):
        found = corrected(
            [Finding("Reliability", "fine", "it", "r", sets, *changes, **more)] * tests
        )
        return sentences(found[:1], ["Reliability"])["Reliability"][0]

    assert said(up, level, up).endswith("raised it (r 0.50 → 0.70), beyond what smoothing did.")
    assert "not shown to differ from smoothing" in said(up, up, level)
    assert "whereas smoothing did the opposite" in said(down, up, down)
    assert "by less than smoothing" in said(up, up, down) and "smoothing" not in said(up)
    assert "no change is shown" in said(level, down, up) and "raised" not in said(
        up, predicted=False
    )
    slight = change(0.01, 0.2)
    assert "raised" in said(slight) and "raised" not in said(slight, tests=4)
    for stable, noise, words in (
        (down, level, "it removed stable"),
        (level, up, "it added noise"),
        (down, up, "both added noise and"),
        (level, level, "neither is sure enough"),
    ):
        assert words in said(down, parts=Retest(down, stable, noise))


def test_a_film_is_reported_from_the_tables_of_isc():
    save_movie(patch(100), subjects=6, noise=0.5)
    isc = "ha-isc --by-subject --run run-2 -o"
    run(
        f"ha-fit --features response --method procrustes --train run-1 s*.nii -o x.h5; {isc} plain.tsv s*.nii; "
        f"ha-apply x.h5 s*.nii | {isc} aligned.tsv; ha-apply x.h5 --control smooth s*.nii | {isc} blur.tsv; "
        f"{isc} short.tsv --frames 0:60 s*.nii"
    )
    api.report([], "r.html", isc=["plain.tsv", "aligned.tsv", "blur.tsv"], fit="x.h5")
    page = Path("r.html").read_text()
    old, new = (
        np.mean([row["isc"] for row in table(f"cat {n}.tsv")]) for n in ("plain", "aligned")
    )
    assert rows_of(page)[1][1:6] == ["run-2: ISC", "held-out runs", "6", f"{old:.3f}", f"{new:.3f}"]
    assert re.search("alignment raised ISC.*“blur” did", answer_of(page)["ISC and matching"])
    api.report([], "r.html", isc=["short.tsv", "aligned.tsv"])
    assert "No row is valid" in answer_of(Path("r.html").read_text())["ISC and matching"]
