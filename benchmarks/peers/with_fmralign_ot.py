"""fmralign's piecewise optimal transport. Saves the second runs aligned, and prints the fit's time."""

import sys
import time
from pathlib import Path

import numpy as np
from fmralign import GroupAlignment
from loading import read_run

folder = Path(sys.argv[1])
labels, runs = np.load(folder / "parcels.npy"), sorted(folder.glob("*run-1*.nii"))
start = time.perf_counter()
alignment = GroupAlignment(method="ot", labels=labels, n_jobs=2)
alignment.fit({run.name: read_run(run) for run in runs})
seconds = time.perf_counter() - start
held = {run.name: read_run(folder / run.name.replace("run-1", "run-2")) for run in runs}
for name, aligned in alignment.transform(held).items():
    np.save(folder / f"{name.partition('_')[0]}_peer.npy", aligned)
print(seconds)
