"""How well scores separate fakes from genuine uploads, with intervals resampled by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import metrics

from deepsift.training.calibration import Scanned
from deepsift.training.kinds import kinds_of
from deepsift.training.labels import Example
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Record, Status
from deepsift.transforms.detectors.analysis import NOT_RUN
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

OVERALL, ALL = "overall", "all"

_RESAMPLES = 1000
_NOTHING_TO_FORGE = {"no_video", "no_audio"}  # a sound file is no miss of a detector that looks at pictures

Interval = tuple[float, float]
Labelled = tuple[Example, bool, Record]  # with whether it is fake in the detector at hand


@dataclass(frozen=True)
class Scores:
    """The judged uploads of one slice, and the forgeries that got no score and so were missed."""

    is_fake: Array
    scores: Array
    groups: Array
    missed_groups: Array = field(default_factory=lambda: np.array([], str))  # one for each such forgery


@dataclass(frozen=True)
class Slice:
    score: str  # overall, a detector or a signal
    by: str  # all, sampling, kind, dataset or method
    value: str
    judged: Scores
    abstained: int
    failed: int


def detectors_in(scanned: Sequence[Scanned]) -> list[str]:
    """Those that ran, whether they judged or abstained."""
    judged = {entry.branch for _, record in scanned for entry in record.scores}
    return sorted(
        judged | {entry.branch for _, record in scanned for entry in record.abstentions if entry.reason not in NOT_RUN}
    )


def slices(scanned: Sequence[Scanned]) -> Iterator[Slice]:
    detector_of = {
        signal.name: span.branch for _, record in scanned for span in record.spans for signal in span.signals
    }
    for name in [OVERALL, *detectors_in(scanned), *sorted(detector_of)]:
        detector = detector_of.get(name, name)
        labelled = [
            (example, example.is_fake_in(detector), record)
            for example, record in scanned
            if detector not in example.unknown
        ]
        for by, value, members in _groupings(labelled):
            judged = [
                (fake, score, e.group) for e, fake, record in members if (score := _score(record, name)) is not None
            ]
            failed = sum(record.status == Status.FAILED for *_, record in members)
            is_fake, scores, groups = zip(*judged, strict=True) if judged else ((), (), ())
            missed = [e.group for e, fake, record in members if fake and _is_missed(record, name, detector)]
            columns = Scores(np.array(is_fake, bool), np.array(scores, float), np.array(groups), np.array(missed))
            yield Slice(str(name), by, value, columns, len(members) - len(judged) - failed, failed)


def measure(judged: Scores) -> dict[str, float | Interval]:
    """The figures that the labels allow. A forgery without a score is a miss, but has no place in a ranking."""
    missed = len(judged.missed_groups)
    is_fake = np.pad(judged.is_fake, (0, missed), constant_values=True)
    flagged = np.pad(judged.scores >= FLAGGED_FROM, (0, missed))
    groups = np.array([*judged.groups, *judged.missed_groups])
    figures: dict[str, float | Interval] = {
        "real": int((~is_fake).sum()),
        "fake": int(is_fake.sum()),
        "unjudged_fake": missed,
    }
    if not len(groups):
        return figures
    weights = resampling_weights(groups)
    for name, members in (("false_alarm_rate", ~is_fake), ("recall", is_fake)):
        if members.any():
            figures[name] = float(flagged[members].mean())
            figures[f"{name}_interval"] = _rate_interval(flagged[members], weights[:, members], groups[members])
    if judged.is_fake.all() or not judged.is_fake.any():
        return figures
    ranked = judged.is_fake, judged.scores
    false_alarms, recall, _ = metrics.roc_curve(*ranked, drop_intermediate=False)
    return figures | {
        "auc": float(metrics.roc_auc_score(*ranked)),
        "auc_interval": _interval(weighted_auc(*ranked, weights[:, : len(judged.scores)])),
        "pr_auc": float(metrics.average_precision_score(*ranked)),
        "eer": float(np.interp(1, false_alarms + recall, false_alarms)),
        "log_loss": float(metrics.log_loss(*ranked)),
        "accuracy": float(metrics.accuracy_score(is_fake, flagged)),
        "precision": float(metrics.precision_score(is_fake, flagged, zero_division=0)),
        "f1": float(metrics.f1_score(is_fake, flagged, zero_division=0)),
        "recall_at_1_percent": float(recall[false_alarms <= 0.01].max() * (1 - missed / is_fake.sum())),
    }


def with_interval(figures: Mapping[str, Any], name: str) -> str:
    value, interval = figures.get(name), figures.get(f"{name}_interval")
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f} ({interval[0]:.2f}-{interval[1]:.2f})" if interval else f"{value:.3f}"


def resampling_weights(groups: Array) -> Array:
    """Resamples × uploads: how often each upload is drawn when whole groups are."""
    names, group = np.unique(groups, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    return draws.astype(np.float32)[:, group]


def weighted_auc(is_fake: Array, scores: Array, weights: Array) -> Array:
    """scikit-learn's AUC for each row of sample weights, a thousand rows at once. NaN without both classes."""
    order = np.argsort(scores[~is_fake])
    genuine = scores[~is_fake][order]
    below = np.pad(weights[:, ~is_fake][:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    beaten = sum(below[:, np.searchsorted(genuine, scores[is_fake], side)] for side in ("left", "right")) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray((beaten * weights[:, is_fake]).sum(axis=1) / (below[:, -1] * weights[:, is_fake].sum(axis=1)))


def _rate_interval(hits: Array, weights: Array, groups: Array) -> Interval:
    if hits.all() or not hits.any():  # every resample would agree, so take the exact binomial bound
        margin = 1 - 0.025 ** (1 / len(set(groups)))
        return (1 - margin, 1.0) if hits.all() else (0.0, margin)
    with np.errstate(invalid="ignore"):
        return _interval(weights @ hits / weights.sum(axis=1))


def _interval(resampled: Array) -> Interval:
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def _score(record: Record, name: str) -> float | None:
    if name == OVERALL:
        return record.score
    return next((signal.score for signal in record.signals if signal.name == name), record.branch_score(name))


def _is_missed(record: Record, name: str, detector: str) -> bool:
    lacks_medium = any(part.branch == detector and part.reason in _NOTHING_TO_FORGE for part in record.abstentions)
    return _score(record, name) is None and not lacks_medium


def _groupings(labelled: list[Labelled]) -> Iterator[tuple[str, str, list[Labelled]]]:
    """Fakes stand against the genuine uploads of their own datasets, or against all where those have none."""
    genuine = [entry for entry in labelled if not entry[1]]
    yield ALL, ALL, labelled
    for value in sorted({example.sampling for example, *_ in labelled} - {""}):
        yield "sampling", value, [entry for entry in labelled if entry[0].sampling == value]
    for value in sorted({kind for *_, record in labelled for kind in kinds_of(record)}):
        yield "kind", value, [entry for entry in labelled if value in kinds_of(entry[2])]
    for by in ("dataset", "method"):
        for value in sorted(
            {getattr(example, by) for example, is_fake, _ in labelled if is_fake or by == "dataset"} - {""}
        ):
            fakes = [entry for entry in labelled if entry[1] and getattr(entry[0], by) == value]
            datasets = {value} if by == "dataset" else {example.dataset for example, *_ in fakes}
            yield by, value, fakes + ([entry for entry in genuine if entry[0].dataset in datasets] or genuine)
