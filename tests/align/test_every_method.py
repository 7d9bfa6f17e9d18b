"""Every method through the files and commands that users have."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    block,
    fails,
    load,
    patch,
    run,
    save,
    save_atlas,
    save_movie,
    save_task,
    scans,
    table,
    zscore,
)

from hatools import api
from hatools.align.features.extract import Features
from hatools.align.local.hybrid import hybrid_blocks, hybrid_plan
from hatools.align.methods import METHODS, method_class
from hatools.align.methods.base import Blended

BRAIN = block(shape=(4, 4, 3))
FIT = "ha-fit --features response --train run-1"


def fit(method, pattern="s*.nii", output="x.h5", template=None, force=False, **given):
    given = {"components": 4, **given} if method == "cae" else given
    settings = api.FitSettings("response", method, **{"scheme": "whole", **given})
    chosen = {"template": template} if template else {"settings": settings}
    labels = "labels.tsv" if method_class(method).labelled else None
    return api.fit(
        api.read(Path().glob(pattern)), output, train="run-1", force=force, labels=labels, **chosen
    )


def aligned(transforms, pattern="s*.nii", **options):
    return list(api.apply(api.read(Path().glob(pattern)), transforms, **options))


@pytest.mark.parametrize("method", METHODS)
def test_noise_scores_at_chance_on_held_out_frames(method):
    save_task(BRAIN, signal=0)
    result = aligned(fit(method, force=True))
    (row,) = api.isc(result)
    assert row["run"] == "run-2" and abs(row["isc"]) < 0.15 and row["matching"] < 4 * row["chance"]
    assert abs(api.decode(result, "labels.tsv")[-1]["accuracy"] - 0.25) < 0.09


@pytest.mark.parametrize("method", [name for name in METHODS if name != "identity"])
def test_a_new_subject_joins_and_data_go_there_and_back(method):
    # LocalProblem methods cannot undo a mixing of the whole region.
    (save_movie if method in ("cae", "ot") else save_task)(BRAIN)
    first = fit(method, "s[1-4]*.nii")
    later = fit(method, "s5*.nii", "y.h5", template=first)
    assert later.settings == first.settings and later.template is None
    both = aligned(first, "s[1-4]_run-2*") + aligned(later, "s5_run-2*")
    series = [scan.load() for scan in both]
    assert np.mean(series[-1] * zscore(sum(series[:-1]))) > 0.3
    (back,) = api.apply(
        aligned(later, "s5_run-2*", zscore=not method_class(method).is_linear(later.settings)),
        later,
        reverse=True,
    )
    assert np.mean(back.load() * zscore(load("s5_run-2.dtseries.nii"))) > 0.3
    (moved,) = aligned(first, "s1_run-2*", to="s2")
    assert np.mean(moved.load() * zscore(load("s2_run-2.dtseries.nii"))) > 0.2


@pytest.mark.parametrize(
    "method", [name for name in METHODS if name not in ("procrustes", "identity", "deep", "cae")]
)
def test_parcels_and_searchlights_with_dead_columns(method):
    data = save_movie(BRAIN) if method == "ot" else save_task(BRAIN)
    save_atlas("atlas.nii", np.r_[[1] * 20, [2] * 20, [3] * 1, [4] * 3, [0] * 4], BRAIN)
    data = load("s1_run-1.dtseries.nii")
    data[:, 3], data[:, 41:44] = np.nan, 7
    save("s1_run-1.dtseries.nii", data, BRAIN, step=0.72 if method == "ot" else 2)
    blended = issubclass(method_class(method), Blended)
    for given in [{"scheme": "parcels", "atlas": "atlas.nii"}] + blended * [
        {"scheme": "searchlight"}
    ]:
        result = aligned(fit(method, **given), "s*run-2*")
        assert np.isfinite(result[0].load()).all() and api.isc(result)[0]["isc"] > 0.15
    assert result[0].shape[1] == 48 if blended else result[0].space.names[0] == "P1:c1"


def test_choices_come_from_the_training_frames_and_are_recorded():
    save_task(BRAIN)
    assert (
        "validation on the training frames chose"
        in run(f"{FIT} --method gcca s*.nii -o x.h5").stderr
    )
    for path in Path().glob("*run-2*"):
        save(path, np.random.default_rng(0).random((96, 48)), BRAIN)
    run(f"{FIT} --method gcca s*.nii -o y.h5")
    assert Path("x.h5").read_bytes() == Path("y.h5").read_bytes()
    with h5py.File("x.h5") as file:
        settings, tried = (json.loads(file[name][()]) for name in ("settings", "validation"))
    assert 5 <= settings["components"] <= 15 and settings["penalty"] == tried[0]["penalty"]
    assert tried[0]["score"] == pytest.approx(max(row["score"] for row in tried), rel=1e-3)
    assert f"{settings['components']} components" in run("ha-info x.h5").stdout


@pytest.mark.parametrize("method", ["srm", "gcca --select-features 25", "sha --labels labels.tsv"])
def test_subjects_may_have_different_numbers_of_columns(method):
    save_task(None, widths=[30, 45, 200, 60, 50])
    labels = "--labels labels.tsv"
    run(f"mkdir x; {FIT} --method {method} s[1-4]*.npy -o x/a.h5")
    run(f"ha-fit --template x/a.h5 --train run-1 {labels * ('sha' in method)} s5*.npy -o x/b.h5")
    rows = table(f"ha-apply x s*.npy | ha-decode {labels}")
    assert rows[4]["template"] == "out" and min(row["accuracy"] for row in rows) > 0.7
    run("ha-apply x --to s3 s5_run-2.npy -o moved.npy")
    assert np.load("moved.npy").shape == (96, 200)
    fails(f"{FIT} --scheme whole s*.npy -o y.h5", "s2_run-1.npy", "45 columns")


def test_sites_with_their_own_sequences_and_lengths_are_pooled():
    rows = ["subject\trun\tlabel"]
    for site, frames in enumerate((96, 60, 80)):
        names = save_task(None, 3, frames, seed=site, widths=[40] * 3)
        for n in (1, 2, 3):
            run(f"for r in 1 2; do mv s{n}_run-$r.npy site{site}x{n}_run-$r.npy; done")
            rows += [f"site{site}x{n}\t{r + 1}\t{name}" for r in range(2) for name in names[r]]
    Path("labels.tsv").write_text("\n".join(rows))
    labelled = "--train run-1 --labels labels.tsv"
    run(f"mkdir x; ha-fit --method sstl {labelled} site[01]*.npy -o x/a.h5")
    run(f"ha-fit --template x/a.h5 {labelled} site2*.npy -o x/b.h5")
    assert (
        min(row["accuracy"] for row in table("ha-apply x *.npy | ha-decode --labels labels.tsv"))
        > 0.7
    )


@pytest.mark.parametrize("method", ["procrustes", "sync", "srm"])
def test_selection_keeps_the_columns_that_are_shared_in_training(method):
    data, rng = save_movie(BRAIN, noise=0.3), np.random.default_rng(1)
    for (subject, name), values in data.items():
        values[:, slice(24, None) if name == "run-1" else slice(24)] = rng.standard_normal(
            (120, 24)
        )
        save(f"{subject}_{name}.dtseries.nii", values, BRAIN)
    first = fit(
        method,
        "s[1-4]*.nii",
        select_features=16,
        scheme="searchlight" if method == "procrustes" else "whole",
    )
    later = fit(method, "s5*.nii", "y.h5", template=first)
    columns = later.subjects[0].load().get("columns", later.columns)
    assert len(columns) == 16 and columns.max() < 24
    if method == "procrustes":
        run(
            "ha-apply y.h5 s5_run-2* -o a.dtseries.nii; ha-apply y.h5 --reverse a.dtseries.nii -o b.npy"
        )
        assert load("a.dtseries.nii").shape == np.load("b.npy").shape == (120, 16)
        fails(f"{FIT} --select-features 49 s*.nii -o z.h5", "only 48 columns")


def test_hybrid_blocks_have_one_norm_and_the_targets_shape_the_map():
    brain = patch(120)
    save_movie(brain)
    for name, keys in (("a", np.arange(120) // 10), ("b", np.arange(120) % 9)):
        save_atlas(f"{name}.nii", keys + 1, brain)
        run(
            f"ha-fit --features hybrid --train run-1 --target-atlas {name}.nii s[1-4]*.nii -o {name}.h5"
        )
    first, second = (api.read_transforms(f"{name}.h5") for name in "ab")
    responses = Features(zscore(load("s1_run-1.dtseries.nii")).T.astype(np.float32), None).values
    blocks = hybrid_blocks(responses, hybrid_plan(first.template.plan))
    assert [b.shape[1] for b in blocks] == [120, 12]
    np.testing.assert_allclose([np.linalg.norm(b) for b in blocks], 120, rtol=1e-4)
    assert abs(api.as_matrix(first, "s1") - api.as_matrix(second, "s1")).max() > 0.01
    run(
        "mkdir x; mv a.h5 x; ha-fit --template x/a.h5 --train run-1 s5*.nii -o x/new.h5; ha-apply x s*2.dt* -o out.h5"
    )
    matrix = api.as_matrix(api.read_transforms("x/new.h5"), "s5").toarray()
    expected = zscore(zscore(load("s5_run-2.dtseries.nii")) @ matrix.T)
    np.testing.assert_allclose(scans("out.h5")["s5", "run-2"], expected, atol=1e-3)
    before, after = (
        table(f"ha-isc --by-subject {what}")[-1]["isc"] for what in ("s*2.dt*", "out.h5")
    )
    assert after > before + 0.1


def test_refined_targets_ignore_the_order_of_frames():
    brain = patch(120)
    data = save_movie(brain, frames=300)
    save_atlas("t.nii", np.arange(120) // 6 + 1, brain)
    Path("keep.txt").write_text("keep\n" + "1\n" * 300)
    line = "ha-fit --refine-targets --target-atlas t.nii --train run-1"
    run(f"{line} s[1-4]*.nii -o a.h5; ha-fit --template a.h5 --train run-1 s5*.nii -o a5.h5")
    for subject in ("s1", "s5"):
        save(
            f"{subject}_run-1.dtseries.nii",
            np.random.default_rng(0).permutation(data[subject, "run-1"]),
            brain,
        )
    run(f"ha-clean --censor keep.txt s[1-4]*.nii | {line} -o b.h5")
    run("ha-fit --template b.h5 --train run-1 s5*.nii -o b5.h5")
    assert api.template_of(api.read_transforms("a.h5")).shape == (60, 120)
    for pair, subject in ((("a", "b"), "s1"), (("a5", "b5"), "s5")):
        maps = [
            api.as_matrix(api.read_transforms(f"{name}.h5"), subject).toarray() for name in pair
        ]
        np.testing.assert_allclose(*maps, atol=0.02)


@pytest.mark.parametrize(
    ("options", "reason", "status"),
    [
        ("--method srm --scheme searchlight", "cannot be blended", 2),
        ("--method gcca --features hybrid", "leaves components", 2),
        ("--method sha", "--labels", 2),
        ("--method srm --labels labels.tsv", "uses no labels", 2),
        ("--method deep --features connectivity", "nonlinear", 2),
        ("--method ridge --components 3", "keeps the columns", 2),
        ("--penalty 1", "has no --penalty", 2),
        ("--method ot --classic", "published Procrustes", 2),
        ("--method srm --features response --components 49", "48 at most", 1),
        ("--method cae", "convolves volumes", 1),
    ],
)
def test_nonsense_is_refused_with_the_reason(options, reason, status):
    save_task(patch(48), subjects=3)
    fails(f"ha-fit {options} s*.nii -o x.h5", reason, status=status)


def test_the_ranking_makefile():
    from support import ROOT

    save_task(None, widths=[40] * 4, subjects=4, frames=40)
    here = Path.cwd()
    make = f"make -C {ROOT}/examples/rank DATA={here} OUT={here}/out LABELS={here}/labels.tsv"
    run(f"{make} METHODS='gcca sha' CURVES=gcca")
    assert [row["method"] for row in table("cat out/ranking.tsv")][-1] == "unaligned"
    assert {"ranking.png", "gcca+columns+20.tsv", "gcca+frames+20.tsv"} <= {
        p.name for p in Path("out").iterdir()
    }
