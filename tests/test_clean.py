"""`ha-clean`."""

from pathlib import Path

import numpy as np
import pytest
from support import fails, load, patch, run, save, save_movie, table

from hatools import Scan, api
from hatools.errors import HatoolsError

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
rng = np.random.default_rng(0)


def write(path, **columns):
    rows = [columns, *(map(str, row) for row in zip(*columns.values(), strict=True))]
    Path(path).write_text("".join("\t".join(row).replace("nan", "n/a") + "\n" for row in rows))


def residuals(data, confounds):
    design = np.column_stack([np.ones(len(data)), *confounds])
    return data - design @ np.linalg.lstsq(design, data)[0]


def test_fmriprep_confounds_are_regressed_on_the_kept_frames_alone():
    confounds = dict(
        zip(
            [*MOTION, "csf", "white_matter", "global_signal"],
            rng.standard_normal((9, 50)),
            strict=True,
        )
    )
    displacement = np.r_[np.nan, np.full(49, 0.1)]
    displacement[[7, 20]] = 0.9
    data = 1000 + rng.standard_normal((50, 12)) + 5 * confounds["csf"][:, None]
    data[7], data[20] = 1e6, np.nan
    save("f/sub-01_task-rest_space-fsLR_bold.dtseries.nii", data, patch(12))
    write(
        "f/sub-01_task-rest_desc-confounds_timeseries.tsv",
        **confounds,
        framewise_displacement=displacement,
    )
    clean, kept = "ha-clean f/*.nii --max-fd 0.5 --confounds", ~(displacement > 0.5)
    run(f"{clean} '{{dir}}/{{subject}}_{{run}}_desc-conf*.tsv' -o a.dtseries.nii")
    expected = residuals(data[kept], [values[kept] for values in list(confounds.values())[:8]])
    np.testing.assert_allclose(load("a.dtseries.nii"), expected, atol=1e-3)
    run(f"{clean} 'f/sub-{{subject}}_*.tsv' --columns 'rot_*,CSF' -o b.npy")
    expected = residuals(data[kept], [confounds[name][kept] for name in (*MOTION[3:], "csf")])
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=1e-3)
    assert table("ha-connectome b.npy | ha-info")[0]["frames"] == "0:50 less 2"
    fails(f"{clean} 'f/*.tsv' --columns cfs -o c.npy", "nearest are: csf")
    fails(f"{clean} '{{subject}}.tsv' -o c.npy", "sub-01.tsv")


def test_hcp_motion_is_in_degrees():
    data, motion = rng.standard_normal((30, 4)), np.zeros((30, 12))
    motion[10:, 3], motion[20:, 4], motion[25:, 0] = 0.5, 0.6, 0.51
    np.save("s_1.npy", data)
    np.savetxt("Movement_Regressors.txt", motion, "%10.6f")
    run("ha-clean s_1.npy --censor Movement_Regressors.txt --max-fd 0.5 -o a.npy")
    np.testing.assert_allclose(np.load("a.npy"), np.delete(data, [20, 25], axis=0), atol=1e-6)
    fails("ha-clean s_1.npy --censor Movement_Regressors.txt -o b.npy", "--max-fd")
    np.savetxt("short.txt", motion[1:])
    fails("ha-clean s_1.npy --confounds short.txt -o b.npy", "29 rows", "30 frames")


@pytest.mark.parametrize("already_removed", [False, True])
def test_xcpd_flags_drop_frames_and_time_locking_survives(already_removed):
    brain, rng = patch(40), np.random.default_rng(0)
    for (subject, name), values in save_movie(brain, noise=0.1).items():
        flags = np.zeros(120, int)
        flags[rng.choice(120, 5, replace=False)] = 1
        values[flags == 1] = 1e5
        save(
            f"{subject}_{name}.dtseries.nii",
            values[flags == 0] if already_removed else values,
            brain,
        )
        write(f"{subject}_{name}_outliers.tsv", framewise_displacement=flags)
    clean = "ha-clean --censor '{subject}_{run}_outliers.tsv' --max-fd 2 *.nii"
    run(
        f"{clean} | ha-fit --features response --method procrustes --scheme whole --passes 8 --train run-1 -o x.h5"
    )
    (row,) = table(f"{clean} | ha-apply x.h5 | ha-isc")
    assert row["isc"] > 0.95 and row["matching"] == 1


def test_a_folder_never_keeps_a_run_that_is_now_left_out():
    rng = np.random.default_rng(0)
    for subject, motion in (("s1", 0.1), ("s2", 0.4)):
        np.save(f"{subject}_a.npy", rng.standard_normal((60, 5)))
        Path(f"{subject}.tsv").write_text("framewise_displacement\n" + f"{motion}\n" * 60)
    line = "ha-clean s?_a.npy --censor '{subject}.tsv' --min-frames 30 -o out/ --max-fd"
    run(f"{line} 0.5")
    fails(f"{line} 0.2", "out/s2_a.npy", "now left out")
    said = run(f"{line.replace('out/', 'new/')} 0.2").stderr
    assert "left out s2_a.npy" in said and "frames censored" not in said


def test_a_folder_never_keeps_a_subject_who_is_now_excluded():
    rng = np.random.default_rng(0)
    names = [f"sub-{n}/func/sub-{n}_task-rest_space-fsLR_bold.dtseries.nii" for n in (1, 2, 10)]
    for name in names:
        save(f"raw/{name}", rng.standard_normal((30, 6)), patch(6))
    line = "ha-clean raw/ --detrend -o"
    run(f"{line} out/ --exclude 1 && {line} out/ --exclude 1 && {line} out/ --subject 1")
    before = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}
    fails(f"{line} out/ --exclude 1", "out/sub-1/func/sub-1_", "--exclude")
    assert {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")} == before
    # Runs that nobody cleaned are no earlier result.
    api.clean("raw", detrend=True, exclude="1", output="raw/")

    scans = [Scan.from_array(rng.standard_normal((30, 6)), name, "a") for name in ("x", "x_1.5")]
    api.clean(scans, detrend=True, output="flat/")
    with pytest.raises(HatoolsError, match=r"would read: flat/x_1\.5_a\.\w+\. "):
        api.clean(scans, detrend=True, exclude="x_1.5", output="flat/")
