"""A network is kept where it beats its linear start, and a fit says so where it does not."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import block, load, run, save, save_atlas, table, zscore

from hatools import Hyperalignment, api
from hatools.align.methods.cae_start import LinearStart, windows_of
from hatools.align.shared.components import aligned_afresh
from hatools.numerics.algebra import RegionData

SHAPE = (6, 6, 4)
BRAIN, VOXELS = block(shape=SHAPE), np.argwhere(np.ones(SHAPE))
DEEP = {"components": 3, "penalty": 0.01, "train": "run-1"}
CAE = {"components": 8, "penalty": 3, "train": "run-1"}


def save_cohort(respond, frames, brain=BRAIN):
    """Two runs each of four subjects. `respond` gives both runs of one subject."""
    for subject in range(4):
        for number, values in enumerate(respond(subject).reshape(2, frames, -1), 1):
            save(f"s{subject + 1}_run-{number}.dtseries.nii", values, brain)


def save_linear(signal=1, frames=120):
    rng = np.random.default_rng(0)
    sources = signal * rng.standard_normal((2 * frames, 3))
    save_cohort(
        lambda _: sources @ rng.standard_normal((3, 144)) + rng.standard_normal((2 * frames, 144)),
        frames,
    )


def fit(method, pattern="s*.nii", **given):
    return api.fit(api.read(Path().glob(pattern)), f"{method}.h5", method=method, **given)


def second_run(fitted, pattern="s*run-2*", **given):
    return list(api.apply(api.read(sorted(Path().glob(pattern))), fitted, **given))


def matched(series):
    """The share of frames that correlate best with the same frame of the others' mean."""
    series, count = [zscore(own) for own in series], len(series[0])
    scores = [np.corrcoef(own, sum(series) - own)[:count, count:] for own in series]
    return np.mean([own.argmax(axis=1) == np.arange(count) for own in scores])


def test_deep_is_kept_under_a_planted_nonlinearity_and_wins_on_another_run():
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((1400, 3))

    def respond(_):
        waves = np.sin(sources @ rng.standard_normal((3, 16)) + rng.uniform(0, 6, 16))
        return waves + 0.05 * rng.standard_normal(waves.shape)

    save_cohort(respond, 700, block(shape=(4, 2, 2)))
    deep, linear = fit("deep", **DEEP), fit("gcca", **DEEP)
    assert [own.networks for own in deep.subjects] == [(1, 0)] * 4
    assert all(row["kind"].endswith("; network kept") for row in table("ha-info deep.h5"))
    assert all(own.networks is None for own in linear.subjects)
    better, worse = (api.isc(second_run(each))[0]["isc"] for each in (deep, linear))
    assert better > worse + 0.3 * (1 - worse)


def test_cae_is_kept_under_a_planted_nonlinearity_and_wins_on_another_run():
    rng = np.random.default_rng(1)
    field = gaussian_filter(rng.standard_normal((600, *SHAPE)), (0, 1.5, 1.5, 1.5), mode="wrap")
    field = zscore(field.reshape(600, -1))
    save_cohort(
        lambda n: np.exp((-1) ** n * 1.2 * field) + 0.3 * rng.standard_normal(field.shape), 300
    )
    fitted = fit("cae", **CAE)
    assert [own.networks for own in fitted.subjects] == [(1, 0)] * 4
    first, second = (
        [zscore(load(f"s{n}_run-{number}.dtseries.nii")) for n in range(1, 5)] for number in (1, 2)
    )
    start = LinearStart([RegionData(own, 144, points=VOXELS) for own in first])
    linear = [own for (own,) in aligned_afresh(start, fitted.settings, [[x] for x in second])]
    aligned = second_run(fitted, zscore=True)
    assert matched([scan.load() for scan in aligned]) > matched(linear) + 0.015
    # The template is the group's training run as the whole network gives it.
    mean = sum(scan.load() for scan in second_run(fitted, "s*run-1*"))
    assert np.mean(zscore(api.template_of(fitted)) * zscore(mean)) > 0.8
    (moved,) = second_run(fitted, "s1_run-2*", to="s3")
    assert np.mean(moved.load() * second[2]) > 0.5
    later = api.fit(api.read("s1_run-1.dtseries.nii"), "later.h5", template=fitted)
    assert later.subjects[0].networks == (1, 0)
    assert np.mean(second_run(later, "s1_run-2*")[0].load() * aligned[0].load()) > 0.999


def test_a_discarded_network_leaves_gcca_and_everything_says_so():
    save_linear()
    said = run("ha-fit --method deep --components 3 --penalty 1 --train run-1 s*.nii -o deep.h5")
    assert said.stderr.count("the network was discarded for 4 of 4 subjects") == 1
    assert all(row["kind"].endswith("; network discarded") for row in table("ha-info deep.h5"))
    with h5py.File("deep.h5") as file:
        assert file["networks"][()].tolist() == [[0, 1]] * 4
    assert Hyperalignment.load("deep.h5").networks_["s2"] == {"kept": 0, "discarded": 1}
    linear = fit("gcca", **DEEP | {"penalty": 1})
    aligned = second_run(api.read_transforms("deep.h5"))
    for own, expected in zip(aligned, second_run(linear), strict=True):
        np.testing.assert_allclose(own.load(), expected.load(), atol=1e-3)
    api.write(api.connectomes(aligned), "edges.h5")
    run("ha-report edges.h5 -o report.html")
    page = " ".join(Path("report.html").read_text().split())
    assert "For 4 of 4 subjects the network did no better" in page and "; network" not in page


@pytest.mark.parametrize("method", ["deep", "cae"])
def test_noise_keeps_no_network_and_regions_are_counted(method, caplog):
    save_linear(signal=0)
    save_atlas("atlas.nii", np.arange(144) // 72 + 1, BRAIN)
    with caplog.at_level("INFO", "hatools"):
        fitted = fit(method, scheme="parcels", atlas="atlas.nii", force=True, **CAE)
    assert [own.networks for own in fitted.subjects] == [(0, 2)] * 4
    assert "discarded for 4 of 4 subjects (8 of their 8 regions)" in caplog.text


def test_the_linear_start_is_generalised_cca_in_each_window():
    save_linear()
    data = [zscore(load(f"s{n}_run-1.dtseries.nii")) for n in range(1, 5)]
    model = LinearStart([RegionData(own, 144, points=VOXELS) for own in data])
    template = model.build(api.FitSettings(components=3, penalty=1))
    inside = np.flatnonzero(np.abs(VOXELS - VOXELS[template["centres"][7]]).max(axis=1) <= 2)
    assert set(windows_of(VOXELS, template["centres"])[7]) - {144} == set(inside)
    hats = [
        x @ np.linalg.solve(x.T @ x + (x**2).sum() / len(inside) * np.eye(len(inside)), x.T)
        for x in (own[:, inside] for own in data)
    ]
    shares, responses = (part[..., -3:] for part in np.linalg.eigh(np.mean(hats, axis=0)))
    maps = template["maps"][7]
    np.testing.assert_allclose(maps.T @ maps, 120 * responses * shares**2 @ responses.T, atol=0.01)
