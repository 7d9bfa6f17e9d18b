"""`ha-group`, against SciPy and against simulated brains."""

import os
import pty
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from scipy import stats
from support import AFFINE, ENVIRONMENT, fails, load, needs_workbench, patch, run, save, table

from hatools import Scan, api
from hatools.numerics.resampling import Resampling, relabellings


def cohort(values, run="a", **options):
    return [
        Scan.from_array(own, f"s{n}", run, kind="maps", **options) for n, own in enumerate(values)
    ]


def people(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"Subject": [f"s{n}" for n in range(count)], **columns})


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def share_as_large(null):
    """From rearrangements x columns, of which the first is the data."""
    null = np.abs(null).reshape(len(null), -1)
    return (null.max(axis=1)[:, None] >= null[0] * (1 - 1e-9)).mean(axis=0)


@pytest.mark.parametrize("statistic", ["t", "mean"])
def test_one_group_equals_every_flip_of_whole_families(statistic):
    values, family = noise(10, 2, 600) + np.linspace(0, 2, 600, dtype=np.float32), np.arange(10) % 8
    rows = api.group(cohort(values), statistic, behavior=people(Family_ID=family))
    signs = np.array(list(product([1.0, -1.0], repeat=8)))[:, family, None, None]
    flipped = signs * values
    null = stats.ttest_1samp(flipped, 0, axis=1)[0] if statistic == "t" else flipped.mean(axis=1)
    found, p = rows.maps.load(), share_as_large(null).reshape(2, -1)
    assert found[:2] == pytest.approx(values.mean(axis=0), abs=1e-5)
    assert found[-4:-2] == pytest.approx(null[0], rel=1e-5)
    assert found[-2:] == pytest.approx(p)
    for row, own, sizes in zip(rows, p, np.abs(null[0]), strict=True):
        assert 0 < row["surviving"] == (own <= 0.05).sum() == (sizes > row["threshold"]).sum()
        assert abs(row["peak"]) == pytest.approx(sizes.max())


def test_two_groups_equal_the_larger_p_of_every_relabelling_and_every_flip():
    values, ill = noise(9, 30).astype(float), np.arange(9) < 4
    values[ill] += np.linspace(0, 6, 30, dtype=np.float32)

    def deviate(data, mask):
        welch = stats.ttest_ind(data[mask], data[~mask], equal_var=False)
        f = welch.df
        return (8 * f + 1) / (8 * f + 3) * np.sqrt(f * np.log1p(welch.statistic**2 / f))

    masks = [np.array(m) for m in product([True, False], repeat=9) if sum(m) == 4]
    flips = [np.array([1, *signs])[:, None] for signs in product([1, -1], repeat=8)]
    expected = np.maximum(
        share_as_large([deviate(values, mask) for mask in masks]),
        share_as_large([deviate(s * (values - values.mean(axis=0)), ill) for s in flips]),
    )
    design = people(diagnosis=np.where(ill, "patient", "control"))
    rows = api.group(cohort(values[:, None]), behavior=design, target="diagnosis")
    effect, _, p = rows.maps.load()
    assert effect == pytest.approx(values[ill].mean(0) - values[~ill].mean(0), abs=1e-5)
    assert p == pytest.approx(expected) and p.min() < 0.05
    assert rows[0]["contrast"] == "patient - control"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("two", [False, True])
def test_t_equals_scipys_with_missing_blank_and_constant_columns(two):
    values, ill = 100 * two + noise(30, 1, 700) * np.float32(1e-2), np.arange(30) % 3 == 0
    values[noise(30, 1, 700, seed=1) + np.linspace(-4, 0, 700) > 0.5] = np.nan
    values[:, :, 0], values[1:, :, 1], values[:, :, 2] = 7, np.nan, np.nan
    blanked = np.where(np.isnan(values) & (np.arange(30) % 2 == 0)[:, None, None], 0, values)
    design = {"behavior": people(ill=ill), "target": "ill"} if two else {}
    rows = api.group(cohort(blanked), permutations=200, **design)
    _, t, p = rows.maps.load()
    data = values[:, 0, 3:].astype(float)
    if two:
        expected = stats.ttest_ind(data[ill], data[~ill], equal_var=False, nan_policy="omit")
    else:
        expected = stats.ttest_1samp(data, 0, nan_policy="omit")
    assert t[3:] == pytest.approx(expected.statistic, rel=1e-5, nan_ok=True)
    assert np.isnan(t[:3]).all() and np.array_equal(np.isnan(t), np.isnan(p))
    assert (rows[0]["columns"], rows[0]["surviving"]) == (np.isfinite(t).sum(), 0)


