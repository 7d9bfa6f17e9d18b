"""`ha-reconstruct`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import RidgeCV
from support import fails, run, save_seen, table

from hatools.reconstruct.models import ridge
from hatools.reconstruct.scores import ssim
from hatools.reconstruct.tigan import ranking_loss
from hatools.reconstruct.trials import Trials

LINE = "ha-reconstruct sub-*.npy --images 'images_{run}.npy' --train run-1"


def by_model(line):
    return {row["model"]: row for row in table(line)}


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    images = rng.random((40, 3, 3, 1))
    frames = (
        images.reshape(40, 9) @ rng.standard_normal((9, 60)) + rng.standard_normal((40, 60))
    ).astype(np.float32)
    found = ridge(Trials(frames[:30, None], images[:30], np.arange(30)))(frames[30:, None])
    scale = ((frames[:30] - frames[:30].mean(axis=0)) ** 2).sum() / 30
    model = RidgeCV(scale * 10.0 ** np.arange(-3, 3.1, 0.25)).fit(
        frames[:30], images[:30].reshape(30, 9)
    )
    np.testing.assert_allclose(
        found.reshape(10, 9), model.predict(frames[30:]).clip(0, 1), atol=1e-4
    )


def test_ssim_of_one_window_by_hand():
    first, second = np.random.default_rng(0).random((2, 1, 7, 7, 1))
    (a, c), (_, b) = np.cov(first.ravel(), second.ravel())
    means = first.mean(), second.mean()
    expected = (
        (2 * np.prod(means) + 1e-4)
        * (2 * c + 9e-4)
        / ((np.dot(means, means) + 1e-4) * (a + b + 9e-4))
    )
    assert ssim(first, second) == pytest.approx(expected) and ssim(first, first) == pytest.approx(1)


def test_the_ranking_loss_by_hand():
    brain, differ = torch.eye(2), ~torch.eye(2, dtype=bool)
    assert ranking_loss(brain, 3 * brain, differ) == 0
    assert ranking_loss(brain, brain.flip(0), differ) == pytest.approx(2 * 1.2)


def test_the_lstm_reads_an_order_that_no_linear_model_can():
    """Two patterns come in one order or the other, each with a random sign."""
    rng = np.random.default_rng(0)
    patterns, pictures = 3 * rng.standard_normal((2, 12)), rng.random((2, 8, 8))
    for name, count in (("run-1", 240), ("run-2", 40)):
        which = rng.permutation(np.arange(count) % 2)
        sequences = patterns[np.column_stack([which, 1 - which])] * rng.choice(
            [-1, 1], (count, 2, 1)
        )
        np.save(
            f"sub-1_{name}.npy", sequences.reshape(-1, 12) + rng.standard_normal((2 * count, 12))
        )
        np.save(f"images_{name}.npy", 0.9 * pictures[which] + 0.1 * rng.random((count, 8, 8)))
    rows = by_model(f"{LINE} --epochs 25")
    assert rows["tigan"]["correlation"] > 0.9 > 0.78 > rows["ridge"]["correlation"]
    assert rows["tigan"]["chosen"] == "yes" and rows["mean-image"]["identification"] == 0.5
    for name in ("run-1", "run-2"):
        frames = np.load(f"sub-1_{name}.npy").reshape(-1, 2, 12)
        np.save(f"sub-1_{name}.npy", np.vstack([rng.permutation(pair) for pair in frames]))
    assert by_model(f"{LINE} --epochs 25 --model tigan")["tigan"]["correlation"] < 0.78


def test_shuffled_pairs_give_chance_and_repeats_of_test_images_are_left_out():
    save_seen()
    assert by_model(f"{LINE} --model ridge")["ridge"]["identification"] > 0.9
    rows = by_model(f"{LINE} --shuffle --epochs 10")
    assert all(abs(rows[model]["identification"] - 0.5) < 0.15 for model in ("ridge", "tigan"))
    images = np.load("images_run-1.npy")
    images[:3] = np.load("images_run-2.npy")[:3]
    np.save("images_run-1.npy", images)
    assert "3 training trials show an image of the test" in run(f"{LINE} --model ridge").stderr


def test_events_and_a_folder_of_pictures_give_the_same():
    save_seen()
    expected = table(f"{LINE} --model ridge --plot p.png --reconstructions r.npy")
    assert np.load("r.npy").shape == (40, 6, 6) and Image.open("p.png").size[0] > 500
    for name in ("run-1", "run-2"):
        Path(name).mkdir()
        for number, image in enumerate(images := np.load(f"images_{name}.npy")):
            # The second run's have 16 bits.
            deep = image if name == "run-1" else image.astype(np.uint16) * 257
            Image.fromarray(deep).save(f"{name}/{number}.png")
        Path(f"{name}.tsv").write_text(
            "onset\tduration\n" + "".join(f"{2 * n - 4}\t2\n" for n in range(len(images)))
        )
    line = "ha-reconstruct sub-*.npy --train run-1 --model ridge --images '{run}'"
    assert table(f"{line} --events '{{run}}.tsv' --tr 2 --lag 4") == expected
    run("rm run-2/0.png")
    fails(line, "sub-1_run-2.npy", "39 equal trials")


def test_digits(real):
    line = f"ha-reconstruct {real}/digits/sub* --images '{real}/digits/images_{{run}}.npy' --train run-train"
    rows = by_model(line)
    assert (
        round(rows["mean-image"]["correlation"], 3) == 0.655
        and rows["tigan"]["correlation"] > 0.736
    )
    assert next(row for row in rows.values() if row["chosen"] == "yes")["correlation"] >= 0.787
