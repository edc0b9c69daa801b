"""One self-contained HTML page of headings, notes, tables and plots. All text is escaped."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trapnet.core.learning.scores import Scores

_INK = "#0f6e6e"
#: Class names are users' text, in which "$" must not start a formula.
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
#: Past this many classes the cells of a confusion matrix are too small to hold their counts.
_MAX_NUMBERED_CLASSES = 40


class Report:
    """Add blocks in reading order, then `write`.

    >>> report = Report("Trial")
    >>> with report.plot("A line") as figure:
    ...     _ = figure.subplots().plot([1, 2])
    >>> "<img" in report.html()
    True
    """

    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append({"kind": "heading", "text": text})

    def note(self, text: str) -> None:
        self._blocks.append({"kind": "note", "text": text})

    def warning(self, text: str) -> None:
        self._blocks.append({"kind": "warning", "text": text})

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Cells are shown with `str`; None is an empty cell."""
        self._blocks.append({"kind": "table", "columns": columns, "rows": list(rows)})

    @contextmanager
    def plot(self, caption: str, *, size_in: tuple[float, float] = (4.8, 3.6)) -> Iterator[Figure]:
        """Yield a figure to draw on, which joins the page when the block ends."""
        png = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=size_in, layout="constrained")
            yield figure
            figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
        data = base64.b64encode(png.getvalue()).decode()
        self._blocks.append({"kind": "plot", "text": caption, "png": data, "width": round(size_in[0] * 96)})

    def summary(self, scores: Scores) -> None:
        """The headline figures, and recall and precision by class."""
        rows = [
            ("Balanced accuracy", str(scores.balanced_accuracy)),
            ("Macro F1", str(scores.macro_f1)),
            ("Accuracy", str(scores.accuracy)),
            ("Scored", f"{scores.count:,} in {scores.groups:,} groups"),
        ]
        if scores.calibration_error is not None:
            rows.append(("Calibration error", percent(scores.calibration_error)))
        self.table(["Measure", "Value (95% interval, resampled by group)"], rows)
        self.table(
            ["Class", "Count", "Recall", "Precision"],
            [
                (each.name, each.count, percent(each.recall), percent(each.precision))
                for each in scores.per_class
            ],
        )

    def confusion(self, scores: Scores) -> None:
        counts = np.array(scores.confusion)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        side_in = min(3.6 + 0.22 * len(counts), 14)
        with self.plot("Confusion matrix, shaded by share of the row.", size_in=(side_in, side_in)) as figure:
            axes = figure.subplots()
            axes.imshow(shares, cmap="BuGn", vmin=0, vmax=1)
            names = [name[:40] for name in scores.classes]
            axes.set_xticks(range(len(names)), names, rotation=60, ha="right", rotation_mode="anchor")
            axes.set_yticks(range(len(names)), names)
            axes.set(xlabel="Predicted", ylabel="True")
            if len(counts) <= _MAX_NUMBERED_CLASSES:
                for row, column in np.argwhere(counts):
                    colour = "white" if shares[row, column] > 0.6 else "black"
                    axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)

    def calibration(self, scores: Scores) -> None:
        bins = scores.calibration
        with self.plot("Calibration: a trustworthy confidence lies on the diagonal.") as figure:
            axes = figure.subplots()
            axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
            axes.plot([each.confidence for each in bins], [each.accuracy for each in bins], "o-", color=_INK)
            for each in bins:
                at = (each.confidence, each.accuracy)
                axes.annotate(f"n={each.count}", at, (4, -10), textcoords="offset points", fontsize=7)
            _percent_axes(axes, "Confidence", "Accuracy")

    def coverage(self, scores: Scores) -> None:
        points = scores.coverage
        with self.plot("Accuracy when only the most confident answers are kept.") as figure:
            axes = figure.subplots()
            axes.plot(
                [each.coverage for each in points], [each.accuracy for each in points], ".-", color=_INK
            )
            _percent_axes(axes, "Share answered", "Accuracy")

    def scores(self, scores: Scores) -> None:
        """The summary and all three plots."""
        self.summary(scores)
        self.confusion(scores)
        if scores.calibration:
            self.calibration(scores)
            self.coverage(scores)

    def html(self) -> str:
        source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        return template.render(title=self._title, blocks=self._blocks)

    def write(self, path: Path) -> None:
        path.write_text(self.html(), encoding="utf-8")


def percent(share: float | None) -> str:
    """A share in 0-1 as a table cell."""
    return "" if share is None else f"{share:.1%}"


def _percent_axes(axes: Any, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up, xlim=(0, 1.03), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
