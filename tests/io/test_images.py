"""Other tools' images, as data, masks, atlases and surfaces."""

import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from nibabel.gifti import GiftiDataArray as Array
from support import AFFINE, fails, load, needs_workbench, patch, run, save, save_atlas, surface

from hatools import api
from hatools.errors import HatoolsError
from hatools.io.formats.gifti import read_surfaces
from hatools.space import hcp

rng = np.random.default_rng(0)
VOLUMES = rng.standard_normal((12, 12, 12, 30)).astype(np.float32)
BLOB = np.exp(-((np.indices((12, 12, 12)) - 5.3) ** 2).sum(axis=0) / 18)
LABELS = np.int16(np.ravel_multi_index(np.indices((12, 12, 12)) // 3, (4, 4, 4)))


def save_volume(path, values, codes=(0, 2)):
    image = nib.Nifti1Image(values, AFFINE)
    image.header["qform_code"], image.header["sform_code"] = codes
    nib.save(image, path)


def save_gifti(path, arrays, **others):
    nib.GiftiImage(darrays=arrays, **others).to_filename(path)


def test_a_list_of_vertices_is_not_a_frame():
    vertices, values = np.int32([700, 3, 41, 9000]), VOLUMES[0, 0, :4].T
    path = "sub-1_hemi-L_den-32k_bold.func.gii"
    save_gifti(path, [Array(vertices, "node index"), *map(Array, values)])
    run(f"ha-connectome {path} -o c.dconn.nii")
    brain = nib.load("c.dconn.nii").header.get_axis(1)
    assert brain == cifti2.BrainModelAxis.from_surface(np.sort(vertices), 32492, "cortex_left")
    expected = np.corrcoef(values.T[np.argsort(vertices)])
    np.testing.assert_allclose(load("c.dconn.nii"), expected, atol=1e-6)


@pytest.mark.parametrize("mask", [BLOB, np.uint8(100 * BLOB), BLOB - 0.5])
def test_a_graded_map_is_no_mask(mask):
    save_volume("s_1.nii", VOLUMES)
    save_volume("mask.nii", mask)
    fails("ha-info s_1.nii --mask mask.nii", "mask.nii", "Threshold")


@pytest.mark.parametrize("mask", [LABELS, 0.5 * (BLOB > 0.5), (BLOB > 0.5) + 1e-9 * BLOB])
def test_labels_and_rounded_ones_are_masks(mask):
    save_volume("s_1.nii", VOLUMES)
    save_volume("mask.nii", mask)
    (scan,) = api.read("s_1.nii", mask="mask.nii")
    np.testing.assert_array_equal(scan.load(), VOLUMES.T[:, mask.T > 0.1])


def test_distorted_surfaces_are_refused():
    points, triangles = surface()
    sphere = np.float32(100 * points / np.linalg.norm(points, axis=1, keepdims=True) + 7)
    save_gifti("a.surf.gii", [Array(sphere, "pointset"), Array(triangles, "triangle")])
    save("s1_a.dtseries.nii", VOLUMES[0, 0].T, patch(12))
    save("s2_a.dtseries.nii", VOLUMES[0, 1].T, patch(12))
    fails("ha-fit --surface a.surf.gii s*.nii -o x.h5", "a.surf.gii", "spherical", "midthickness")
    for kind in ("inflated_MSMAll", "flat"):
        Path("b.surf.gii").write_bytes(hcp.surface_file("CORTEX_LEFT", kind).read_bytes())
        with pytest.raises(HatoolsError, match="millimetres"):
            read_surfaces([Path("b.surf.gii")])
    nib.freesurfer.write_geometry("rh.white", points, triangles)
    np.testing.assert_array_equal(read_surfaces([Path("rh.white")])["CORTEX_RIGHT"].points, points)


@needs_workbench
def test_unnamed_and_repeated_parcels_round_trip():
    values = VOLUMES[0].reshape(-1, 30)[:20].T
    save("s_1.dtseries.nii", values, patch(20))
    save_atlas(
        "a.dlabel.nii", np.arange(20) // 5 + 1, patch(20), {1: "@@@", 2: "A", 3: "A", 4: "A_2"}
    )
    # nibabel will not write a label with no name.
    Path("a.dlabel.nii").write_bytes(Path("a.dlabel.nii").read_bytes().replace(b">@@@<", b"   ><"))
    run("ha-parcellate --atlas a.dlabel.nii s_1.dtseries.nii -o p.tsv")
    api.write(api.read("p.tsv"), "p.ptseries.nii")
    run("wb_command -cifti-convert -to-text p.ptseries.nii means.txt")
    np.testing.assert_allclose(
        np.loadtxt("means.txt").T, values.reshape(30, 4, 5).mean(2), atol=1e-5
    )
    assert api.read("p.ptseries.nii")[0].space.names == ("LABEL_1", "A_2_2", "A_3", "A_2")


@pytest.mark.parametrize("codes", [(4, 4), (1, 0), (0, 3)])
def test_the_codes_of_a_volume_survive(codes):
    save_volume("s_1.nii", VOLUMES, codes)
    save_volume("mask.nii", np.uint8(BLOB > 0.5))
    api.write(api.read("s_1.nii", mask="mask.nii"), "a.h5")
    api.write(api.read("a.h5"), "out.nii.gz")
    image = nib.load("out.nii.gz")
    assert (image.header["qform_code"], image.header["sform_code"]) == codes
    np.testing.assert_allclose(image.affine, AFFINE)
    save_volume("t_1.nii", VOLUMES)
    assert api.read("t_1.nii", mask="mask.nii")[0].space == api.read("out.nii.gz")[0].space


def test_aligned_volumes_and_maps_stay_in_mni_space():
    save_volume("mask.nii", np.uint8(BLOB > 0.7))
    for name in ("s1_a", "s1_b", "s2_a", "s2_b", "s3_a", "s3_b"):
        noise = rng.standard_normal(VOLUMES.shape)
        save_volume(f"{name}.nii", (VOLUMES if "a" in name else VOLUMES[::-1]) + noise, (4, 4))
    run(
        "ha-fit --mask mask.nii --train a s?_?.nii -o x.h5; "
        "ha-apply x.h5 --mask mask.nii s?_?.nii | tee stream | ha-isc --map isc.nii.gz"
    )
    api.write(api.read("stream"), "out/")
    for header in (nib.load("out/s1_b.nii.gz").header, nib.load("isc.nii.gz").header):
        assert (header["qform_code"], header["sform_code"]) == (4, 4)


@pytest.mark.parametrize("ending", [".mgz", ".mgh", ".hdr", ".img", ".hdr.gz"])
def test_other_volumes_are_masks_and_atlases(ending):
    save_volume("s_1.nii", VOLUMES)
    save_volume(f"labels{ending}", LABELS)
    (scan,) = api.parcellate(api.read("s_1.nii", mask=f"labels{ending}"), f"labels{ending}")
    expected = [VOLUMES[key == LABELS].mean(axis=0) for key in range(1, 64)]
    np.testing.assert_allclose(scan.load().T, expected, atol=1e-5)


@pytest.mark.parametrize("atlas", ["lh.a.annot", "lh.a.label.gii"])
def test_a_hemispheres_labels_are_an_atlas(atlas):
    values, keys, names = VOLUMES[0, 0].T, np.int32(np.arange(12) // 4), ["unknown", "V1", "V2"]
    save_gifti("sub-1_hemi-L_bold.func.gii.gz", list(map(Array, values)))
    nib.freesurfer.write_annot("lh.a.annot", keys, np.arange(1, 13).reshape(3, 4), names)
    labels = nib.gifti.GiftiLabelTable()
    for key, name in enumerate(names):
        labels.labels.append(nib.gifti.GiftiLabel(key))
        labels.labels[-1].label = name
    save_gifti("lh.a.label.gii", [Array(keys, "label")], labeltable=labels)
    (scan,) = api.parcellate(api.read("sub-1_hemi-L_bold.func.gii.gz"), atlas)
    assert scan.space.names == ("V1", "V2")
    np.testing.assert_allclose(scan.load(), values.reshape(30, 3, 4).mean(2)[:, 1:], atol=1e-6)


def test_no_sound_file_is_called_damaged():
    save_volume("s_1.nii", VOLUMES)
    save_volume("mask.nii", np.uint8(BLOB > 0.5))
    save_volume("echoes.nii", VOLUMES.reshape(12, 12, 12, 10, 3))
    save_volume("complex.nii", np.complex64(BLOB))
    save_volume("a.mgz", VOLUMES)
    save_gifti("a.shape.gii", [Array(VOLUMES[0, 0, 0])])
    save("a.dscalar.nii", np.ones((1, 9)), patch(9), cifti2.ScalarAxis(["a"]))
    Path("b.dscalar.nii.gz").write_bytes(gzip.compress(Path("a.dscalar.nii").read_bytes()))
    Path("a.txt").write_text("1\n2\n")
    scans = api.read("s_1.nii", mask="mask.nii")
    for path in {*Path().iterdir()} - {Path("s_1.nii"), Path("mask.nii")}:
        uses = [
            lambda path: api.read("s_1.nii", mask=path),
            lambda path: api.parcellate(scans, path),
            lambda path: read_surfaces([path]),
        ]
        if path.name not in ("a.txt", "a.shape.gii", "a.dscalar.nii", "a.mgz"):
            uses.append(lambda path: api.read(path, mask="mask.nii"))
        for use in uses:
            with pytest.raises(HatoolsError, match=path.name) as error:
                use(path)
            assert "damaged" not in str(error.value) and "truncated" not in str(error.value)
    save_volume("s_2.nii", VOLUMES[:, :, :, None])
    (scan,) = api.read("s_2.nii", mask="mask.nii")
    np.testing.assert_array_equal(scan.load(), VOLUMES.T[:, BLOB.T > 0.5])


@pytest.mark.parametrize("name", ["s_1.nii.gz", "mask.nii.gz", "s_1.func.gii.gz"])
def test_a_gzipped_image_that_fails_its_crc(name):
    save_volume("s_1.nii.gz", VOLUMES)
    save_volume("mask.nii.gz", np.float64(np.pad(BLOB > 0.5, (0, 30))))
    save_gifti("s_1.func.gii.gz", list(map(Array, VOLUMES[0, 0].T)))
    damaged = bytearray(Path(name).read_bytes())
    damaged[-6] ^= 1
    Path(name).write_bytes(damaged)
    data = name if name.startswith("s_1") else "s_1.nii.gz"
    fails(f"ha-connectome {data} --mask mask.nii.gz -o c.h5", name, "damaged", "CRC")


@pytest.mark.parametrize("encoding", ["B64BIN", "B64GZ", "ASCII"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: text.replace("<Data>", "<Data>\n  "),
        lambda text: text.replace("<Data>", "<Data>&#10;"),
        lambda text: text.replace("<Data>", "<Data><![CDATA[").replace("</Data>", "]]></Data>"),
        lambda text: text.replace("<DataArray", "<!-- <Data>AAAA</Data> --><DataArray", 1),
    ],
)
def test_gifti_values_are_those_that_nibabel_reads(encoding, edit):
    frames = [Array(np.int32(100 * row), encoding=encoding) for row in VOLUMES[0, 0]]
    text = edit(nib.GiftiImage(darrays=frames).to_xml().decode())
    Path("s_1.func.gii").write_text(text.replace("LittleEndian", "BigEndian"))
    expected = np.float32([array.data for array in nib.load("s_1.func.gii").darrays])
    (scan,) = api.read(["s_1.func.gii"])
    np.testing.assert_array_equal(scan.load(), expected)


def test_a_damaged_last_frame_of_gifti_is_an_error():
    text = nib.GiftiImage(darrays=list(map(Array, VOLUMES[0, 0]))).to_xml().decode()
    end = text.rindex("</Data>")
    Path("s_1.func.gii").write_text(text[: end - 20] + "AAAA" + text[end - 16 :])
    fails("ha-connectome s_1.func.gii -o out.h5", "s_1.func.gii", "damaged")
    assert not Path("out.h5").exists()
