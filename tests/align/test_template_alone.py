"""A template to share: it holds nothing of any one person, and serves newcomers as its fit does."""

import doctest
import getpass
import socket
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from support import block, contents, fails, load, patch, run, save, save_atlas, save_task

from hatools import Scan, api
from hatools.align import sharing
from hatools.align.methods import METHODS

IDS = ["zelda7001", "yusuf7002", "xenia7003", "walt7004"]
FOLDER = "locked-ward"
PARCELS = {"scheme": "parcels", "atlas": f"{FOLDER}/{IDS[0]}-atlas.nii"}
RESPONSE, FEW = {"features": "response"}, {"components": 3, "penalty": 1}
LABELS = {"labels": f"{FOLDER}/labels.tsv", "penalty": 1}
FITS = {
    "connectivity": {},
    "refined": {"refine_targets": True, "target_atlas": PARCELS["atlas"]},
    "auto": RESPONSE,
    "hybrid": {"features": "hybrid", "method": "ridge", "penalty": 1, "select_features": 24},
    "identity": {"method": "identity"},
    "procrustes": RESPONSE | PARCELS | {"method": "procrustes"},
    **{name: RESPONSE | {"method": name, "penalty": 0.1} for name in ("regularized", "promises")},
    "ot": RESPONSE | {"method": "ot", "penalty": 0.1},
    "srm": PARCELS | {"method": "srm", "components": 3},
    **{name: {"method": name, "components": 3} for name in ("detsrm", "svd")},
    "gcca": FEW | {"method": "gcca", "select_features": 20},
    "kernel": FEW | {"method": "kernel", "kernel": "linear"},
    **{name: LABELS | {"method": name} for name in ("sha", "ldha", "sstl")},
    **{name: FEW | {"method": name} for name in ("deep", "cae")},
}
# Every part that such a file may have. Add one only when it is known to be nobody's own.
PARTS = {"settings", "history", "template_identity", "space", "columns", "tiling", "components"}
PARTS |= {"shared", "template"}


