"""Figures of conditions' similarity, and of reconstructed images."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hatools.report.figures import DIVERGING, STYLE, encoded

# More images would not be legible across a page.
_MOST_TRIALS = 20


def similarity_figure(
    matrices: Mapping[str, np.ndarray], conditions: Sequence[str], kind: str, format: str
) -> bytes:
    """For each matrix, its dendrogram by average linkage, and its heat map in that order."""
    from scipy.cluster.hierarchy import dendrogram, linkage

    side = 3 + 0.12 * len(conditions)
    largest = np.abs(np.nan_to_num(list(matrices.values()))).max() or 1
    limit = 1 if kind == "correlation" else largest
    with matplotlib.rc_context(STYLE):
        figure = Figure((1.6 * side + 1, side * len(matrices)), layout="constrained")
        axes = figure.subplots(len(matrices), 2, squeeze=False, width_ratios=(1, 2.2))
        for (tree, panel), (name, matrix) in zip(axes, matrices.items(), strict=True):
            filled = np.nan_to_num(matrix)
            own = np.ones(len(filled)) if kind == "correlation" else filled.diagonal()
            distances = ((own[:, None] + own) / 2 - filled)[np.triu_indices(len(own), 1)].clip(0)
            branches = dendrogram(linkage(distances, "average"), no_plot=True)
            for places, heights in zip(branches["icoord"], branches["dcoord"], strict=True):
                # SciPy puts the leaves at 5, 15, 25 and so on.
                tree.plot(heights, (np.array(places) - 5) / 10, color="0.3", linewidth=1)
            measure = "1 - correlation" if kind == "correlation" else "half the squared distance"
            tree.set(yticks=[], ylim=(len(own) - 0.5, -0.5), xlabel=measure)
            tree.invert_xaxis()
            tree.spines["left"].set_visible(False)
            order = branches["leaves"]
            image = panel.imshow(
                matrix[np.ix_(order, order)], DIVERGING, vmin=-limit, vmax=limit, aspect="auto"
            )
            names = [conditions[place] for place in order]
            panel.set_xticks(
                range(len(names)), names, rotation=60, ha="right", rotation_mode="anchor"
            )
            panel.set(yticks=range(len(names)), yticklabels=names, title=name)
        figure.colorbar(image, ax=axes, label=kind, shrink=0.7)
        return encoded(figure, format)


def reconstruction_figure(strips: Mapping[str, np.ndarray], format: str) -> bytes:
    """A strip for each set of images, trials x height x width x channels, from 0 to 1."""
    with matplotlib.rc_context(STYLE):
        count = min(max(map(len, strips.values())), _MOST_TRIALS)
        inches = 0.5 + 0.09 * max(map(len, strips)) + 0.75 * count, 0.2 + 0.75 * len(strips)
        figure = Figure(inches, layout="compressed")
        panels = figure.subplots(len(strips), squeeze=False)[:, 0]
        for panel, (name, images) in zip(panels, strips.items(), strict=True):
            shown = images[np.linspace(0, len(images) - 1, min(count, len(images))).astype(int)]
            strip = np.hstack([*np.pad(shown, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=1)])
            panel.imshow(strip.squeeze(2) if strip.shape[2] == 1 else strip, "gray", vmin=0, vmax=1)
            panel.set(xticks=[], yticks=[], frame_on=False)
            panel.set_ylabel(name, rotation=0, ha="right", va="center")
        return encoded(figure, format)
