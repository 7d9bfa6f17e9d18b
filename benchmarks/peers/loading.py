"""What the peer scripts share: reading runs with nibabel, as a user's own script would."""

import nibabel as nib
import numpy as np

CORTEX = 59412
HEMISPHERES = {"left": slice(0, 29696), "right": slice(29696, CORTEX)}


def zscore(data):
    data = data - data.mean(axis=0)
    data /= data.std(axis=0)
    return data


def read_run(path, columns=slice(None)):
    return zscore(np.asarray(nib.load(path).dataobj)[:, columns])


def profiles(path, labels, columns):
    """Correlations with the Glasser parcel means, z-scored: the features that ha-fit uses."""
    data = read_run(path, slice(0, CORTEX))
    means = np.stack([data[:, labels == key].mean(axis=1) for key in range(1, 361)], axis=1)
    return zscore(zscore(means).T @ data[:, columns])


def read_searchlights(path):
    """Each searchlight's members and their distances."""
    stored = np.load(path)
    return [np.split(stored[name], stored["bounds"][1:-1]) for name in ("members", "distances")]
