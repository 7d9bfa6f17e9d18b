"""PyMVPA, in Python 2, on a sample of one hemisphere's searchlights. Prints the scaled seconds.

It is handed finished profiles and searchlights, whose cost is not counted.
"""

import sys
import time

import numpy as np
from mvpa2.algorithms.searchlight_hyperalignment import SearchlightHyperalignment
from mvpa2.datasets import Dataset
from mvpa2.misc.neighborhood import QueryEngineInterface

side, work, sample = sys.argv[1], sys.argv[2], int(sys.argv[3])
stored = np.load(work + "/searchlights-" + side + "-5.npz")
members = np.split(stored["members"], stored["bounds"][1:-1])
datasets = [Dataset(subject) for subject in np.load(work + "/profiles-" + side + ".npy")]


class Searchlights(QueryEngineInterface):
    ids = range(len(members))

    def train(self, dataset):
        pass

    def query_byid(self, centre):
        return members[centre].tolist()


def seconds_for(centres):
    start = time.time()
    SearchlightHyperalignment(
        queryengine=Searchlights(), mask_node_ids=centres, nproc=1, nblocks=1, compute_recon=False
    )(datasets)
    return time.time() - start


chosen = np.random.RandomState(0).choice(len(members), sample + 1, replace=False).tolist()
fixed, sampled = seconds_for(chosen[:1]), seconds_for(chosen)
print(fixed + (sampled - fixed) * len(members) / sample)
