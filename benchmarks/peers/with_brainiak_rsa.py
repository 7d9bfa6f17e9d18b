"""BrainIAK's Bayesian RSA, with its defaults. Saves the correlation matrix, and prints the fit's time."""

import sys
import time
from pathlib import Path

import numpy as np
from brainiak.reprsimil.brsa import BRSA, GBRSA

folder, model = Path(sys.argv[1]), sys.argv[2]
runs = sorted(folder.glob("s*_run-*.npy"))
subjects = [
    [np.load(run) for run in runs if run.name.startswith(s)]
    for s in sorted({run.name[:2] for run in runs})
]
design = np.loadtxt(folder / "design.tsv", skiprows=1)
onsets, design = len(design) * np.arange(len(subjects[0])), np.tile(design, (len(subjects[0]), 1))
data = [np.vstack(own).astype(float) for own in subjects]
start = time.perf_counter()
if model == "bayesian":
    fitted = BRSA().fit(data[0], design, scan_onsets=onsets)
else:
    fitted = GBRSA().fit(data, [design] * len(data), scan_onsets=[onsets] * len(data))
np.save(folder / "peer.npy", fitted.C_)
print(time.perf_counter() - start)
