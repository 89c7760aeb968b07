"""Each class's recall across model versions, drawn against its best earlier value."""

from collections.abc import Sequence
from typing import NamedTuple

from napari_ending.core.review.scores import Scores
from napari_ending.core.review.templates import render

_WIDTH, _ROW, _LEFT, _PLOT_HEIGHT = 300, 62, 26, 36


class Trend(NamedTuple):
    """The scores of a line of versions, oldest first."""

    versions: Sequence[str]
    scores: Sequence[Scores]
    colours: dict[str, str]

    def recall(self) -> dict[str, list[tuple[int, float]]]:
        """For each class, its measured versions (by position) and recall there."""
        series: dict[str, list[tuple[int, float]]] = {name: [] for name in self.colours}
        for position, scores in enumerate(self.scores):
            for review in scores.classes:
                if review.after.recall and review.name in series:
                    series[review.name].append((position, review.after.recall.value))
        return series

    def svg(self, ink: str = "#444444") -> str:
        step = (_WIDTH - _LEFT - 30) / max(len(self.versions) - 1, 1)
        xs = [_LEFT + 12 + position * step for position in range(len(self.versions))]
        rows = []
        for name, points in self.recall().items():
            best = max((value for _, value in points[:-1]), default=None)
            rows.append(
                {
                    "name": name,
                    "colour": self.colours[name],
                    "points": [(xs[i], _PLOT_HEIGHT * (1 - value)) for i, value in points],
                    "last": points[-1][1] if points else None,
                    "best": best,
                }
            )
        sizes = {"width": _WIDTH, "row": _ROW, "left": _LEFT, "height": _PLOT_HEIGHT}
        return render(
            "trend.svg", rows=rows, ticks=zip(xs, self.versions, strict=True), ink=ink, **sizes
        )
