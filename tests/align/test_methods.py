"""Each method's defining property, against float64 NumPy where there is a formula."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from support import zscore

from hatools.align.local.kernel import SubspaceSolver, TiledSolver
from hatools.align.local.maps import through
from hatools.align.methods import method_class
from hatools.align.methods.kernel import mean_kernel
from hatools.align.methods.sstl import common_means, onto
from hatools.align.methods.sync import pair_maps
from hatools.align.settings import settled
from hatools.align.shared.components import aligned_afresh, build
from hatools.core.transform import FitSettings
from hatools.numerics.algebra import RegionData, reduced
from hatools.runtime.device import CPU, TorchDevice
from hatools.space.neighbourhoods import disjoint

GRID = np.argwhere(np.ones((3, 3, 3))).astype(np.float32) * 2


def settings_for(method, **given):
    return settled(FitSettings(method=method, features="response", scheme="whole", **given))


def local_maps(method, data, target, device=CPU, subspace=False, **given):
    """`R` and the way back, such that `data @ R` is aligned."""
    size = data.shape[1]
    engine = (
        SubspaceSolver(device)
        if subspace
        else TiledSolver(disjoint([np.arange(size)]), device, GRID)
    )
    pair = (device.put(np.ascontiguousarray(x.T, np.float32)) for x in (data, target))
    arrays = engine.fit(*pair, method_class(method)(settings_for(method, **given))).arrays()
    identity = device.put(np.eye(size, dtype=np.float32))
    return [
        device.get(through(engine.form.restore(arrays, way), identity, device)).T
        for way in (False, True)
    ]


def correlated(seed=0, rows=300, columns=27):
    rng = np.random.default_rng(seed)
    data = zscore(
        rng.standard_normal((rows, columns))
        @ (np.eye(columns) + 0.3 * rng.standard_normal((columns, columns)))
    )
    return data, zscore(np.roll(data, 1, axis=1) + rng.standard_normal(data.shape))


def cohort(subjects=5, rows=200, columns=27, rank=4, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((rows, rank)) * np.linspace(3, 2, rank)
    noises = np.broadcast_to(noise, subjects)
    maps = np.linalg.qr(rng.standard_normal((subjects, columns, rank)))[0]
    data = [
        shared @ m.T + n * rng.standard_normal((rows, columns))
        for m, n in zip(maps, noises, strict=True)
    ]
    return [(x - x.mean(axis=0)).astype(np.float32) for x in data]


def as_rows(data, **fields):
    return [replace(RegionData.of(x), **fields) for x in data]


def projector(matrix):
    return matrix @ np.linalg.pinv(matrix, 1e-4)


@pytest.mark.parametrize("penalty", [1e-4, 0.1, 10])
def test_regularized_is_orthogonal_after_whitening_and_not_before(penalty):
    data, target = correlated()
    metric = np.eye(27) + data.T @ data / (penalty * 300)
    forward, back = local_maps("regularized", data, target, penalty=penalty)
    np.testing.assert_allclose(forward.T @ metric @ forward, np.eye(27), atol=0.01)
    assert np.abs(forward.T @ forward - np.eye(27)).max() > 0.05
    values, vectors = np.linalg.eigh(metric)
    whitening = vectors / np.sqrt(values) @ vectors.T
    expected = whitening @ reference.procrustes(data @ whitening, target)
    np.testing.assert_allclose(forward, expected, atol=0.02 * np.abs(expected).max())
    np.testing.assert_allclose(forward @ back, np.eye(27), atol=0.02)


@pytest.mark.parametrize("method", ["regularized", "ridge"])
def test_a_subspace_gives_the_full_solution(method):
    data, target = correlated(rows=6)
    full, small = (local_maps(method, data, target, subspace=s, penalty=0.3) for s in (False, True))
    np.testing.assert_allclose(small, full, atol=0.02)


def test_promises_runs_from_procrustes_to_the_identity():
    data, target = correlated()
    free, held = (local_maps("promises", data, target, penalty=p)[0] for p in (0, 1e4))
    np.testing.assert_allclose(free, reference.procrustes(data, target), atol=2e-3)
    np.testing.assert_allclose(held, np.eye(27), atol=5e-3)


def test_ridge_recovers_a_stretch_both_ways_and_shrinks_with_the_penalty():
    rng = np.random.default_rng(0)
    data, planted = (
        zscore(rng.standard_normal((500, 27))),
        np.eye(27) + 0.1 * rng.standard_normal((27, 27)),
    )
    forward, back = local_maps("ridge", data, data @ planted, penalty=1e-5)
    np.testing.assert_allclose(forward, planted, atol=1e-2)
    np.testing.assert_allclose(back, np.linalg.inv(planted), atol=1e-2)
    norms = [
        np.linalg.norm(local_maps("ridge", data, data @ planted, penalty=p)[0])
        for p in (0.01, 0.1, 1, 10)
    ]
    assert norms == sorted(norms, reverse=True) and norms[-1] < norms[0] / 5


def test_transport_is_a_mean_of_columns_and_recovers_a_permutation():
    data, target = correlated()
    order = np.random.default_rng(1).permutation(27)
    np.testing.assert_allclose(
        local_maps("ot", data, data[:, order], penalty=0.001)[0], np.eye(27)[:, order], atol=1e-3
    )
    soft = local_maps("ot", data, target, penalty=0.1)[0]
    cost = ((data[:, :, None] - target[:, None]) ** 2).sum(axis=0)
    expected = np.exp(-cost / cost.max() / 0.1)
    for _ in range(500):
        expected /= expected.sum(axis=1, keepdims=True)
        expected /= expected.sum(axis=0)
    assert soft.min() >= 0
    np.testing.assert_allclose(soft.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(soft, expected, atol=5e-3)


@pytest.mark.parametrize("method", ["regularized", "promises", "ridge", "ot"])
def test_torch_runs_the_same_solvers(method):
    data, target = correlated()
    data[:, 4] = target[:, 4] = 0
    ours, on_torch = (
        local_maps(method, data, target, d, penalty=0.05) for d in (CPU, TorchDevice("cpu"))
    )
    np.testing.assert_allclose(on_torch, ours, atol=5e-3)
    np.testing.assert_allclose(ours[0][:, 4], np.eye(27)[4], atol=5e-3)


def test_srm_recovers_the_noise_and_its_likelihood_never_falls():
    noise = np.array([0.3, 0.5, 0.8, 1.1])
    data, likelihoods = cohort(4, 2000, 12, noise=noise), []
    for passes in range(2, 9):
        settings = settings_for("srm", components=4, passes=passes)
        model = method_class("srm")(as_rows(data))
        template = build(model, settings)
        maps = np.vstack(
            [model.align(rows, template, settings)["weights"] for rows in model.subjects]
        )
        covariance = maps @ template["covariance"] @ maps.T + np.diag(
            np.repeat(template["noise"], 12)
        )
        sample = np.cov(np.hstack(data).T, bias=True)
        likelihoods.append(
            -np.linalg.slogdet(covariance)[1] - np.trace(np.linalg.solve(covariance, sample))
        )
    np.testing.assert_allclose(template["noise"], noise**2, rtol=0.06)
    assert np.diff(likelihoods).min() > -1e-5 and likelihoods[-1] > likelihoods[0]


@pytest.mark.parametrize("method", ["srm", "detsrm", "gcca", "svd"])
def test_reducing_wide_data_changes_nothing(method, monkeypatch):
    data, settings = (
        cohort(rows=30, columns=200),
        settings_for(method, components=4, penalty=1.0 if method == "gcca" else None),
    )
    start = np.random.default_rng(0).standard_normal((30, 4))
    monkeypatch.setattr(method_class("detsrm"), "starts", lambda *_: [start])
    full, small = (
        build(method_class(method)([RegionData(f(x), 200) for x in data]), settings)
        for f in (np.asarray, reduced)
    )
    np.testing.assert_allclose(
        small["shared"], full["shared"], atol=2e-3 * np.abs(full["shared"]).max()
    )
    assert np.corrcoef(reduced(data[0]).mean(axis=1), data[0].mean(axis=1))[0, 1] > 0.999


@pytest.mark.parametrize("method", ["gcca", "svd"])
def test_a_large_subjects_map_is_the_same_from_their_reduction(method, monkeypatch):
    monkeypatch.setattr("hatools.numerics.algebra._SMALL", 0)
    data = [RegionData.of(values) for values in cohort(rows=30, columns=200)]
    settings = settings_for(method, components=4, penalty=1.0 if method == "gcca" else None)
    template = build(model := method_class(method)(data), settings)
    plain, quick = (
        model.align(replace(data[0], reduction=known), template, settings)["weights"]
        for known in (None, reduced(data[0].values))
    )
    np.testing.assert_allclose(quick, plain, atol=1e-4 * np.abs(plain).max())


@pytest.mark.parametrize("shape", [(131, 200), (200, 131)])
def test_the_hat_matrix_is_ridge_regressions(shape):
    rows = RegionData.of(x := np.random.default_rng(0).standard_normal(shape))
    expected = x @ np.linalg.solve(x.T @ x + rows.scaled(0.01) * np.eye(shape[1]), x.T)
    np.testing.assert_allclose(rows.hat(0.01), expected, atol=1e-9)


def test_gcca_ignores_any_mixing_of_a_subjects_columns():
    data, settings = cohort(), settings_for("gcca", components=4, penalty=1e-9)
    mixed = [data[0] @ np.random.default_rng(1).standard_normal((27, 27)), *data[1:]]
    first, second = (
        build(method_class("gcca")(as_rows(each)), settings)["shared"] for each in (data, mixed)
    )
    np.testing.assert_allclose(first @ first.T, second @ second.T, atol=0.01)
    expected = np.linalg.eigh(sum(projector(x.astype(float)) for x in data))[1][:, -4:]
    np.testing.assert_allclose(projector(first), projector(expected), atol=1e-3)


def test_joint_svd_blocks_are_orthonormal_together():
    model, settings = (
        method_class("svd")(as_rows(data := cohort())),
        settings_for("svd", components=3),
    )
    template = build(model, settings)
    blocks = [x.T @ template["basis"] for x in data]
    np.testing.assert_allclose(sum(block.T @ block for block in blocks), np.eye(3), atol=1e-4)
    assert model.align(model.subjects[0], template, settings)["weights"].shape == (27, 3)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_the_aligned_kernel_is_a_kernel_and_unchanged_within_a_subject(kernel):
    data = cohort(subjects=3, rows=60, columns=8)
    settings = settings_for("kernel", kernel=kernel, components=8, penalty=1e9)
    model = method_class("kernel")(as_rows(data))
    template = build(model, settings)
    aligned = [own[0] for own in aligned_afresh(model, settings, [[x] for x in data])]
    before = [mean_kernel(template, x) @ template["basis"] for x in data]
    after = [
        turned + plain.mean(axis=0) @ np.linalg.lstsq(plain - plain.mean(axis=0), turned)[0]
        for plain, turned in zip(before, aligned, strict=True)
    ]
    np.testing.assert_allclose(
        after[0] @ after[0].T, before[0] @ before[0].T, atol=2e-3 * np.abs(before[0]).max() ** 2
    )
    frames, before, after = map(np.vstack, (data, before, after))
    squares = ((frames[:, None] - frames) ** 2).sum(axis=2)
    plain = frames @ frames.T if kernel == "linear" else np.exp(-squares / template["width"])
    values = np.linalg.eigvalsh(plain - before @ before.T + after @ after.T)
    assert values[0] > -1e-4 * values[-1]
    if kernel == "linear":
        explicit = np.linalg.lstsq(data[0], aligned[0])[0]
        np.testing.assert_allclose(explicit.T @ explicit, np.eye(8), atol=2e-3)


def test_synchronised_maps_turn_diagonal_and_their_solutions_are_nested():
    data = cohort(subjects=3)
    subjects = as_rows(data, points=GRID)
    loose, tight = (pair_maps(subjects[0], np.stack(data), penalty)[1] for penalty in (0.01, 1e4))
    squares = ((GRID - GRID[5]) ** 2).sum(axis=1)
    expected = np.linalg.solve(
        data[0].T @ data[0] + 2 * np.diag(squares), data[0].T @ data[1][:, 5]
    )
    np.testing.assert_allclose(loose[:, 5], expected, atol=1e-3)
    assert np.abs(tight - np.diag(tight.diagonal())).max() < 1e-3 * np.abs(tight).max()
    few, more = (
        build(method_class("sync")(subjects), settings_for("sync", components=k, penalty=0.001))[
            "projections"
        ]
        for k in (2, 4)
    )
    np.testing.assert_allclose(few, more[..., :2], atol=5e-3)


def labelled(rows=120, seed=0, site=""):
    rng = np.random.default_rng(seed)
    labels, means = (
        rng.permutation(np.arange(rows) % 4),
        np.random.default_rng(9).standard_normal((4, 6)),
    )
    data = [
        means[labels] @ rng.standard_normal((6, 27)) + 2 * rng.standard_normal((rows, 27))
        for _ in range(3)
    ]
    return as_rows(
        [zscore(x).astype(np.float32) for x in data], labels=labels, classes=4, site=site
    )


def test_ldha_ignores_the_order_of_rows_within_a_class():
    subjects, settings = labelled(), settings_for("ldha", penalty=1.0, components=3)
    order = np.arange(120)
    for label in range(4):
        order[subjects[0].labels == label] = np.flatnonzero(subjects[0].labels == label)[::-1]
    found = []
    for first in (subjects[0], replace(subjects[0], values=subjects[0].values[order])):
        model = method_class("ldha")([first, *subjects[1:]])
        found.append(model.align(first, build(model, settings), settings)["weights"])
    # Three directions, each of unit length once the columns are whitened by the penalty.
    values = subjects[0].values.astype(float)
    whitening = np.eye(27) + values.T @ values / 120
    np.testing.assert_allclose(found[0].T @ whitening @ found[0], np.eye(3), atol=1e-3)
    np.testing.assert_allclose(*map(projector, found), atol=1e-3)


def test_sha_is_ridge_regression_on_one_code_for_each_class():
    model, settings = (
        method_class("sha")(labelled()),
        settings_for("sha", penalty=0.5, components=2),
    )
    template, rows = build(model, settings), model.subjects[0]
    shared = template["codes"][rows.labels]
    # The codes are the two contrasts of classes that every subject's class means predict best.
    hats = []
    for subject in model.subjects:
        means = np.array(
            [subject.values[subject.labels == n].mean(axis=0) for n in range(4)], float
        )
        products = (means := means - means.mean(axis=0)) @ means.T
        hats.append(products @ np.linalg.inv(products + 0.5 * products.trace() / 4 * np.eye(4)))
    best = np.linalg.eigh(np.mean(hats, axis=0))[1][:, -2:]
    np.testing.assert_allclose(projector(template["codes"]), projector(best), atol=1e-3)
    expected = np.linalg.solve(
        rows.values.T @ rows.values + 60 * np.eye(27), rows.values.T @ shared
    )
    np.testing.assert_allclose(
        model.align(rows, template, settings)["weights"], expected, atol=1e-4
    )


def test_sites_of_unequal_length_meet_however_each_is_turned():
    model, settings = (
        method_class("sstl")(labelled(120, 0, "a") + labelled(80, 1, "b")),
        settings_for("sstl", penalty=1.0, components=3),
    )
    first, second = (model.responses(site, settings) for site in "ab")
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((second.width,) * 2))[0]
    found = []
    for site in (second, replace(second, values=second.values @ turn)):
        means = common_means([first, site], settings)
        found.append(onto(site, means))
    np.testing.assert_allclose(*found, atol=1e-4)
    guesses = (found[0] @ first.class_means(onto(first, means)).T).argmax(axis=1)
    assert (guesses == second.labels).mean() > 0.9


def test_networks_beat_linear_maps_on_fresh_rows_of_a_nonlinear_cohort():
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((900, 3))
    data = [
        zscore(
            np.sin(shared @ rng.standard_normal((3, 16)) + rng.uniform(0, 6, 16))
            + 0.05 * rng.standard_normal((900, 16))
        ).astype(np.float32)
        for _ in range(4)
    ]
    scores = {}
    for method in ("gcca", "deep"):
        model, settings = (
            method_class(method)(as_rows([x[:700] for x in data])),
            settings_for(method, components=3, penalty=0.01),
        )
        fresh = [
            zscore(own[0]) for own in aligned_afresh(model, settings, [[x[700:]] for x in data])
        ]
        scores[method] = np.mean(fresh[0] * zscore(sum(fresh[1:])))
    assert scores["deep"] > scores["gcca"] + 0.3 * (1 - scores["gcca"])


def test_a_voxel_reaches_only_its_receptive_field():
    voxels = np.argwhere(np.ones((12, 2, 2))).astype(np.float32)
    data = [zscore(x).astype(np.float32) for x in cohort(subjects=2, rows=30, columns=48)]
    changed = data[0].copy()
    changed[:, 0] += 1
    model = method_class("cae")(as_rows(data, points=voxels))
    before, after = aligned_afresh(
        model, settings_for("cae", components=2), [[data[0], changed], []]
    )[0]
    moved = np.abs(after - before).reshape(30, 6, 2).max(axis=(0, 2)) > 1e-6
    # The first two windows hold the voxel, and the shared layer can pass it to the third.
    assert moved[:2].all() and not moved[3:].any()
