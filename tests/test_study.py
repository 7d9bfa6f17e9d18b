"""The study's five lines, the example Makefile, and the same work from Python."""

import os
import re
from pathlib import Path

import numpy as np
from support import ROOT, patch, run, save_atlas, table


def test_the_readme_study_on_a_whole_brain():
    run(
        "ha-simulate --subjects 6 --frames 20 --families 0 --runs Rest1_LR,Rest2_LR,Rest2_RL --behavior hcp.csv -o ./"
    )
    lines = re.findall(r"```sh\n(ha-fit .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = run(f"set -e\n{lines}").stdout
    assert "Rest2_LR,Rest2_RL\t6\t" in printed and "shared-transform" in printed
    assert "PMAT24_A_CR\tridge\t6\tmae" in printed and "Gender\tridge\t6\tauc" in printed


def test_the_example_makefile_runs_both_scales_and_redoes_only_what_changed():
    save_atlas("atlas.nii", np.arange(120) // 20 + 1, patch(120))
    run("ha-simulate --like atlas.nii --subjects 6 --frames 40 --families 0 -o 'my data/'")
    here = Path.cwd()
    make = (
        f"make -C {ROOT}/examples -j2 DATA='{here}/my data' OUT={here}/out ATLASES={here}/atlas.nii "
        "TARGETS=BMI PREDICT_OPTIONS='--model ridge --model cpm --permutations 0'"
    )

    def planned(touched=None):
        """What would be written, which is then taken as done."""
        if touched:
            os.utime(here / "my data" / touched)
        found = re.findall(r"(?:-o|^cp \S+) \S*/out/(\S+)", run(f"{make} -n").stdout, re.M)
        run(f"{make} -t")
        return {path.removeprefix("atlas/") for path in found}

    run(make)
    direct = table("ha-parcellate --zscore --atlas atlas.nii my*/*.nii | ha-connectome | ha-i2c2")
    assert table("cat out/atlas/unaligned.i2c2.tsv") == direct
    (fine,) = table("cat out/atlas/fine-independent.i2c2.tsv")
    assert (fine["runs"], fine["design"]) == ("Rest1_RL,Rest2_RL", "independent")
    for name in "aligned", "independent", "fine-independent":
        row = table(f"cat out/atlas/{name}.predictions.tsv")[0]
        assert (row["runs"], row["design"]) == ("Rest1_RL,Rest2_RL", "held-out")
    page = Path("out/atlas/report.html").read_text()
    assert "“aligned-by-day” against “unaligned”" in page and "for 7 comparisons" in page
    assert planned() == set()
    assert {path.split(".", 1)[1] for path in planned("behavior.csv")} == {"predict.tsv", "html"}
    make += " ARMS='unaligned aligned' FINE=no BATCH=2"
    planned()
    connectomes = {path for path in planned("100003_Rest2_LR.dtseries.nii") if path.endswith("h5")}
    assert connectomes == {"unaligned/Rest2_LR.2.h5", "aligned/Rest2_LR.2.h5"}
    redone = planned("100003_Rest1_LR.dtseries.nii")
    assert {"xfm.h5", "aligned/Rest2_RL.1.h5"} < redone and "unaligned/Rest2_RL.1.h5" not in redone
    run("rm my*/100006*")
    assert {"xfm.h5", "unaligned/Rest2_RL.3.h5", "report.html"} < planned()


def test_the_example_makefile_follows_its_settings_for_each_atlas():
    for name, size in (("coarse", 20), ("fine", 10), ("other/fine", 15)):
        save_atlas(f"{name}.nii", np.arange(60) // size + 1, patch(60))
    run("ha-simulate --like fine.nii --subjects 2 --frames 40 --runs Rest1_LR,Rest2_LR -o data/")
    make = (
        f"make -f {ROOT}/examples/Makefile -j2 DATA=data ARMS=independent TARGETS= "
        "ATLASES='coarse.nii fine.nii'"
    )

    def planned(setting):
        """What would be written; the settings are then as they were."""
        found = re.findall(
            r"(?: -o|^cp \S+) results/(\S+)", run(f"{make} -n {setting}").stdout, re.M
        )
        run(f"{make} -t")
        return set(found)

    printed = run(make).stdout
    assert printed.count("ha-fit") == 2
    assert printed.count("--atlas fine.nii") == printed.count("--atlas coarse.nii --atlas fine.nii")
    assert table("cat results/coarse/independent.i2c2.tsv")[0]["subjects"] == 2
    assert table("ha-info results/fine/independent/Rest2_LR.1.h5")[0]["columns"] == 6
    assert planned("") == set()
    assert {path.split(".", 1)[1] for path in planned("TARGETS=BMI")} == {"predict.tsv", "html"}
    assert {"xfm.h5", "xfm2.h5", "coarse/report.html"} < planned("FIT_OPTIONS='--radius 4'")
    redone = planned("DAY2=LR")
    assert "fine/independent/Rest1_LR.1.h5" in redone and "xfm2.h5" not in redone
    redone = planned("ATLASES='coarse.nii other/fine.nii' results/fine/report.html")
    assert {path.split("/")[0] for path in redone} == {"fine"}