@pytest.mark.parametrize("permutations", [20, 5000])
def test_relabelling_keeps_families_together(permutations):
    family = np.array([0, 1, 1, 2, 2, 2, 3, 4, 4, 5, 5, 5])
    second = np.array([1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 1], bool)
    rows, least = relabellings(second, family, Resampling(permutations))
    assert least == 1 / 36 and len(rows) == min(permutations + 1, 36)
    assert (rows[0] == second).all() and len(np.unique(rows, axis=0)) >= 0.6 * len(rows)
    assert (rows[:, 1] == rows[:, 2]).all() and (rows[:, 3:6].std(axis=1) == 0).all()
    assert (rows[:, 7:9].sum(axis=1) == 1).all() and (rows[:, 9:].sum(axis=1) == 2).all()


def test_a_small_noisy_group_is_no_finding():
    """Relabelling alone, even of Welch's t, has a finding in half of these."""
    ill = np.arange(20) < 5
    design = {"behavior": people(ill=ill), "target": "ill", "permutations": 59}
    draws = (noise(20, 1, 1500, seed=n) * (1 + 2 * ill)[:, None, None] for n in range(30))
    assert sum(api.group(cohort(v), **design)[0]["surviving"] > 0 for v in draws) <= 5


def test_maps_pair_by_name_and_a_subjects_runs_count_once(caplog):
    values, names, scans = noise(3, 5, 2, 40), np.array(["face", "house"]), []
    for name, own in zip(("task-a_run-1", "task-a_run-2", "task-b"), values, strict=True):
        for n, maps in enumerate(own):
            way = slice(None, None, -1 if n % 2 else 1)
            scans += [
                Scan.from_array(maps[way], f"s{n}", name, kind="maps", map_names=list(names[way]))
            ]
    rows = api.group(scans[::-1])
    assert [row["map"] for row in rows] == [f"task-{t} {name}" for t in "ab" for name in names]
    assert {row["subjects"] for row in rows} == {5}
    subjects = np.concatenate([values[:2].mean(axis=0), values[2]], axis=1)
    assert rows.maps.load()[4:8] == pytest.approx(stats.ttest_1samp(subjects, 0)[0], abs=1e-4)
    assert "with these 5 subjects it is at least 0.0625" in caplog.text


def test_what_would_mislead_is_refused():
    first = cohort(noise(30, 40) + noise(4, 30, 40, seed=1), "run-1")
    second = cohort(noise(4, 2, 40, seed=2), "run-2")
    fit = api.fit(first, method="procrustes", scheme="whole")
    aligned = list(api.apply(second, fit))
    series = [Scan.from_array(scan.load(), scan.subject, "film") for scan in first]
    late = api.fit(series, features="response", method="procrustes", scheme="whole", frames="5:")
    kernel = api.fit(first, method="kernel", scheme="whole", components=3, penalty=1)
    for scans, said in (
        (aligned[:2] + second[2:], "is unaligned"),
        (aligned[:2] + list(api.apply(second[2:], late)), "aligned to template"),
        (api.apply(aligned, fit, reverse=True), "different subjects' spaces"),
        (api.apply(first, fit), "fitted on these"),
        (api.apply(cohort(noise(4, 2, 40), "film"), late), "fitted on these"),
        (api.apply(second, kernel), "nonlinear"),
        (series, "holds a time series"),
        ([*second, Scan.from_array(second[0].load(), "s9", "run-2", kind="maps")], "same data"),
        ([*second, api.group(second).maps], "a group's map"),
        (second[:1], "two or more subjects"),
    ):
        with pytest.raises(api.HatoolsError, match=said):
            api.group(scans)
    with pytest.raises(api.HatoolsError, match="no column of families"):
        api.group(second, behavior=people(age=[1, 2, 3, 4]))
    both = api.group(api.apply(first + second, fit)).maps
    assert np.array_equal(both.load(), api.group(aligned).maps.load())
    assert api.group(api.apply(second, fit, to="s1")).maps.alignment.into == "s1"


