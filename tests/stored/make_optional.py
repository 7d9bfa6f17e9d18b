"""Write a tiny file of each optional part of the layouts: python make_optional.py NEW_FOLDER

Those that it wrote in `optional/` never change.
"""

import os
import sys
from pathlib import Path

import numpy as np

from hatools import Scan, api

sys.path.insert(0, str(Path(__file__).parent.parent))
from support import block, load, run, save, save_atlas, save_task

os.mkdir(sys.argv[1])
os.chdir(sys.argv[1])
save_task(brain := block(shape=(4, 2, 2)), subjects=4, frames=48, signal=2)
save_atlas("atlas.nii", np.arange(16) // 4 + 1, brain)
FITS = {
    "checked": "--method ridge --features response --radius 3 --penalty 1",
    "components": "--method srm --components 2",
    "networks": "--method cae --components 1 --penalty 1 --exclude s3",
}
expected = {}
for name, options in FITS.items():
    run(f"ha-fit --train run-1 {options} s[123]*.nii -o {name}.h5")
for name, source in (("template", "checked"), ("template-components", "components")):
    run(f"ha-convert {source}.h5 --template -o {name}.h5")
    joined = api.fit("s4_run-1.dtseries.nii", template=f"{source}.h5")
    expected[name] = next(api.apply("s4_run-2.dtseries.nii", joined)).load()
run("ha-info --fit checked.h5 -o check.tsv")
run("ha-fit --template checked.h5 s4_run-1* -o x.h5; ha-info --fit x.h5 -o newcomer.tsv")
expected["networks"] = next(api.apply("s1_run-2.dtseries.nii", "networks.h5")).load()
np.savez_compressed("expected.npz", **expected)

for name in ("fine.h5", "fine.npy", "fine.dpconn.nii"):
    run(f"ha-connectome --targets atlas.nii s4_run-1* -o {name}")
values, points = load("s4_run-1.dtseries.nii")[:, :4], np.r_[np.eye(3), np.zeros((1, 3))]
placed = {"coordinates": points, "mesh": (points, np.array([[0, 1, 2], [1, 2, 3]]))}
api.write([Scan.from_array(values, "s4", n, **{n: x}) for n, x in placed.items()], "placed.h5")
save("in/sub-4/func/sub-4_task-a_space-fsLR_den-91k_bold.dtseries.nii", values, brain[:4])
run("ha-convert in/ -o bids.npy")
# Aligned scans with their fit's quality, and labels with their tables.
for name in ("quality.h5", "quality.npy", "quality.dtseries.nii"):
    run(f"ha-apply checked.h5 s1_run-2.dtseries.nii -o {name}")
save_atlas("atlas.dlabel.nii", np.arange(16) // 4 + 1, brain)
for name in ("labels.h5", "labels.npy", "labels.dlabel.nii"):
    run(f"ha-convert atlas.dlabel.nii -o {name}")
run("rm -r atlas.dlabel.nii in s[23]* s1_run-1* x.h5 components.h5 atlas.nii labels.tsv")
