"""ROC, DET, precision-recall and calibration plots."""

import io
from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import DetCurveDisplay, PrecisionRecallDisplay, RocCurveDisplay

from deepsift.training.metrics import Scores

_DISPLAYS = {
    "roc": RocCurveDisplay,
    "det": DetCurveDisplay,
    "precision_recall": PrecisionRecallDisplay,
    "calibration": CalibrationDisplay,
}


def plots(curves: Mapping[str, Scores]) -> Iterator[tuple[str, bytes]]:
    """The name and PNG of each plot, with a curve for each score that saw both labels."""
    for kind, display in _DISPLAYS.items():
        figure = Figure(figsize=(6, 5), layout="constrained")
        axes = figure.subplots()
        for name, judged in curves.items():
            if len(set(judged.is_fake)) == 2:
                display.from_predictions(judged.is_fake, judged.scores, name=name, ax=axes)
        axes.grid(alpha=0.3)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110)
        yield f"{kind}.png", png.getvalue()