def test_a_planted_effect_is_stronger_aligned_and_comes_back_to_each_brain():
    """Each subject has the same sources in an order of their own, and one source in 12 is active."""
    rng, brain = np.random.default_rng(0), patch(120)
    film, active = rng.standard_normal((150, 120)), np.arange(120) % 12 == 0
    orders = [rng.permuted(np.arange(120).reshape(-1, 3), axis=1).ravel() for _ in range(10)]
    for n, order in enumerate(orders):
        save(f"s{n}_film.dtseries.nii", film[:, order] + 0.5 * rng.normal(size=film.shape), brain)
        contrast = 3 * active[order] + 0.5 * rng.normal(size=120)
        save(f"s{n}_task.dscalar.nii", [contrast], brain, cifti2.ScalarAxis(["faces"]))
    run("ha-fit --features response --method procrustes --scheme whole *film* -o x.h5")
    (before,) = table("ha-group s*task* -o before.dscalar.nii")
    (after,) = table("ha-apply x.h5 s*task* | ha-group -o group.dscalar.nii")
    assert after["peak"] > 2 * before["peak"] and after["surviving"] > before["surviving"] + 8
    names = nib.load("group.dscalar.nii").header.get_axis(0).name
    assert list(names) == ["faces effect", "faces t", "faces p"]
    run("ha-apply x.h5 --reverse --to s0 group.dscalar.nii -o back.dscalar.nii")
    assert np.array_equal(load("back.dscalar.nii") > 1.5, [active[orders[0]]])
    for n, order in enumerate(orders):
        (back,) = api.apply("group.dscalar.nii", "x.h5", reverse=True, to=f"s{n}")
        assert np.array_equal(back.load()[0] > 1.5, active[order])
        assert not np.array_equal(load("before.dscalar.nii")[0] > 1.5, active[order])


@needs_workbench
def test_every_output_has_the_same_maps_and_workbench_opens_them():
    values = noise(6, 1, 60) + 1
    nib.Nifti1Image(np.ones((5, 4, 3), np.uint8), AFFINE).to_filename("mask.nii")
    for n, own in enumerate(values):
        save(f"s{n}_a.dscalar.nii", own, patch(60), cifti2.ScalarAxis(["#1"]))
        nib.Nifti1Image(own.reshape(3, 4, 5).T, AFFINE).to_filename(f"v{n}_cope1.nii.gz")
    surfaces, expected = sorted(Path().glob("s*.nii")), stats.ttest_1samp(values[:, 0], 0)[0]
    for name in ("g.dscalar.nii", "g.L.func.gii", "g.h5", "folder/"):
        api.group(surfaces, output=name)
    api.group(sorted(Path().glob("v*.gz")), mask="mask.nii", output="g.nii.gz")
    for name in ("g.dscalar.nii", "g.L.func.gii", "g.h5", "folder/group_t.dscalar.nii", "g.nii.gz"):
        (scan,) = api.read(name, mask="mask.nii" if "gz" in name else None)
        assert (scan.subject, scan.map_names) == ("group", ("effect", "t", "p"))
        assert scan.load()[1][scan.load()[1] != 0] == pytest.approx(expected, rel=1e-5)
        if name != "g.h5":
            said = run(f"wb_command -file-information {name}").stdout
            assert "effect" in said or "gz" in name
    assert table("ha-group s*.nii | ha-info")[0]["subject"] == "group"
    fails("ha-group s*.nii -o s0_a.dscalar.nii", "s0_a.dscalar.nii")
    assert load("s0_a.dscalar.nii").shape == (1, 60)
    screen, terminal = pty.openpty()
    subprocess.run(["ha-group", *surfaces], stdout=terminal, env=ENVIRONMENT, check=True)
    assert b"surviving" in os.read(screen, 10_000)
    os.close(screen), os.close(terminal)


