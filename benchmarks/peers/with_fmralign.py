"""fmralign's piecewise Procrustes to a template, on the same profiles and parcels."""

import sys

import numpy as np
from fmralign import GroupAlignment
from loading import CORTEX, profiles

work, *runs = sys.argv[1:]
labels = np.load(f"{work}/glasser.npy")
features = {run: profiles(run, labels, slice(0, CORTEX)) for run in runs}
GroupAlignment(method="procrustes", labels=labels, n_jobs=2).fit(features)
