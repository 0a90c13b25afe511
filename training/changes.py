"""What a new policy does to stored rows, for a user to see before relying on it."""

from collections.abc import Sequence

from deepsift.training.metrics import OVERALL
from deepsift.training.tables import aligned
from deepsift.transforms.common.record import MediaType, Record
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import FLAGGED_FROM, Policy


def describe_changes(old: Policy, new: Policy, records: Sequence[Record]) -> str:
    """A table of thresholds and flags, before and after, and a warning for each detector that falls silent."""
    pairs = [(apply_policy(record, old), apply_policy(record, new)) for record in records]
    rows, warnings = [["", "threshold", "judged", "flagged", "newly flagged", "no longer flagged"]], []
    for detector in old.detectors:
        for kind, name in ((MediaType.VIDEO, detector), (MediaType.IMAGE, f"{detector}, stills")):
            before, after = (policy.detectors[detector].for_media(kind) for policy in (old, new))
            scores = [
                (first.branch_score(detector), second.branch_score(detector))
                for first, second in pairs
                if (first.media_type == MediaType.IMAGE) == (kind == MediaType.IMAGE)
            ]
            was, now = _flagged(scores)
            if before and after and (before != after or _judged(scores)):
                moved = "kept" if before == after else f"to {after.threshold:.2f}"
                rows.append([name, f"{before.threshold:.2f} {moved}", *_counts(scores)])
            if was and not now:
                warnings.append(f"Warning: {name} flagged {len(was):,} of these uploads, and would now flag none.")
    rows.append([OVERALL, "", *_counts([(first.score, second.score) for first, second in pairs])])
    return "\n".join([aligned(rows), *warnings])


_Scores = Sequence[tuple[float | None, float | None]]  # of each upload, before and after


def _judged(scores: _Scores) -> int:
    return sum(pair != (None, None) for pair in scores)


def _flagged(scores: _Scores) -> list[set[int]]:
    return [{at for at, pair in enumerate(scores) if (pair[side] or 0) >= FLAGGED_FROM} for side in (0, 1)]


def _counts(scores: _Scores) -> list[str]:
    was, now = _flagged(scores)
    return [f"{_judged(scores):,}", f"{len(was):,} to {len(now):,}", f"{len(now - was):,}", f"{len(was - now):,}"]