def test_twins_who_differ_are_compared_on_the_maps_that_were_held_out():
    ill, values = np.arange(16) % 2, noise(31, 40) + noise(16, 31, 40, seed=1) / 2
    values[:, 30, 0] += 9 * ill
    fit = api.fit(scans := cohort(values), method="procrustes", scheme="whole", frames="0:30")
    design = people(Family_ID=np.arange(16) // 2, ill=ill)
    (row,) = api.group(api.apply(scans, fit), behavior=design, target="ill")
    assert (row["map"], row["p"]) == ("#31", 2 / 2**8)


def test_groups_that_aligned_unequally_well_are_refused_in_every_format():
    ill, shared = np.arange(16) % 2, noise(41, 20)
    people(ill=ill).to_csv("people.csv", index=False)
    design = {"behavior": "people.csv", "target": "ill", "permutations": 199}
    maps = cohort(10 * shared[40:] + noise(16, 1, 20, seed=2), "task")

    def fitted(spread, rows=40):
        values = shared[:rows] + noise(16, rows, 20, seed=1) * (1 + spread * ill)[:, None, None] / 2
        return api.fit(cohort(values), method="ridge", scheme="whole", penalty=1, force=True)

    assert not api.group(api.apply(maps, fitted(0)), **design)[0]["surviving"]
    aligned = list(api.apply(maps, fit := fitted(2)))
    assert api.group(aligned, force=True, **design)[0]["surviving"]
    gains = np.median(np.abs(api.as_matrix(fit, "s0") @ np.ones(20)))
    assert dict(aligned[0].alignment.quality)["broad"] == pytest.approx(gains, rel=1e-3)
    api.write(aligned, "all.h5"), api.write(aligned, "folder/", "npy")
    for scans in ("all.h5", "folder/", api.apply(aligned, fit, reverse=True, to="s1")):
        with pytest.raises(api.HatoolsError, match="aligned unequally well"):
            api.group(scans, **design)
    line = "ha-convert all.h5 | ha-group --behavior people.csv --target ill -o none.h5"
    fails(line, "aligned unequally well", "--force")
    assert not Path("none.h5").exists()
    save("s0_a.dscalar.nii", noise(1, 20), patch(20), cifti2.ScalarAxis(["a"]))
    api.write([replace(*api.read("s0_a.dscalar.nii"), alignment=aligned[0].alignment)], "cifti/")
    assert api.read("cifti/")[0].alignment == aligned[0].alignment
    with pytest.raises(api.HatoolsError, match="no record of how well"):
        api.group(api.apply(maps, fitted(0, rows=6)), **design)


def test_only_the_effects_go_back_whatever_the_file_is_called(caplog):
    caplog.set_level("INFO", "hatools")
    fit = api.fit(
        cohort(noise(30, 40) + noise(6, 30, 40, seed=1)), method="procrustes", scheme="whole"
    )
    maps = list(api.apply(cohort(noise(6, 2, 40, seed=2), "b"), fit))
    group = api.group(maps, output="g.h5").maps
    api.write(api.read("g.h5"), "other.tsv")
    (effects,) = api.apply(group.within(0, 2), fit, reverse=True, to="s1")
    assert "only the effects" not in caplog.text
    (stored,) = api.read("other.tsv")
    for scan in (
        "other.tsv",
        stored.renamed("s1", "mine"),
        replace(stored, map_names=()),
        replace(stored, map_names=tuple("abcdef")),
        replace(stored.renamed("s1", "mine"), history=()),
        api.group(maps, "mean").maps,
    ):
        (back,) = api.apply(scan, fit, reverse=True, to="s1")
        assert back.load() == pytest.approx(effects.load(), abs=1e-4)
    assert "only the effects go through" in caplog.text
    with pytest.raises(api.HatoolsError, match="only a group's t or p"):
        list(api.apply(group.within(2, 4), fit, reverse=True))
    alone = replace(fit, subjects=())
    for call in (
        lambda: api.apply(maps, alone),
        lambda: api.as_matrix(alone, "s1"),
        lambda: api.report({}, "r.html", fit={"a": alone}),
    ):
        with pytest.raises(api.HatoolsError, match="holds a template alone"):
            call()
