"""Atlases of two hemispheres or on other grids, their names, and their networks."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from support import needs_workbench, patch, run, save, save_atlas

from hatools import Scan, api
from hatools.errors import HatoolsError
from hatools.io.tables.lookup import read_lookup
from hatools.space.networks import networks_in_names

rng = np.random.default_rng(0)
VERTICES = rng.standard_normal((2, 642, 20)).astype(np.float32)
VOLUMES = rng.standard_normal((14, 16, 12, 20)).astype(np.float32)
MASK = np.ones(VOLUMES.shape[:3], np.uint8)
KEYS = np.int16(np.ravel_multi_index(np.indices((36, 42, 30)) // 9, (4, 5, 4)))


def affine(size, corner, flip=1):
    return nib.affines.from_matvec(np.diag([flip * size, size, size]), corner)


def save_volume(path, values, matrix):
    nib.save(nib.Nifti1Image(values, matrix), path)
    return nib.load(path)


def save_labels(path, keys, names):
    if path.endswith(".annot"):
        colours = np.arange(1, 4 * len(names) + 1).reshape(-1, 4)
        return nib.freesurfer.write_annot(path, keys, colours, names)
    table = nib.gifti.GiftiLabelTable()
    for key, name in enumerate(names):
        table.labels.append(nib.gifti.GiftiLabel(key))
        table.labels[-1].label = name
    arrays = [nib.gifti.GiftiDataArray(np.int32(keys), "label")]
    return nib.GiftiImage(darrays=arrays, labeltable=table).to_filename(path)


@pytest.mark.parametrize("size", [642, 2562])
@pytest.mark.parametrize("name", ["{}.aparc.annot", "atlas-a_hemi-{}_dseg.label.gii.gz"])
def test_one_hemispheres_file_brings_the_other(name, size):
    keys = rng.integers(0, 3, (2, size))
    for side, own, values in zip(("lh", "rh"), keys, VERTICES, strict=True):
        save_labels(name.format(side), own, ["Medial_Wall", "a", "b"])
        nib.save(nib.MGHImage(values[:, None, None], np.eye(4)), f"s_1.{side}.mgz")
    (scan,) = api.parcellate(["s_1.lh.mgz", "s_1.rh.mgz"], name.format("rh"))
    assert scan.space.names == ("L_a", "L_b", "R_a", "R_b")
    expected = [
        VERTICES[side, keys[side, :642] == key].mean(0) for side in (0, 1) for key in (1, 2)
    ]
    np.testing.assert_allclose(scan.load().T, expected, atol=1e-5)
    (right,) = api.parcellate("s_1.rh.mgz", name.format("lh"))
    np.testing.assert_allclose(right.load(), scan.load()[:, 2:], atol=1e-6)
    with pytest.raises(HatoolsError, match="built-in atlases are on fs_LR 32k"):
        list(api.parcellate("s_1.rh.mgz"))


def test_an_annotation_whose_table_skips_places():
    def text(words):
        return np.array(len(words) + 1, ">i4").tobytes() + words + b"\0"

    def whole(*numbers):
        return np.array(numbers, ">i4").tobytes()

    # The third vertex has a colour that is in no entry.
    entries = (
        whole(0) + text(b"unknown") + whole(1, 0, 0, 0) + whole(4) + text(b"V1") + whole(9, 0, 0, 0)
    )
    Path("lh.a.annot").write_bytes(
        whole(3, 0, 1, 1, 9, 2, 5, 1, -2, 5) + text(b"") + whole(2) + entries
    )
    nib.save(nib.MGHImage(VERTICES[0, :3, None, None], np.eye(4)), "s_1.lh.mgz")
    (scan,) = api.parcellate("s_1.lh.mgz", "lh.a.annot")
    assert scan.space.names == ("V1",)
    np.testing.assert_allclose(scan.load()[:, 0], VERTICES[0, 1], atol=1e-6)


def test_a_volume_is_resampled_as_nilearn_does(caplog):
    from nilearn.image import resample_to_img

    oblique = affine(2.5, (1, 0, 2))
    oblique[0, 1], oblique[1, 0] = 0.2, -0.2
    keys = KEYS.copy()
    keys[4, 4, 4] = 99
    atlas = save_volume("atlas.nii", keys, affine(1, (0, 0, 0)))
    for grid in (affine(3, (-0.5, -1.5, 0.5)), affine(3, (38, -1, 0), -1), oblique):
        save_volume("s_1.nii", VOLUMES, grid)
        moved = resample_to_img(atlas, save_volume("mask.nii", MASK, grid), "nearest").get_fdata()
        with caplog.at_level("INFO", "hatools"):
            (scan,) = api.parcellate("s_1.nii", "atlas.nii", mask="mask.nii", min_coverage=0)
        expected = [
            VOLUMES[moved == key].mean(0) if key in moved else np.full(20, np.nan)
            for key in np.unique(keys)[1:]
        ]
        np.testing.assert_allclose(scan.load().T, expected, atol=1e-5)
    assert "by nearest neighbour" in caplog.text and "LABEL_99" in caplog.text


@needs_workbench
def test_parcels_that_vanish_or_are_cut_off_are_missing_in_every_format():
    keys = np.int16(1 + (np.indices((24, 24, 60))[2] > 19))
    keys[1, 1, 1] = 3
    save_volume("atlas.nii", keys, affine(1, (0, 0, 0)))
    save_volume("s_1.nii", VOLUMES, affine(3, (0, 0, 0)))
    save_volume("mask.nii", MASK, affine(3, (0, 0, 0)))
    scans = list(api.parcellate("s_1.nii", "atlas.nii", mask="mask.nii"))
    for output in ("p.h5", "p.tsv", "p.ptseries.nii"):
        api.write(scans, output)
        assert np.isnan(api.read(output)[0].load()).all(0).tolist() == [False, True, True]
    run("wb_command -file-information p.ptseries.nii")


@pytest.mark.parametrize(
    ("data", "atlas", "corner", "cause"),
    [
        (
            "s_space-T1w_bold.nii",
            "a_FSLMNI152_1mm.nii",
            (0, 0, 0),
            "own space, and the atlas in MNI",
        ),
        ("s_1.nii", "a.nii", (300, 0, 0), "another space"),
        ("s_1.nii", "a.nii", (30, 0, 0), "another space"),
        ("s_1.nii", "a.nii", (0, 70, 50), "overlap by only"),
    ],
)
def test_an_atlas_in_another_space_is_refused(data, atlas, corner, cause):
    save_volume(atlas, KEYS, affine(4, (0, 0, 0)))
    save_volume(data, VOLUMES, affine(10, corner))
    save_volume("mask.nii", MASK, affine(10, corner))
    api.write(api.read(data, mask="mask.nii"), "s.h5")
    with pytest.raises(HatoolsError, match=cause):
        list(api.parcellate("s.h5", atlas))


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\tcolor\n0\tBackground\t#000000\n2\tLeft V2\t#ff0000\n1\tA1\t#00ff00\n",
        "ROI Label,ROI Name,R,A,S\n1,A1,-2,3,4\n2,Left V2,5,6,7\n",
        "index\tlabel\n1\tA1\n2\tLeft V2\n",
        "#No. Label Name: R G B A\n\n0  Unknown  0 0 0 0\n1  A1  7 8 9 0\n2   Left V2  7 8 9 0\n",
        "1 0.5 0.1 0.2 A1\n2 0.5 0.1 1 Left V2\n",
        '  1  255 0 0  1 1 1  "A1"\n  2  255 0 0  1 1 1  "Left V2"\n',
        "A1\n1 9 9 9 255\nLeft V2\n2 9 9 9 255\n",
        '"1";"A1"\n"2";"Left V2"\n',
        "1 A1 2001\n2 Left V2 2002\n",
        "A1\nLeft V2\n",
        "Background\nA1\nLeft V2\n",
        ",name\n0,Background\n1,A1\n2,Left V2\n",
        ",name\n0,A1\n1,Left V2\n",
        "Nummer,name\n2,Left V2\n1,A1\n",
        "name,intensity\nLeft V2,2\nA1,1\n",
        "index,name\n1,A1\n2,Left\N{NO-BREAK SPACE}V2\n",
        '<atlas><header><type>Probabilistic</type></header><data><label index="0">A1</label>'
        '<label index="1">Left V2</label></data></atlas>',
        '<atlas><header><type>Label</type></header><label index="1">A1</label>'
        '<label index="2">Left V2</label></atlas>',
    ],
)
def test_lookups(text):
    (path := Path("a.xml" if "<" in text else "a.txt")).write_text(text)
    assert {row.key: row.name for row in read_lookup(path) if row.key} == {1: "A1", 2: "Left V2"}


def test_numbers_in_names_are_kept_and_a_network_has_one_spelling():
    (path := Path("a.txt")).write_text("1\tArea 44\n2\tArea 4\n")
    assert [row.name for row in read_lookup(path)] == ["Area 44", "Area 4"]
    path.write_text("index,name,network\n1,a,Default\n2,b,default\n3,c,Default.\n4,d,None\n")
    assert [row.network for row in read_lookup(path)] == ["Default"] * 3 + [""]


def test_a_list_that_may_count_from_0_or_1_is_refused():
    (path := Path("a.txt")).write_text("unknown\nbankssts\n")
    with pytest.raises(HatoolsError, match="may be the key 0 or 1"):
        read_lookup(path)


def test_names_come_from_a_table_beside_the_atlas_or_from_the_option():
    def names(**options):
        return next(api.parcellate("s_1.nii", atlas, mask=atlas, **options)).space.names

    atlas = "atlas-a_space-MNI152NLin6Asym_res-2_dseg.nii.gz"
    save_volume(atlas, np.int16(1 + (VOLUMES[..., 0] > 0)), np.eye(4))
    save_volume("s_1.nii", VOLUMES, np.eye(4))
    Path("atlas-b_dseg.tsv").write_text("index\tname\n0\tx\n1\ty\n")
    assert names() == ("LABEL_1", "LABEL_2")
    Path("atlas-a_dseg.tsv").write_text("index\tname\n2\tB\n1\tA\n")
    assert names() == ("A", "B")
    Path("lut.txt").write_text("1 C 0 0 0 0\n2 D 0 0 0 0\n")
    assert names(atlas_labels="lut.txt") == ("C", "D")
    with pytest.raises(HatoolsError, match="counts from 0"):
        names(atlas_labels="atlas-b_dseg.tsv")


def test_networks_by_name_by_table_and_by_place():
    own = ["Vis", "Default"] * 4
    names = {n: f"7Networks_{'LR'[n > 4]}H_{network}_{n}" for n, network in enumerate(own, 1)}
    keys = np.arange(16) // 2 + 1
    save_atlas("schaefer.dlabel.nii", keys, patch(16), names)
    save_atlas("plain_dseg.dlabel.nii", keys, patch(16))
    rows = "".join(f"{n}\t{names[n]}\t{own[n - 1]}\n" for n in names)
    Path("plain_dseg.tsv").write_text("index\tname\tnetwork_label\n" + rows)
    for subject, mixing in enumerate(rng.normal(size=(4, 16, 16))):
        for name in "ab":
            save(f"s{subject}_{name}.dtseries.nii", rng.normal(size=(40, 16)) @ mixing, patch(16))
    series = list(api.parcellate(list(Path().glob("s?_*")), "schaefer.dlabel.nii"))

    def i2c2(columns, **options):
        scans = [Scan.from_array(s.load()[:, columns], s.subject, s.run) for s in series]
        return [row["i2c2"] for row in api.i2c2(api.connectomes(scans), permutations=0, **options)]

    expected = i2c2(slice(0, None, 2)) + i2c2(slice(1, None, 2))
    for networks in ("names", "schaefer.dlabel.nii", "plain_dseg.dlabel.nii", "plain_dseg.tsv"):
        found = api.i2c2(api.connectomes(series), networks=networks, permutations=0)
        assert [row["network"] for row in found] == own[:2]
        np.testing.assert_allclose([row["i2c2"] for row in found], expected, atol=1e-6)
    np.testing.assert_allclose(i2c2(slice(None), networks="plain_dseg.tsv"), expected, atol=1e-6)


def test_the_names_of_the_built_in_atlases():
    from hatools.space import hcp

    def networks(file):
        return {*networks_in_names(np.load(hcp.data_file(file))["labels"][1:].tolist())}

    assert len(networks("ca_parcels_1.1.npz")) == 12 and networks("mmp_1.0.npz") == {""}
