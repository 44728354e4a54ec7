"""A run's confusion matrix."""

import numpy as np

from czsl.report.figures.drawing import Picture, panels

MOST_NAMES = 100  # with more classes than this, the axes do not show the classes' names


def confusion_picture(counts: np.ndarray, names: list[str], seen: int, title: str) -> Picture:
    """Draws `counts`, which has a row for each true class. The first `seen` classes are the seen classes."""
    figure, (axes,) = panels(1)
    side = 4.5 + 0.085 * min(len(names), MOST_NAMES)
    figure.set_size_inches(side + 1, side)
    images_per_class = np.maximum(1, counts.sum(axis=1, keepdims=True))
    percentages = 100 * counts / images_per_class
    image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="Share of the true class's images (%)", shrink=0.5)
    if len(names) <= MOST_NAMES:
        size = 8 if len(names) < 40 else 5
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if seen < len(names):
        axes.axhline(seen - 0.5, color="C1", linewidth=0.8)
        axes.axvline(seen - 0.5, color="C1", linewidth=0.8)
        title += "\nThe classes beyond the lines are unseen."
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.set_title(title, fontsize=9)
    return Picture("confusion", title, figure)
