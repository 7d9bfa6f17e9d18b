"""One rule for naming runs: an exact name wins, and an entity's value is a word."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT, fails, patch, run, save, save_atlas, save_seen, table

from hatools import api
from hatools.evaluate.regional import Mapping
from hatools.io.tables.labels import LabelTable
from hatools.names import select_runs


def save_runs(runs, subjects=(1, 2, 3), folder="."):
    rng = np.random.default_rng(len(runs))
    for subject in subjects:
        for name in runs:
            values = rng.standard_normal((30, 40))
            save(f"{folder}/sub-{subject}_{name}.dtseries.nii", values, patch(40))


@pytest.mark.parametrize(
    ("selector", "runs", "chosen"),
    [
        ("movie", "movie movie_test a_movie", "movie"),
        ("movie", "movie_a movie_b rest", "movie_a movie_b"),
        ("rest", "task-rest_run-1 task-restless task-movie", "task-rest_run-1"),
        ("REST_lr", "task-rest_dir-LR task-rest_dir-RL", "task-rest_dir-LR"),
        ("2", "ses-1_run-01 ses-1_run-02", "ses-1_run-02"),
    ],
)
def test_the_rule(selector, runs, chosen):
    assert select_runs(selector, runs.split()) == chosen.split()


def test_a_value_of_two_entities_is_refused():
    with pytest.raises(api.HatoolsError, match="run-1 or ses-1"):
        select_runs("1", ["ses-1_run-2", "ses-2_run-1"])


def test_files_and_pipes_agree_or_refuse():
    save_runs(["a_movie", "movie", "movie_test"])
    assert {row["run"] for row in table("ha-info --run movie *.nii")} == {"movie"}
    scans = api.read(Path().glob("*.nii"))
    assert {scan.run for scan in Mapping(train=["movie"]).held_out(scans)} == {
        "a_movie",
        "movie_test",
    }
    run("ha-fit --train movie *.nii -o x.h5; ha-apply x.h5 --control smooth *.nii | cat > stream")
    run("ha-fit --train movie stream -o y.h5")
    assert {row["trained_on"] for row in table("ha-info x.h5 y.h5")} == {"movie[0:30]"}
    fails("ha-info --run movie stream", "'movie' was taken to mean a_movie", "to a file")


def test_a_subject_without_the_exact_run_is_not_trained_on_another(caplog):
    save_runs(["movie", "movie_test"], folder="d")
    Path("d/sub-1_movie.dtseries.nii").unlink()
    with pytest.raises(api.HatoolsError, match=r"sub-1 \(has movie_test\)"):
        api.fit(api.read(Path("d").iterdir()), "x.h5", train=["movie"])
    assert not caplog.text
    for source in ("d", Path("d").iterdir()):
        assert len(api.read(source, run="movie")) == 2
    assert caplog.text.count("left out, having no run that `run` names: sub-1\n") == 2
    save_atlas("atlas.nii", np.arange(40) // 8 + 1, patch(40))
    here = Path.cwd()
    make = f"make -C {ROOT}/examples/cluster DATA={here}/d OUT={here}/out TRAIN=movie template"
    assert "sub-1 movie_test: the subject has no run that TRAIN=movie names" in run(make).stderr
    assert Path("out/subjects.txt").read_text().split() == ["sub-2", "sub-3"]
    assert {row["trained_on"] for row in table("ha-info out/template.h5")} == {"movie[0:30]"}


def test_the_run_column_of_labels():
    save_runs(["movie", "movie_test", "task-rest_run-1"], subjects=[1])
    rows = [f"{name}\t{name}{n % 2}" for name in ("movie", "rest") for n in range(30)]
    Path("l.tsv").write_text("\n".join(["run\tlabel", *rows]))
    scans = api.read(Path().glob("*.nii"))
    labeller = LabelTable(Path("l.tsv"), runs=[scan.run for scan in scans])
    assert [labeller(scan).names[0] for scan in reversed(scans)] == ["rest0", "", "movie0"]


def test_reconstruction_tests_on_a_run_whose_name_holds_the_training_run_s():
    save_seen()
    for prefix in ("images", "sub-1"):
        Path(f"{prefix}_run-1.npy").rename(f"{prefix}_movie.npy")
        Path(f"{prefix}_run-2.npy").rename(f"{prefix}_movie_test.npy")
    assert table("ha-reconstruct sub-1_* --images 'images_{run}.npy' --train movie --model ridge")


def test_the_makefiles_refuse_a_tree_of_two_releases():
    for subject, ending in ((1, "clean"), (2, "clean_rclean_tclean")):
        name = f"rfMRI_REST1_LR/rfMRI_REST1_LR_Atlas_MSMAll_hp2000_{ending}.dtseries.nii"
        save(f"d/{subject}/MNINonLinear/Results/{name}", np.eye(9), patch(9))
    done = run(f"make -n -C {ROOT}/examples DATA={Path.cwd()}/d OUT={Path.cwd()}/out", status=2)
    assert "mixes HCP's releases" in done.stderr
