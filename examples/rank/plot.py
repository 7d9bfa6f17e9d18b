"""Rank the scores that the Makefile made, and draw them against columns and training frames."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def read_score(path: Path) -> tuple[str, float, float]:
    """The measure's name, its value and its chance level."""
    table = pd.read_csv(path, sep="\t")
    measure = "accuracy" if "accuracy" in table else "matching"
    rows = table.tail(1) if measure == "accuracy" else table
    return measure, rows[measure].mean(), rows["chance"].mean()


def main(folder: Path, sizes: dict[str, int], paths: list[Path]) -> None:
    measure, _, chance = read_score(paths[0])
    scores = {tuple(path.stem.split("+")): read_score(path)[1] for path in paths}
    ranking = pd.Series({key[0]: value for key, value in scores.items() if len(key) == 1})
    ranking = ranking.sort_values(ascending=False).rename(measure).rename_axis("method")
    ranking.to_csv(folder / "ranking.tsv", sep="\t")
    print(ranking.to_string())

    figure = Figure((13, 4), layout="constrained")
    bars, *panels = figure.subplots(1, 3)
    bars.barh(ranking.index[::-1], ranking[::-1], color="0.5")
    bars.set(xlabel=measure)
    for panel, (axis, size) in zip(panels, sizes.items(), strict=True):
        for method in sorted({key[0] for key in scores if len(key) == 3}):
            points = {int(key[2]): v for key, v in scores.items() if key[:2] == (method, axis)}
            curve = pd.Series({**points, size: ranking[method]}).sort_index()
            panel.plot(curve, "o-", label=method)
        panel.axhline(ranking["unaligned"], color="0.4", linestyle="--", label="unaligned")
        panel.axhline(chance, color="0.4", linestyle=":", label="chance")
        panel.set(xlabel=f"training {axis}" if axis == "frames" else axis, ylabel=measure)
    panels[-1].legend(frameon=False)
    figure.savefig(folder / "ranking.png", dpi=130)


if __name__ == "__main__":
    out, frames, columns, *files = sys.argv[1:]
    main(Path(out), {"columns": int(columns), "frames": int(frames)}, list(map(Path, files)))
