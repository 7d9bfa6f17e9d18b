"""Each example of the commands' help, and each sh block of the docs, in a folder of its own."""

import os
import re
import shlex
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from confound_tables import save_run
from nibabel import cifti2
from support import ROOT, run, save, save_atlas, save_seen, save_task

from hatools.cli import COMMANDS, load
from hatools.space import hcp

# On one worker, so that the data and each prerequisite are made once.
pytestmark = pytest.mark.xdist_group("examples")

HELP = {
    f"ha-{name}-{number}": line
    for name in COMMANDS
    for number, (_, line) in enumerate(load(name).examples, 1)
}
DOCS = {
    f"{page.name}-{number}": lines
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, lines in enumerate(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL), 1)
}


def written_by(lines):
    """An example's outputs. --predictions NAME=FILE is an input."""
    return re.findall(r"(?:-o|--save-model|--predictions) ([\w.]+)(?!\S)", lines)


# An example may read a file that one in the help writes. The first to write it is its source.
SOURCES = {file: line for line in reversed(HELP.values()) for file in written_by(line)}


def save_inputs():
    """The data that the examples name, on nine Glasser parcels of the real cortex."""
    labels = np.load(hcp.data_file("mmp_1.0.npz"))["map_all"][:59412]
    cortex = hcp.cortex()
    left, right = (
        cifti2.BrainModelAxis.from_surface(s.indices, 32492, s.name) for s in cortex.structures
    )
    brain = (left + right)[np.flatnonzero(np.isin(labels, [1, 2, 3, 8, 9, 10, 181, 182, 190]))]
    save("like.nii", np.zeros((1, len(brain))), brain)
    save_atlas("atlas.dlabel.nii", 1 + np.arange(len(brain)) // 200, brain)
    run("ha-simulate --like like.nii --subjects 10 --frames 30 --families 0 -o ./")
    run("ha-simulate --like like.nii --subjects 4 --frames 100 --time-locked -o movie/")
    with chdir(Path("task").mkdir() or "task"):
        for number, names in enumerate(save_task(brain[:150], subjects=6, frames=48), 1):
            rows = "".join(f"{2 * frame - 5}\t2\t{name}\n" for frame, name in enumerate(names))
            Path(f"run-{number}_events.tsv").write_text(f"onset\tduration\ttrial_type\n{rows}")
        rows = "".join(f"s{n + 1}\t{n % 2}\t{'AB'[n < 3]}\n" for n in range(6))
        Path("participants.tsv").write_text(f"participant_id\tdiagnosis\tscanner\n{rows}")
    rng, names = np.random.default_rng(0), cifti2.ScalarAxis([f"c{n}" for n in range(20)])
    for number in (1, 2):
        shared = rng.standard_normal((20, 60))
        for subject in range(4):
            values = shared + rng.standard_normal(shared.shape)
            save(f"betas/s{subject}_run-{number}.dscalar.nii", values, brain[:60], names)
    rows = "".join(f"s{n}\t{('control', 'patient')[n % 2]}\n" for n in range(4))
    Path("betas/participants.tsv").write_text(f"participant_id\tdiagnosis\n{rows}")
    with chdir(Path("seen").mkdir() or "seen"):
        save_seen()
    with chdir(Path("fmriprep").mkdir() or "fmriprep"):
        for seed, (subject, number) in enumerate(np.ndindex(8, 2)):
            name = f"sub-{subject}_task-rest_run-{number + 1}"
            path, values, _ = save_run(name, frames=300, columns=len(brain), seed=seed)
            save(path, values, brain, step=2)
    Path("dropped.txt").write_text("sub-7\n")
    ages = "".join(f"sub-{n}\t{20 + n**2 / 3}\n" for n in range(8))
    Path("participants.tsv").write_text(f"participant_id\tage\n{ages}")
    save_run("sub-1_task-rest", frames=220)
    Path("sub-1/func/sub-1_task-rest_outliers.tsv").write_text(
        "framewise_displacement\n" + "0\n" * 220
    )
    folder = "1/MNINonLinear/Results/rfMRI_REST1_LR"
    run(f"mkdir -p {folder}; cp sub-1/func/*.nii {folder}/rfMRI_REST1_LR_Atlas.dtseries.nii")
    np.savetxt(f"{folder}/Movement_Regressors.txt", np.zeros((220, 12)))
    shutil.copy("behavior.csv", "hcp.csv")


@pytest.fixture(scope="module")
def run_example(tmp_path_factory):
    """Runs an example once, after those whose files it reads, and gives its folder and output."""
    with chdir(inputs := tmp_path_factory.mktemp("inputs")):
        save_inputs()

    @cache
    def run_once(lines):
        folder = tmp_path_factory.mktemp("example")
        shutil.copytree(inputs, folder, copy_function=os.link, dirs_exist_ok=True)
        for file in set(re.findall(r"[\w.]+", lines)) & SOURCES.keys() - set(written_by(lines)):
            os.link(run_once(SOURCES[file]).folder / file, folder / file)
        with chdir(folder):
            # The whole brain is simulated in other tests.
            small = lines.replace("ha-simulate", "ha-simulate --like like.nii")
            printed = run(f"set -eo pipefail\n{small}").stdout
            assert all(Path(file).stat().st_size for file in written_by(lines))
            assert printed or " -o " in lines
        return SimpleNamespace(folder=folder, printed=printed)

    return run_once


@pytest.mark.parametrize("name", COMMANDS)
def test_first_example_of_a_command(run_example, name):
    run_example(HELP[f"ha-{name}-1"])


@pytest.mark.parametrize("name", [name for name in HELP if not name.endswith("-1")])
def test_further_example_of_a_command(run_example, name):
    run_example(HELP[name])


@pytest.mark.parametrize("name", DOCS)
def test_example_in_the_docs(run_example, name):
    run_example(DOCS[name])


def test_example_in_the_manual_of_the_hdf5_layout(run_example):
    page = (ROOT / "man/hatools-hdf5.5").read_text().replace("\\-", "-").replace("\\(aq", "'")
    run_example(re.findall(r"^python -c .*", page, re.MULTILINE)[0])


def test_the_study_from_python(run_example):
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    (script,) = re.findall(r"```python\n(from glob.*?)```", pages, re.DOTALL)
    assert "shared-transform" in run_example(shlex.join(["python", "-c", script])).printed
