"""`--transform` and several atlases: one process gives what the pipes do."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from support import block, contents, fails, patch, run, save, save_atlas, save_movie, zscore

from hatools import api
from hatools.errors import HatoolsError
from hatools.io.metadata.header import header_of

STORED = Path(__file__).parents[1] / "stored/v2"
ROTATIONS = {"method": "procrustes", "features": "response", "passes": 1}
rng = np.random.default_rng(0)


def assert_same(found, expected):
    for ours, theirs in zip(api.read(found), api.read(expected), strict=True):
        assert header_of(ours) == header_of(theirs)
        np.testing.assert_allclose(ours.load(), theirs.load(), atol=2e-6)


@pytest.fixture
def study():
    save_movie(brain := patch(120), subjects=3, frames=50)
    save_atlas("wide.dlabel.nii", np.arange(120) // 20 + 1, brain)
    save_atlas("more/half.dlabel.nii", np.arange(120) // 12 % 5, brain)
    Path("xfm").mkdir()
    api.fit(sorted(Path().glob("s*.nii")), train="run-1", output="xfm/x.h5", **ROTATIONS)


def test_one_command_writes_what_the_pipe_does(study):
    first, second = "--atlas wide.dlabel.nii", "--atlas more/half.dlabel.nii"
    run(
        f"set -e; ha-apply xfm --frames 5:45 s*.nii > aligned.h5\n"
        f"ha-parcellate {first} aligned.h5 | ha-connectome --fisher-z -o wide.h5\n"
        f"ha-parcellate {second} aligned.h5 | ha-connectome --fisher-z -o half.h5\n"
        f"ha-connectome --targets wide.dlabel.nii aligned.h5 -o fine.h5\n"
        "given='--transform xfm --frames 5:45 s*.nii'\n"
        f"ha-connectome $given {first} {second} --fisher-z -o one-{{atlas}}.h5\n"
        f"ha-parcellate $given {first} {second} -o {{atlas}}-means/\n"
        "ha-connectome $given --targets wide.dlabel.nii -o one-fine.h5"
    )
    for name in "wide", "half", "fine":
        assert_same(f"one-{name}.h5", f"{name}.h5")
    api.write(api.connectomes(Path("half-means").glob("*.nii"), fisher_z=True), "again.h5")
    assert_same("again.h5", "half.h5")
    assert [scan.was_trained_on for scan in api.read("one-wide.h5")] == [True, False] * 3


def test_a_pipe_is_read_once_for_all_atlases(study):
    atlases = "--atlas wide.dlabel.nii --atlas more/half.dlabel.nii"
    run(f"ha-apply xfm s*.nii | ha-connectome {atlases} -o {{atlas}}.h5")
    run(f"ha-clean --detrend s*.nii | ha-parcellate --transform xfm {atlases} -o c-{{atlas}}.h5")
    assert [scan.shape for scan in api.read("c-half.h5")] == [(50, 4)] * 6
    direct = api.connectomes(Path().glob("s*.nii"), transform="xfm", atlas="more/half.dlabel.nii")
    api.write(direct, "direct.h5")
    assert_same("half.h5", "direct.h5")


def test_several_atlases_need_outputs_of_their_own(study):
    both = ["wide.dlabel.nii", "more/half.dlabel.nii"]
    fails(f"ha-parcellate s*.nii --atlas {both[0]} --atlas {both[1]}", "-o {atlas}.h5", status=2)
    Path("wide").mkdir()
    before = set(Path().rglob("*"))
    for output, options, words in [
        ("x.h5", {"atlas": both}, "an output of its own"),
        ("d/", {"atlas": both}, "an output of its own"),
        ("{atlas}.h5", {"atlas": [*both, "wide.nii"]}, "wide.nii have one name"),
        ("{atlas}.h5", {"atlas": both, "atlas_labels": "names.tsv"}, "a single `atlas`"),
        ("{atlas}/x.h5", {"atlas": both}, "no folder half"),
        ("{atlas}.h5", {}, "no atlas"),
        ("x.h5", {"atlas": "yeo7", "targets": "yeo7"}, "without `targets`"),
        ("xfm/x.h5", {"atlas": both[0], "transform": "xfm"}, "also an input"),
    ]:
        with pytest.raises(HatoolsError, match=words):
            api.write(api.connectomes(Path().glob("s*.nii"), **options), output)
    assert set(Path().rglob("*")) == before


def test_messages_say_which_atlas_has_a_poorly_covered_parcel():
    data = np.random.default_rng(1).standard_normal((30, 40))
    data[:, :8] = 0
    save("s1_a.dtseries.nii", data, brain := patch(40))
    save_atlas("small.dlabel.nii", np.arange(40) // 10 + 1, brain)
    save_atlas("large.dlabel.nii", np.arange(40).clip(max=6) // 6, brain)
    line = "ha-parcellate s1_a* --atlas small.dlabel.nii --atlas large.dlabel.nii -o {atlas}.h5"
    said = run(line).stderr
    assert "left out: 8 in" in said
    assert "parcels of small.dlabel.nii set to NaN: 1" in said and "of large" not in said


@pytest.mark.parametrize("frames", [40, 330, 700])
def test_means_equal_the_matrix_with_gaps_and_any_threads(frames):
    """Raw values, dead and unaligned columns, a censored frame, and tiles that no parcel needs."""
    brain = patch(700) + block()
    data = (10_000 + 50 * rng.standard_normal((2, frames, len(brain)))).astype(np.float32)
    for subject, values in enumerate(data):
        save(f"s{subject}_a.dtseries.nii", values, brain)
    runs = sorted(Path().glob("s*.nii"))
    fit = api.fit(runs, structures="cortex", force=True, output="x.h5", **ROTATIONS)
    data[0, :, 3], data[0, 7, 12], data[0, :, 20:39] = 5, np.nan, 0
    save("s0_b.dtseries.nii", data[0], brain)
    keys = np.concatenate([np.arange(100) // 20 + 1, np.zeros(600, int), np.full(48, 6)])
    save_atlas("atlas.nii", keys, brain)

    kept = np.arange(frames) != 9
    live = np.ptp(data[0], axis=0) > 0
    inputs = np.zeros((frames - 1, len(brain)))
    inputs[:, live] = zscore(data[0][kept][:, live])
    inputs[:, :700] = inputs[:, :700] @ api.as_matrix(fit, "s0").T
    aligned = zscore(inputs[:, live])
    expected = np.stack([aligned[:, keys[live] == key].mean(axis=1) for key in range(1, 7)], 1)
    expected[:, 1] = np.nan
    scans = [api.read("s0_b.dtseries.nii")[0].keeping(kept)]
    (means,) = api.parcellate(scans, "atlas.nii", transform=fit)
    np.testing.assert_allclose(means.load(), expected, atol=2e-6)
    whole = next(api.apply(scans, fit)).load()
    np.testing.assert_allclose(whole[:, live], aligned, atol=1e-5)
    assert not whole[:, ~live].any()
    if frames == 330:
        line = "ha-parcellate --transform x.h5 --atlas atlas.nii s0_b*"
        run(f"{line} --threads 1 -o 1.h5 && {line} --threads 3 -o 3.h5")
        np.testing.assert_equal(contents("1.h5"), contents("3.h5"))


@pytest.mark.parametrize("name", ["procrustes", "classic", "hybrid", "subspace", "srm"])
def test_every_kind_of_transform(name):
    path, fit = STORED / "s1_run-2.dtseries.nii", STORED / f"transforms/{name}.h5"
    aligned = (scan := next(api.apply(path, fit))).load()
    if name == "srm":
        (connectome,) = api.connectomes(path, transform=fit)
        np.testing.assert_allclose(connectome.load(), np.corrcoef(aligned.T), atol=1e-5)
        for parcels in "atlas", "targets":
            with pytest.raises(HatoolsError, match=r"once aligned.*gives components"):
                list(api.connectomes(path, transform=fit, **{parcels: "yeo7"}))
    else:
        keys = np.arange(aligned.shape[1]) % 3
        api.write([scan], "aligned.dtseries.nii")
        save_atlas("atlas.nii", keys, nib.load("aligned.dtseries.nii").header.get_axis(1))
        (means,) = api.parcellate(path, "atlas.nii", transform=fit)
        expected = [aligned[:, keys == key].mean(axis=1) for key in (1, 2)]
        np.testing.assert_allclose(means.load().T, expected, atol=1e-6)
