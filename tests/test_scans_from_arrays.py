"""`Scan.from_array`: what it takes, where its columns are, and the guards that files have too."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from support import AFFINE, run, save_series, table

from hatools import HatoolsError, Scan, api

POINTS = 3.0 * np.argwhere(np.ones((5, 4, 3)))


def noise(frames=80, columns=60, seed=0):
    return np.random.default_rng(seed).standard_normal((frames, columns))


def viewers(frames=80, columns=60, seed=0):
    shared = noise(frames, columns, seed)
    return [shared + noise(frames, columns, [seed, n + 1]) for n in range(3)]


def hairpin(length=15):
    """A strip two vertices wide, 2 mm a step, folded so that its ends are 1 mm apart."""
    along = np.r_[np.arange(length), np.arange(length)[::-1]]
    points = [(2.0 * x, 2.0 * y, n >= length) for n, x in enumerate(along) for y in (0, 1)]
    return np.array(points), np.arange(len(points) - 2)[:, None] + np.arange(3)


def mask_image():
    inside = np.random.default_rng(0).permutation(120).reshape(6, 5, 4) < 60
    return nib.Nifti1Image(inside.astype("u1"), AFFINE), inside


def test_values_names_and_kinds():
    counts = np.random.default_rng(0).integers(0, 99, (30, 4))
    scan = Scan.from_array(pd.DataFrame(counts, columns=list("abcd")).astype("Int64"), 7, 1, tr=2)
    assert (scan.subject, scan.run, scan.step, scan.space.names) == ("7", "1", 2, tuple("abcd"))
    assert scan.load().dtype == np.float32 and np.array_equal(scan.load(), counts)
    assert Scan.from_array(pd.DataFrame(counts), "s").space == Scan.from_array(counts, "s").space
    maps = Scan.from_array(pd.DataFrame(counts[:2], ["face", "house"]), "s", kind="maps")
    assert (maps.kind, maps.map_names) == ("maps", ("face", "house"))
    edges = np.corrcoef(counts.T)
    half = Scan.from_array(np.triu(edges), "s", kind="connectome")
    assert np.allclose(half.load(), edges) and Scan.from_array(edges, "s").kind == "connectome"
    blanked = np.where(np.arange(30)[:, None] == 4, np.nan, counts)
    assert Scan.from_array(blanked, "s").frames.dropped == (4,)
    assert np.array_equal(Scan.from_array(counts.T, "s", rows="regions").load(), counts)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (np.ones(5), {}, r"subject 's'.*shape \(5,\)"),
        (np.ones((2, 5, 5)), {}, r"subject 's'.*shape \(2, 5, 5\)"),
        (np.ones((5, 5), complex), {}, "real numbers"),
        (pd.DataFrame({"name": ["a", "b"]}), {}, "not a table of numbers"),
        (noise().T, {"coordinates": POINTS}, "subject 's'.*transposed"),
        (noise(60, 200).cumsum(axis=1), {}, "rows may be regions"),
        (noise(columns=59), {"coordinates": POINTS}, "59 columns; expected 60"),
        (noise(), {"coordinates": POINTS.T}, r"shape \(3, 60\)"),
        (noise(), {"coordinates": POINTS / 1000}, "millimetres"),
        (noise(), {"coordinates": POINTS, "mesh": hairpin()}, "only one"),
        (noise(), {"mesh": (hairpin()[0], hairpin()[1] + 1)}, "from 0 to 59"),
        (noise(), {"mesh": (noise(60, 3) / np.linalg.norm(noise(60, 3), axis=1)[:, None], hairpin()[1])}, "spherical"),
        (noise(), {"mask": mask_image()[1]}, "affine"),
        (noise(), {"mask": nib.Nifti1Image(noise(12, 5).reshape(5, 4, 3), AFFINE)}, "graded"),
        (noise(), {"mask": "absent.nii"}, "absent.nii"),
        (noise(), {"tr": 2000}, "seconds"),
        (noise(), {"kind": "connectome"}, "symmetric"),
        (noise(), {"kind": "map"}, "no kind 'map'"),
        (noise(), {"kind": "labels"}, "no kind 'labels'"),
        (noise(columns=2), {"columns": ["a", "a"]}, "several columns called a"),
    ],
)  # fmt: skip
def test_bad_input_is_refused(values, options, words):
    with pytest.raises(HatoolsError, match=words):
        Scan.from_array(values, "s", **options)


@pytest.mark.parametrize("place", ["coordinates", "mesh", "mask"])
def test_places_survive_files_and_pipes(place):
    given = {"coordinates": POINTS, "mesh": hairpin(), "mask": mask_image()[0]}[place]
    scans = [Scan.from_array(x, n, "a", tr=2, **{place: given}) for n, x in enumerate(viewers())]
    api.write(scans, "all.h5")
    api.write(scans, "folder/")
    run("ha-fit --features response all.h5 -o x.h5; ha-apply x.h5 folder/*.npy | cat > piped.bin")
    expected = api.apply(scans, api.fit(scans, features="response"))
    for ours, stored, piped in zip(
        expected, api.read("all.h5"), api.read("piped.bin"), strict=True
    ):
        assert ours.space == stored.space == piped.space and piped.step == 2
        assert np.allclose(ours.load(), piped.load(), atol=1e-4)


def mixing(radius, columns=60, **place):
    scans = [Scan.from_array(x, n, **place) for n, x in enumerate(viewers(columns=columns))]
    return (
        api.as_matrix(
            api.fit(scans, features="response", method="procrustes", radius=radius), "0"
        ).toarray()
        != 0
    )


def test_searchlights_are_in_millimetres_and_follow_the_mesh():
    apart = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
    assert 3 < apart[mixing(3.5, coordinates=POINTS)].max() <= 7
    points, triangles = hairpin()
    assert mixing(3, coordinates=points)[:2, -2:].any()
    on_mesh = mixing(3, mesh=(points, triangles))
    assert on_mesh[0, 2] and not on_mesh[:10, -10:].any()
    arrays = [nib.gifti.GiftiDataArray(points.astype("f4"), "pointset")]
    arrays += [nib.gifti.GiftiDataArray(triangles.astype("i4"), "triangle")]
    nib.GiftiImage(darrays=arrays).to_filename("white.surf.gii")
    nilearn = SimpleNamespace(coordinates=points, faces=triangles)
    for both in (
        ("white.surf.gii", (points, triangles)),
        SimpleNamespace(parts={"right": nilearn, "left": nilearn}),
    ):
        assert np.array_equal(mixing(3, 120, mesh=both), np.kron(np.eye(2), on_mesh))


def test_a_masks_columns_are_in_numpys_order():
    image, inside = mask_image()
    volumes = noise(120, 20).reshape(6, 5, 4, 20)
    api.write([Scan.from_array(volumes[inside].T, "s", mask=image)], "s.nii.gz")
    assert np.allclose(nib.load("s.nii.gz").get_fdata(), volumes * inside[..., None], atol=1e-6)


def test_columns_are_matched_by_their_coordinates():
    scans = [Scan.from_array(x, n, coordinates=POINTS) for n, x in enumerate(viewers())]
    fitted = api.fit(scans, features="response")
    turned = Scan.from_array(viewers()[0][:, ::-1], 0, coordinates=POINTS[::-1])
    expected, found = (next(api.apply([scan], fitted)).load() for scan in (scans[0], turned))
    assert np.allclose(found[:, ::-1], expected, atol=1e-5)
    with pytest.raises(HatoolsError, match=r"subject '0'.*60 of the coordinates"):
        next(api.apply([Scan.from_array(viewers()[0], 0, coordinates=POINTS + 1)], fitted))


def test_the_same_array_cannot_count_twice():
    first, second, _ = viewers()
    with pytest.raises(HatoolsError, match="same data"):
        api.isc([Scan.from_array(x, n) for n, x in enumerate([first, second, first.copy()])])


def test_unnamed_runs_are_told_apart_by_their_data():
    data = viewers(frames=200)
    train, test, whole = (
        [Scan.from_array(x[part], n, coordinates=POINTS) for n, x in enumerate(data)]
        for part in (slice(100), slice(100, None), slice(None))
    )
    fitted = api.fit(train, features="response")
    assert [next(api.apply(s, fitted)).was_trained_on for s in (train, test)] == [True, False]
    with pytest.raises(HatoolsError, match="fitted on"):
        api.isc(api.apply(train, fitted))
    held_out, within = (api.isc(api.apply(s, fitted))[0] for s in (test, whole))
    assert within["isc"] == pytest.approx(held_out["isc"], abs=0.01)


def test_rows_that_were_fitted_as_a_series_are_known_as_maps():
    data = viewers()
    series = [Scan.from_array(x[:60], n) for n, x in enumerate(data)]
    api.fit(series, "x.h5", features="response", scheme="whole", method="procrustes")

    def maps(*rows):
        return [Scan.from_array(x[list(rows)], n, "new", kind="maps") for n, x in enumerate(data)]

    with pytest.raises(HatoolsError, match="fitted on these maps"):
        api.transfer(maps(7, 3), "x.h5")
    with pytest.raises(HatoolsError, match="fitted on these frames"):
        api.isc(api.apply(maps(7, 3, 50), "x.h5"))
    with pytest.raises(HatoolsError, match="fitted on these data"):
        api.group(api.apply(maps(7), "x.h5"))
    rows = api.transfer(maps(7, 70), "x.h5", by_map=True)
    assert {row["map"] for row in rows[:-1]} == {"#2"}


def test_statistics_equal_those_of_files():
    data = save_series()
    scans = [Scan.from_array(values, *name) for name, values in data.items()]
    (expected,) = table("ha-connectome *.npy | ha-i2c2")
    assert api.i2c2(api.connectomes(scans))[0]["i2c2"] == pytest.approx(expected["i2c2"])
    edges = [Scan.from_array(np.corrcoef(values.T), *name) for name, values in data.items()]
    assert api.i2c2(edges)[0]["i2c2"] == pytest.approx(expected["i2c2"], abs=1e-5)
