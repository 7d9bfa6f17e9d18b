"""The statistics as a careful user would script them, from the same HDF5 file."""

import sys
from itertools import combinations
from time import perf_counter

import h5py
import numpy as np


def read_edges(path):
    """Subjects x runs x edges, Fisher-transformed."""
    with h5py.File(path) as file:
        subjects, count = len(set(file["subject"][()])), len(file["subject"])
        upper = np.triu_indices(len(file["data/0"]), 1)
        edges = np.empty((count, len(upper[0])), np.float32)
        for number in range(count):
            edges[number] = np.arctanh(file[f"data/{number}"][()][upper])
    return edges.reshape(subjects, count // subjects, -1)


def i2c2(edges):
    subjects, runs, _ = edges.shape
    total = ((edges - edges.mean(axis=(0, 1))) ** 2).sum() / (subjects * runs - 1)
    within = ((edges - edges.mean(axis=1, keepdims=True)) ** 2).sum() / (subjects * (runs - 1))
    return 1 - within / total


def resample_each_time(edges, bootstraps=1000, permutations=10_000, sample=100):
    """Prints the seconds for all resamples, scaled up from a sample of each kind."""
    rng, count, start = np.random.default_rng(0), len(edges), perf_counter()
    for _ in range(sample):
        i2c2(edges[rng.integers(count, size=count)])
    middle = perf_counter()
    scans = edges.reshape(-1, edges.shape[-1])
    for _ in range(sample):
        i2c2(scans[rng.permutation(len(scans))].reshape(edges.shape))
    print(((middle - start) * bootstraps + (perf_counter() - middle) * permutations) / sample)


def i2c2_table(edges):
    """Estimates for all runs and each pair, with no interval or permutations."""
    runs = range(edges.shape[1])
    print([i2c2(edges), *(i2c2(edges[:, list(pair)]) for pair in combinations(runs, 2))])


def fingerprint(edges):
    count = len(edges)
    for a, b in combinations(range(edges.shape[1]), 2):
        similarity = np.corrcoef(edges[:, a], edges[:, b])[:count, count:]
        print([(similarity.argmax(axis) == np.arange(count)).mean() for axis in (0, 1)])


def cross_validated(features, targets):
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    model = RidgeCV(np.logspace(-1, 5, 13), alpha_per_target=True)
    return cross_val_predict(model, features, targets, cv=KFold(10, shuffle=True, random_state=0))


def predict(edges, table):
    target = np.loadtxt(table, delimiter=",", skiprows=1)[:, 1]
    print(np.corrcoef(target, cross_validated(edges.mean(axis=1), target))[0, 1])


def permute(edges, table, permutations=1000, sample=3):
    """Prints the seconds for all permutations of five targets at once, scaled up from a few."""
    features, targets = edges.mean(axis=1), np.loadtxt(table, delimiter=",", skiprows=1)[:, 1:]
    rng, start = np.random.default_rng(0), perf_counter()
    for _ in range(sample):
        cross_validated(features, rng.permutation(targets))
    print((perf_counter() - start) * (permutations + 1) / sample)


job, path, *rest = sys.argv[1:]
jobs = {f.__name__: f for f in (resample_each_time, i2c2_table, fingerprint, predict, permute)}
jobs[job](read_edges(path), *rest)
