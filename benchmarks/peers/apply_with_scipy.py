"""Z-score, multiply by a sparse transform, z-score and save. Takes triples of paths."""

import sys

import nibabel as nib
import numpy as np
from loading import zscore
from scipy import sparse

for run, transform, output in zip(*[iter(sys.argv[1:])] * 3, strict=True):
    image = nib.load(run)
    aligned = zscore((sparse.load_npz(transform) @ zscore(np.asarray(image.dataobj)).T).T)
    nib.Cifti2Image(aligned, image.header, image.nifti_header).to_filename(output)
