"""Memory in long runs and large cohorts, control groups, forks and GPUs that are not to be used."""

import shlex
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import block, run, save_movie, zscore

from hatools import api
from hatools.core.scan import Frames, Scan
from hatools.evaluate import fingerprint, i2c2
from hatools.evaluate.edges import Edges
from hatools.numerics import algebra, segments
from hatools.numerics.resampling import Resampling
from hatools.runtime import resources
from hatools.space.layout import Columns


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def film(frames, subjects=3, columns=20):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((frames, 5)) @ rng.standard_normal((5, columns))
    runs = (shared + 2 * rng.standard_normal((subjects, frames, columns))).astype(np.float32)
    space, whole = Columns(columns), Frames.whole(frames)
    return [Scan(f"s{n}", "film", space, whole, values.copy) for n, values in enumerate(runs)]


def test_matching_in_blocks_is_the_plain_definition(monkeypatch):
    own, others = (zscore(scan.load()).T for scan in film(200, 2))
    numbers = np.delete(np.arange(203), [50, 51, 120])
    starts = [n for n in range(195) if numbers[n + 5] - numbers[n] == 5]
    r = np.corrcoef(*([x[:, n : n + 6].ravel() for n in starts] for x in (own, others)))
    r, rivals = r[: len(starts), len(starts) :], abs(numbers[starts, None] - numbers[starts]) >= 6
    expected = np.mean(r.diagonal() > np.where(rivals, r, -1).max(axis=1))
    monkeypatch.setattr(segments, "_BLOCK_SCORES", 3000)
    assert 0.2 < expected == segments.matching_rate(own, others, numbers, 6)[0]


def test_isc_of_a_long_run_holds_no_matrix_of_frames():
    with within(200):
        assert api.isc(film(12_000, 2))[0]["isc"] > 0.4


@pytest.mark.parametrize("method", ["gcca", "svd"])
def test_components_of_a_long_run_hold_no_matrix_of_frames(method, monkeypatch):
    def aligned(scans, **given):
        fitted = api.fit(scans, "x.h5", api.FitSettings(method=method, **given))
        return next(api.apply(scans, fitted)).load()

    with within(400):
        assert aligned(film(12_000)).shape[1] >= 5
    exact = aligned(film(500), components=5)
    monkeypatch.setattr(algebra, "_MOST_ROWS_SQUARED", 100)
    np.testing.assert_allclose(aligned(film(500), components=5), exact, atol=0.01)


def test_i2c2_of_many_small_connectomes_holds_no_matrix_of_scans(monkeypatch):
    def p(subjects):
        values = np.random.default_rng(0).standard_normal((2 * subjects, 15), np.float32)
        scans = [
            Scan(f"s{n // 2}", "ab"[n % 2], Columns(6), Frames.whole(99), None, "connectome")
            for n in range(2 * subjects)
        ]
        return i2c2.i2c2(Edges(scans[:-1], values[:-1]), resampling=Resampling(200))[0]["p"]

    with within(100):
        assert 0.01 < p(5000) < 0.99
    by_cosines = p(200)
    monkeypatch.setattr(i2c2, "_LARGE_COHORT", 100)
    assert p(200) == pytest.approx(by_cosines, abs=0.1)


@pytest.mark.parametrize(
    ("line", "limited", "name"),
    [
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7", "memory.max"),
        ("5:cpuset:/\n9:memory:/slurm/job_7/step_0", "memory/slurm/job_7", "memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_is_that_of_the_job(monkeypatch, line, limited, name):
    Path("own").write_text(f"{line}\n")
    Path(limited, "step_0").mkdir(parents=True)
    Path(limited, "step_0", name).write_text("max\n")
    Path(limited, name).write_text("123456789\n")
    monkeypatch.setattr(resources, "_OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(resources, "_CGROUP_ROOT", Path())
    assert resources.memory_limit() == 123456789


def python(script):
    return run(shlex.join(["timeout", "60", sys.executable, "-c", script])).stdout


def test_a_forked_child_can_use_the_api():
    save_movie(block(shape=(12, 12, 12)), subjects=2)
    assert python(
        "import glob, os, warnings\n"
        "from hatools import api\n"
        "warnings.filterwarnings('ignore', 'This process .* is multi-threaded')\n"
        "api.set_threads(2)\n"
        "score = lambda: api.isc(api.read(glob.glob('*1.dtseries.nii')))[0]['isc']\n"
        "first = score()\n"
        "if not os.fork():\n"
        "    __import__('signal').alarm(30)\n"
        "    os._exit(score() != first)\n"
        "print(os.wait()[1])"
    ).split() == ["0"]


def test_a_network_on_the_cpu_does_not_start_cuda(monkeypatch):
    import torch

    def old_driver(*arguments):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", old_driver)
    settings = api.FitSettings(method="deep", components=3, penalty=1)
    assert api.fit(film(200), "x.h5", settings, device="cpu").components.size == 3


def test_fingerprinting_in_blocks_is_the_plain_definition(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((50, 1, 15)) + rng.standard_normal((50, 2, 15))
    scans = [
        Scan(f"s{n // 2}", "ab"[n % 2], Columns(6), Frames.whole(99), None, "connectome")
        for n in range(100)
    ]
    monkeypatch.setattr(fingerprint, "_BLOCK_SUBJECTS", 16)
    found = fingerprint.identify(Edges(scans, values.reshape(100, 15)))
    r = np.corrcoef(values[:, 1], values[:, 0])[:50, 50:]
    for pair, expected in zip(found, (r, r.T), strict=True):
        assert np.array_equal(pair.guesses, expected.argmax(axis=1))
        assert pair.idiff == pytest.approx(r.trace() / 50 - (r.sum() - r.trace()) / 2450)
        np.testing.assert_allclose(pair.similarity(pair.subjects), expected, atol=1e-9)
