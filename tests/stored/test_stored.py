"""Files that earlier releases wrote open whole, and give what they gave.

`make.py` and `make_optional.py` wrote them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from support import contents, load, scans, table, zscore

from hatools import api
from hatools.io.inputs import Reader
from hatools.io.store import model_file, transform_file

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
TRANSFORMS = [path for folder in VERSIONS for path in sorted(folder.glob("transforms/*.h5"))]
OPTIONAL = Path(__file__).parent / "optional"
TRAINING, LATER = (OPTIONAL / f"s4_run-{number}.dtseries.nii" for number in (1, 2))


def assert_within(old, new):
    """Later releases may add fields to any JSON object."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert_within(value, new[name])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_within(*pair)
    else:
        assert old == new


def assert_nothing_lost(stored, rewritten):
    before, after = contents(stored), contents(rewritten)
    assert before.keys() <= after.keys()
    for name, values in before.items():
        if name in ("settings", "history", "header"):
            for old, new in zip(np.ravel(values), np.ravel(after[name]), strict=True):
                assert_within(json.loads(old), json.loads(new))
        else:
            np.testing.assert_array_equal(after[name], values, name)


@pytest.mark.parametrize("path", TRANSFORMS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_transforms(path):
    folder, name, fitted = path.parent.parent, path.stem, api.read_transforms(path)
    transform_file.write(fitted, Path("again.h5"))
    assert_nothing_lost(path, "again.h5")
    expected = np.load(folder / "expected.npz")
    (aligned,) = api.apply(api.read(folder / "s1_run-2.dtseries.nii"), fitted)
    (back,) = api.apply([aligned], fitted, reverse=True)
    np.testing.assert_allclose(aligned.load(), expected[f"{name}-aligned"], atol=1e-3)
    np.testing.assert_allclose(back.load(), expected[f"{name}-back"], atol=1e-3)
    if name != "classic":
        training = api.read(
            folder / "s3_run-1.dtseries.nii", frames=(0, 6 if name == "subspace" else None)
        )
        labels = folder / "labels.tsv" if name == "sstl" else None
        later = api.fit(training, "later.h5", template=fitted, force=True, labels=labels)
        (joined,) = api.apply(api.read(folder / "s3_run-2.dtseries.nii"), later)
        assert np.mean(joined.load() * expected[f"{name}-joined"]) > 0.97


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_scans_sidecars_streams_and_models(folder):
    for name in ("aligned.h5", "edges.h5"):
        api.write(api.read(folder / name), "again.h5")
        assert_nothing_lost(folder / name, "again.h5")
    (expected,) = table(f"cat {folder}/info.tsv")
    assert table(f"cd {folder}; ha-info aligned.h5") == [expected]
    for scan in (*api.read(folder / "a.npy"), *api.read(folder / "a.ptseries.nii")):
        assert (scan.subject, scan.run, scan.step) == ("s1", "run-2", 2)
        assert scan.alignment.transform == expected["transform"] and len(scan.space.names) == 4
        means = scans(folder / "aligned.h5")["s1", "run-2"].reshape(24, 4, 8).mean(axis=2)
        np.testing.assert_allclose(scan.load(), means, atol=1e-5)
    (connectome,) = (scan.load() for scan in Reader().read([folder / "stream.bin"]))
    np.testing.assert_allclose(
        connectome, np.corrcoef(load(folder / "s1_run-1.dtseries.nii").T), atol=1e-5
    )
    model_file.write(model_file.read(folder / "model.h5"), Path("again.h5"))
    assert_nothing_lost(folder / "model.h5", "again.h5")
    found = table(f"ha-predict {folder}/edges.h5 --load-model {folder}/model.h5")
    for row, before in zip(found, table(f"cat {folder}/predictions.tsv"), strict=True):
        assert row == pytest.approx(before, abs=1e-3, nan_ok=True)


def assert_gives(name, scans, fitted):
    expected = np.load(OPTIONAL / "expected.npz")[name]
    np.testing.assert_allclose(next(api.apply(scans, fitted)).load(), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["template", "template-components", "checked", "networks"])
def test_a_fit_is_written_again_whole(name):
    transform_file.write(api.read_transforms(OPTIONAL / f"{name}.h5"), Path("again.h5"))
    assert_nothing_lost(OPTIONAL / f"{name}.h5", "again.h5")


@pytest.mark.parametrize("name", ["template", "template-components"])
def test_a_template_alone_gives_what_its_fit_gave(name):
    assert api.info(OPTIONAL / f"{name}.h5")[0]["trained_on"] == "3 subjects"
    assert_gives(name, LATER, api.fit(TRAINING, template=OPTIONAL / f"{name}.h5"))


def test_a_check_and_a_newcomers():
    joined = api.fit(TRAINING, template=OPTIONAL / "checked.h5")
    for name, fitted in (("check", OPTIONAL / "checked.h5"), ("newcomer", joined)):
        rows = zip(api.info(fitted, fit=True), table(f"cat {OPTIONAL}/{name}.tsv"), strict=True)
        for row, before in rows:
            assert {column: row[column] for column in before} == pytest.approx(before, abs=1e-2)


def test_what_became_of_networks():
    fitted = api.read_transforms(OPTIONAL / "networks.h5")
    assert [sum(own.networks) for own in fitted.subjects] == [1, 1]
    assert_gives("networks", OPTIONAL / "s1_run-2.dtseries.nii", fitted)


@pytest.mark.parametrize("name", ["fine.h5", "fine.npy", "fine.dpconn.nii"])
def test_a_fine_connectome(name):
    (scan,), series = api.read(OPTIONAL / name), zscore(load(TRAINING))
    means = zscore(series.reshape(48, 4, 4).mean(axis=2))
    assert (scan.subject, scan.targets.names) == ("s4", ("P1", "P2", "P3", "P4"))
    np.testing.assert_allclose(scan.load(), means.T @ series / 48, atol=1e-5)


def test_coordinates_and_a_mesh():
    scattered, surface = api.read(OPTIONAL / "placed.h5")
    mesh, points = surface.space.structures[0].mesh, np.r_[np.eye(3), np.zeros((1, 3))]
    assert np.array_equal(scattered.space.coordinates, points)
    assert np.array_equal(mesh.points, points) and mesh.triangles.tolist() == [[0, 1, 2], [1, 2, 3]]
    np.testing.assert_array_equal(surface.load(), load(TRAINING)[:, :4])


def test_a_sidecars_entities_name_the_file_in_a_folder():
    api.convert(OPTIONAL / "bids.npy", "out/", "cifti")
    found = load("out/sub-4/func/sub-4_task-a_space-fsLR_den-91k_bold.dtseries.nii")
    np.testing.assert_array_equal(found, load(TRAINING)[:, :4])


@pytest.mark.parametrize("name", ["quality.h5", "labels.h5"])
def test_scans_are_written_again_whole(name):
    api.write(api.read(OPTIONAL / name), "again.h5")
    assert_nothing_lost(OPTIONAL / name, "again.h5")


@pytest.mark.parametrize("name", ["quality.h5", "quality.npy", "quality.dtseries.nii"])
def test_an_aligned_scan_has_its_fits_quality(name):
    (scan,), checked = api.read(OPTIONAL / name), table(f"cat {OPTIONAL}/check.tsv")[0]
    assert dict(scan.alignment.quality) == pytest.approx({"check": checked["aligned"]}, abs=1e-3)
    (again,) = api.apply(OPTIONAL / "s1_run-2.dtseries.nii", OPTIONAL / "checked.h5")
    assert scan.alignment == again.alignment
    np.testing.assert_allclose(scan.load(), again.load(), atol=1e-3)


@pytest.mark.parametrize("name", ["labels.h5", "labels.npy", "labels.dlabel.nii"])
def test_labels_have_their_keys_names_and_colours(name):
    (scan,), names = api.read(OPTIONAL / name), ["???", "P1", "P2", "P3", "P4"]
    assert (scan.kind, scan.map_names) == ("labels", ("atlas",))
    assert scan.label_tables == (tuple((*entry, (0, 0, 0, 1)) for entry in enumerate(names)),)
    np.testing.assert_array_equal(scan.load(), [np.arange(16) // 4 + 1])
