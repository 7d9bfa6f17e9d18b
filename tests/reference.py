"""The methods written the slow and obvious way, in float64."""

import numpy as np
from scipy.sparse import lil_array
from scipy.sparse.csgraph import dijkstra


def polar(matrix):
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def procrustes(data, target, anchor=1e-4):
    """R such that `data @ R` is nearest to `target`."""
    cross = data.T.astype(float) @ target
    return polar(cross + anchor * np.linalg.norm(cross) * np.eye(len(cross)))


def surface_distances(points, triangles, vertices):
    graph = lil_array((len(points), len(points)))
    for a, b in ((0, 1), (1, 2), (2, 0)):
        starts, ends = triangles[:, a], triangles[:, b]
        graph[starts, ends] = np.linalg.norm(points[starts].astype(float) - points[ends], axis=1)
    return dijkstra(graph.tocsr(), directed=False, indices=vertices, limit=30)[:, vertices]


def searchlight_procrustes(data, target, distances, radius):
    """One SVD for each centre, blended with weights that fall linearly."""
    blended, totals = np.zeros(distances.shape), np.zeros(len(distances))
    for lengths in distances:
        disc = np.flatnonzero(lengths <= radius)
        weights = radius - lengths[disc]
        blended[np.ix_(disc, disc)] += procrustes(data[:, disc], target[:, disc]) * weights
        totals[disc] += weights
    return blended / totals


def i2c2(values, subjects, visits=None, symmetric=False):
    """With `visits`, each one's mean is removed first."""
    values, subjects = np.array(values, float), np.array(subjects)
    for visit in set(visits or ()):
        values[np.array(visits) == visit] -= values[np.array(visits) == visit].mean(axis=0)
    groups = [values[subjects == subject] for subject in set(subjects)]
    counts = np.array([len(group) for group in groups])
    within = np.array([((group - group.mean(axis=0)) ** 2).sum() for group in groups])
    total, scans = ((values - values.mean(axis=0)) ** 2).sum(), len(values)
    if not symmetric:
        return 1 - (within.sum() / (scans - len(groups))) / (total / (scans - 1))
    k = (counts**2).sum()
    noise = (counts * within).sum() / (k - scans)
    return 1 - noise / ((scans * total - (k - scans) * noise) / (scans**2 - k))


def segment_matching(subjects, window):
    hits = []
    for number, own in enumerate(subjects):
        others = np.delete(subjects, number, axis=0).mean(axis=0)
        starts = np.arange(len(own) - window + 1)
        segments = [[x[s : s + window].ravel() for s in starts] for x in (own, others)]
        similarity = np.corrcoef(*segments)[: len(starts), len(starts) :]
        for start, row in enumerate(similarity):
            hits.append(row[start] > row[np.abs(starts - start) >= window].max())
    return np.mean(hits)


def classic(subjects, discs):
    """Each subject's summed searchlight transforms, as PyMVPA makes them."""

    def z(values):
        return (values - values.mean(axis=0)) / values.std(axis=0)

    def fit(data, target):
        left, values, right = np.linalg.svd(data.T @ target)
        return left @ right * values.sum() / (data**2).sum()

    sums = np.zeros((len(subjects), *discs.shape))
    for disc in discs:
        local = [data[:, disc] for data in subjects]
        aligned, template = [local[0]], local[0]
        for data in local[1:]:
            aligned.append(z(data @ fit(data, template)))
            template = z(template + aligned[-1])
        template = z(
            sum(z(x @ fit(x, z(sum(aligned) - y))) for x, y in zip(local, aligned, strict=True))
        )
        for total, data in zip(sums, local, strict=True):
            total[np.ix_(disc, disc)] += fit(data, template)
    return sums
