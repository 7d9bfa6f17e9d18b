"""Write a tiny file of every stored layout, and what each gives: python make.py NEW_FOLDER

Run it when a format gets a new version. The folders of earlier versions never change.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from hatools import api
from hatools.io import pipe

sys.path.insert(0, str(Path(__file__).parent.parent))
from support import block, run, save_atlas, save_task

FITS = {
    "procrustes": "--features connectivity --radius 3 --refine-targets --target-atlas atlas.nii",
    "classic": "--classic --radius 3",
    "hybrid": "--method ridge --features hybrid --radius 3 --select-features 24",
    "subspace": "--method ridge --scheme whole --frames :6 --force",
    "promises": "--method promises --scheme parcels --atlas atlas.nii",
    "srm": "--method srm --scheme parcels --atlas atlas.nii --components 2",
    "gcca": "--method gcca --select-features 20",
    "sstl": "--method sstl --labels labels.tsv",
    **{name: f"--method {name} --components 2" for name in ("kernel", "sync", "deep", "cae")},
}

os.mkdir(sys.argv[1])
os.chdir(sys.argv[1])
save_task(brain := block(shape=(4, 4, 2)), subjects=3, frames=24, signal=2)
save_atlas("atlas.nii", np.arange(32) // 8 + 1, brain)
Path("traits.csv").write_text("Subject,y\n" + "".join(f"10000{n},{n**2}\n" for n in range(1, 9)))
run("mkdir transforms; ha-fit --train run-1 s*.nii -o x.h5; ha-apply x.h5 s1_run-2* -o aligned.h5")
run("ha-parcellate --atlas atlas.nii aligned.h5 -o a.npy")
run("ha-parcellate --atlas atlas.nii aligned.h5 -o a.ptseries.nii")
with open("stream.bin", "wb") as stream:
    (connectome,) = api.connectomes(api.read("s1_run-1.dtseries.nii"))
    pipe.write([replace(connectome, sources=())], stream)
for name, options in FITS.items():
    features = "" if "--features" in options else "--features response"
    run(f"ha-fit {features} --train run-1 {options} s[12]*.nii -o transforms/{name}.h5")
    run(f"ha-apply transforms/{name}.h5 s1_run-2* -o there.h5")
    run(f"ha-apply transforms/{name}.h5 s1_run-2* -o {name}-aligned.npy")
    run(f"ha-apply transforms/{name}.h5 --reverse there.h5 -o {name}-back.npy")
    if name != "classic":
        again = " ".join(o for o in ("--labels labels.tsv", "--frames :6 --force") if o in options)
        run(f"ha-fit --template transforms/{name}.h5 --train run-1 {again} s3*.nii -o x.h5")
        run(f"ha-apply x.h5 s3_run-2* -o {name}-joined.npy")
results = {path.stem: np.load(path) for path in Path().glob("*-*.npy")}
np.savez_compressed("expected.npz", **results)
simulate = "ha-simulate --like atlas.nii --subjects 8 --frames 30 --runs 1"
run(f"{simulate} | ha-parcellate --atlas atlas.nii | ha-connectome -o edges.h5")
models = "--model ridge --model cpm --model tangent --model vgg16 --width 0.02 --epochs 1 --folds 2"
run(f"ha-predict edges.h5 --behavior traits.csv --target y {models} --save-model model.h5")
run("ha-predict edges.h5 --load-model model.h5 -o predictions.tsv")
run("ha-info aligned.h5 -o info.tsv; rm *-*.npy *-*.json x.h5 there.h5 s2* traits.csv atlas.nii")