def save_cohort(monkeypatch, frames=40):
    """Four subjects with distinctive names in a distinctive folder, and a newcomer."""
    with monkeypatch.context() as inside:
        inside.chdir(Path(FOLDER).mkdir() or FOLDER)
        save_task(brain := block(shape=(4, 4, 2)), frames=frames, signal=2)
        save_atlas(f"{IDS[0]}-atlas.nii", np.arange(32) // 8 + 1, brain)
        for number, name in enumerate(IDS, 1):
            Path(f"s{number}_run-1.dtseries.nii").rename(f"{name}_run-1.dtseries.nii")
    return [Path(FOLDER, f"{name}_run-1.dtseries.nii").absolute() for name in IDS]


def assert_nothing_personal(path, whole):
    fit = api.read_transforms(whole)
    marks = [stretch.mark[:12] for own in fit.subjects for stretch in own.training]
    secrets = [*IDS, FOLDER, *(own.identity for own in fit.subjects), *marks, whole, ".nii", ".tsv"]
    secrets += [name for name in (getpass.getuser(), socket.gethostname()) if len(name) > 6]
    assert [word for word in secrets if word.encode() in Path(path).read_bytes()] == []
    with h5py.File(path) as file:
        assert set(file.attrs) == {"format", "format_version", "written_by", "checksum"}
        assert file.visititems(lambda name, item: name if item.attrs else None) is None
    arrays = contents(path)
    assert {name.split("/")[0] for name in arrays} <= PARTS
    assert not [name for name in arrays if "site" in name or "noise" in name]


def assert_no_series_of(path, series):
    """No stored row or column follows one of anybody's own, which are frames x columns."""
    own = np.hstack(series)
    own = own[:, own.std(axis=0) > 0]
    for name, array in contents(path).items():
        if np.ndim(array) > 1 and len(own) in array.shape:
            rows = np.moveaxis(array, array.shape.index(len(own)), -1).reshape(-1, len(own))
            rows = rows[rows.std(axis=1) > 0]
            assert np.abs(np.corrcoef(rows, own.T)[: len(rows), len(rows) :]).max() < 0.99, name


def assert_serves_as_the_fit(training, later, **options):
    fits = [api.fit(training, template=name, **options) for name in ("whole.h5", "alone.h5")]
    old, new = (next(api.apply(later, each)) for each in fits)
    assert (old.alignment.template, old.space) == (new.alignment.template, new.space)
    assert old.alignment.transform == new.alignment.transform
    np.testing.assert_allclose(new.load(), old.load(), atol=1e-5)


def test_every_method_is_tried():
    tried = {options.get("method", "auto") for options in FITS.values()}
    assert tried | {"sync"} == set(METHODS)


@pytest.mark.parametrize("name", FITS)
def test_nothing_personal_and_the_same_transforms(name, monkeypatch):
    paths = save_cohort(monkeypatch)
    api.fit(paths, "whole.h5", **FITS[name])
    api.convert("whole.h5", "alone.h5", template=True)
    assert_nothing_personal("alone.h5", "whole.h5")
    assert_no_series_of("alone.h5", list(map(load, paths)))
    labels, runs = FITS[name].get("labels"), [f"{FOLDER}/s5_run-{n}.dtseries.nii" for n in (1, 2)]
    # Another order of labels makes another site, as every newcomer's is to a template alone.
    assert_serves_as_the_fit(runs[name == "sstl"], runs[1], labels=labels)


def test_the_commands(monkeypatch):
    paths = save_cohort(monkeypatch)
    api.fit(paths, "whole.h5", method="srm", components=3)
    run(f"ha-convert {Path('whole.h5').absolute()} --template -o alone.h5")
    assert_nothing_personal("alone.h5", "whole.h5")
    (row,) = api.info("alone.h5")
    assert row["kind"].startswith("template, srm") and row["trained_on"] == "4 subjects"
    assert row["template"] == api.info("whole.h5")[0]["template"]
    fails(f"ha-apply alone.h5 {paths[0]} -o x.h5", "a template alone", "--template")
    with pytest.raises(api.HatoolsError, match="no time-locking with the template"):
        api.fit(f"{FOLDER}/s5_run-2.dtseries.nii", template="alone.h5")
    api.convert("whole.h5", "some.h5", exclude=IDS[0])
    with pytest.raises(api.HatoolsError, match="who built the template"):
        api.convert("some.h5", "x.h5", template=True)


@pytest.mark.parametrize(
    ("count", "options", "said"),
    [
        (2, {}, "mean of 2 subjects"),
        (3, FEW | {"method": "kernel"}, "holds each subject's training frames"),
        (3, FEW | {"method": "sync"}, "holds each subject's training frames"),
        (3, RESPONSE | {"classic": True}, "holds no template"),
    ],
)
def test_a_template_that_is_somebodys_data_is_refused(count, options, said, monkeypatch):
    fitted = api.fit(save_cohort(monkeypatch)[:count], **options)
    with pytest.raises(api.HatoolsError, match=said):
        api.convert(fitted, "alone.h5", template=True)
    assert not Path("alone.h5").exists()


@pytest.mark.parametrize("method", ["procrustes", "ridge", "regularized", "promises", "ot"])
def test_columns_that_one_or_two_subjects_have_are_blank(method, monkeypatch):
    series = list(map(load, paths := save_cohort(monkeypatch)))
    for number, (path, values) in enumerate(zip(paths, series, strict=True)):
        values[:, :3][:, :number] = 0  # So these have one, two and three subjects.
        save(path, values, block(shape=(4, 4, 2)))
    penalty = None if method == "procrustes" else 0.1
    fitted = api.fit(paths, features="response", method=method, penalty=penalty)
    api.convert(fitted, "alone.h5", template=True)
    before, after = api.template_of(fitted), api.template_of(api.read_transforms("alone.h5"))
    assert before[:, :2].any(axis=0).all() and not after[:, :2].any()
    np.testing.assert_array_equal(after[:, 2:], before[:, 2:])


@pytest.mark.parametrize("options", [{}, {"method": "srm", "components": 3}], ids=str)
def test_maps_lose_the_subject_in_their_names_and_still_pair(options):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((24, 60))
    for name in (*IDS, "new"):
        order = rng.permutation(24)
        names = cifti2.ScalarAxis([f"{name}_tfMRI_c{n}_hp200" for n in order])
        values = (shared + rng.standard_normal(shared.shape) / 2)[order]
        save(f"{name}_on-{name}.dscalar.nii", values, patch(60), names)
    api.fit(Path().glob("*7*.nii"), "whole.h5", **options)
    api.convert("whole.h5", "alone.h5", template=True)
    assert_nothing_personal("alone.h5", "whole.h5")
    assert_serves_as_the_fit("new_on-new.dscalar.nii", "new_on-new.dscalar.nii")


def test_a_conditions_number_is_not_taken_for_a_subject():
    assert tuple(doctest.testmod(sharing)) == (0, 2)


def test_nobodys_own_mask_or_surface_is_kept():
    rng = np.random.default_rng(0)
    film, scans = rng.standard_normal((60, 4)), []
    for number, name in enumerate((*IDS, "new")):
        mask = nib.Nifti1Image(np.ones((3, 3, 3 + number)), np.diag([3.0, 3, 3, 1]))
        values = film @ rng.standard_normal((4, size := 27 + 9 * number))
        scans.append(Scan.from_array(values + rng.standard_normal((60, size)), name, mask=mask))
    api.fit(scans[:4], "whole.h5", method="srm", components=3)
    api.convert("whole.h5", "alone.h5", template=True)
    assert not [name for name in contents("alone.h5") if "voxels" in name or "affine" in name]
    assert_serves_as_the_fit(scans[4:], scans[4:])
    Path("all").mkdir()
    api.fit(scans[4:], "all/a.h5", template="alone.h5")
    api.convert("whole.h5", "all/b.h5")
    assert [scan.shape for scan in api.apply(scans, "all")] == [(60, 3)] * 5

    grid = np.arange(25).reshape(5, 5)
    corners = [
        part.ravel() for part in (grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:], grid[1:, 1:])
    ]
    points = np.c_[2 * np.argwhere(grid >= 0), rng.random(25)]
    mesh = points, np.r_[np.transpose(corners[:3]), np.transpose(corners[1:])]
    scans = [Scan.from_array(s.load()[:, :25], s.subject, mesh=mesh) for s in scans]
    api.fit(scans[:4], "whole.h5")
    api.convert("whole.h5", "alone.h5", template=True)
    assert not [name for name in contents("alone.h5") if "points" in name]
    assert_serves_as_the_fit(scans[4:], scans[4:])
    with pytest.raises(api.HatoolsError, match="surface"):
        api.convert(api.fit(scans, method="promises", penalty=0.1), "x.h5", template=True)
