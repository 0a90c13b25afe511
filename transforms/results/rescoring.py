"""A new policy on stored signals, and the moderators' decisions on stored fingerprints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Verdict, from_table
from deepsift.transforms.results import matches
from deepsift.transforms.results.current import SCAN_KEYS, UPLOAD_KEYS, is_current, is_of_newest_version
from deepsift.transforms.results.decided_fingerprints import keep_missing_fingerprints
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.known import Known
from deepsift.transforms.results.reader import read_files, read_scans
from deepsift.transforms.results.recognition import recognised
from deepsift.transforms.results.sweep import sweep
from deepsift.transforms.results.writer import rewrite_records
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import model_versions

_ROWS_PER_FILE = 5000
_TICK = timedelta(microseconds=1)


class OtherWeightsError(ValueError):
    pass


@dataclass
class Rescoring:
    rescored: int = 0
    verdicts_changed: int = 0
    of_other_weights: int = 0


class _Step(NamedTuple):
    scanned_at: datetime  # of the new row
    flag_is_news: bool  # whether a flag on it would be the upload's first, and would stand
    is_stale: bool  # whether it takes the new policy; if not, only another match gives it a new row


def rescore(output: str, bundle: Bundle | None, notify: Notify | None = None) -> Rescoring:
    """Add a row for each scan with the bundle's weights and another policy, and for each whose match has changed.

    Replaced versions of an upload are left alone, since a later row would make them look like the newest.
    """
    keep_missing_fingerprints(output)
    known, policy = Known(output).refresh(), Policy.from_json(bundle.policy) if bundle else None
    newest = read_scans(output, [*UPLOAD_KEYS, "model_version", "policy_version", "reasons", "facts"])
    newest = newest.filter(is_of_newest_version(newest))
    done, stale, waiting = Rescoring(), np.zeros(len(newest), bool), []
    if bundle and policy:
        versions = model_versions(bundle)
        is_ours = pc.is_in(newest["model_version"], pa.array(versions)).to_numpy()
        if not (is_ours.any() or known.standings):
            stored = ", ".join(sorted(newest["model_version"].unique().to_pylist()))
            raise OtherWeightsError(
                f"the results come from other weights ({stored}) than this bundle's ({versions[0]}); scan again instead"
            )
        done.of_other_weights, stale = int((~is_ours).sum()), _stale(newest, is_ours, policy)
    due = _plan(newest, stale, are_any_decided=bool(known.standings))
    announced = {scan_id for (scan_id, _), step in due.items() if step.flag_is_news} if notify else set()
    for _, table in read_files(output, None) if due else ():
        table = table.filter(pa.array([key in due for key in _keys(table)], pa.bool_()))
        for start in range(0, len(table), _ROWS_PER_FILE):
            for record in from_table(table.slice(start, _ROWS_PER_FILE)):
                if step := due.pop((record.scan_id, record.scanned_at), None):
                    judged = apply_policy(record, policy) if policy and step.is_stale else record
                    judged = recognised(judged, known.refresh(), is_repeat=matches.is_marked(record))
                    if step.is_stale or judged != record:
                        waiting.append(replace(judged, scanned_at=step.scanned_at))
                        done.rescored += 1
                        done.verdicts_changed += judged.verdict != record.verdict
            if len(waiting) >= _ROWS_PER_FILE:
                rewrite_records(output, waiting, notify, announced)
                waiting = []
        if not due:
            break
    rewrite_records(output, waiting, notify, announced)
    sweep(output)
    return done


def _keys(table: pa.Table) -> Iterator[tuple[str, datetime]]:
    return zip(*(table[name].to_pylist() for name in SCAN_KEYS), strict=True)


def _stale(stored: pa.Table, is_ours: Array, policy: Policy) -> Array:
    """Our rows of another policy, and an upload's later ones, such as a thorough scan, which must stay ahead."""
    uploads, times = pc.rank(stored["uri"], tiebreaker="dense").to_numpy(), stored["scanned_at"].cast(pa.int64())
    is_stale = is_ours & pc.not_equal(stored["policy_version"], policy.version).to_numpy()
    first = np.full(len(stored) + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, uploads[is_stale], times.to_numpy()[is_stale])
    return np.asarray(is_ours & (times.to_numpy() >= first[uploads]))


def _plan(stored: pa.Table, stale: Array, *, are_any_decided: bool) -> dict[tuple[str, datetime], _Step]:
    """An upload's new rows follow its latest one by microseconds, in the order of the old. So they keep its age."""
    latest = dict(zip(*stored.group_by("uri").aggregate([("scanned_at", "max")]).to_pydict().values(), strict=True))
    current, is_known = is_current(stored), matches.are_known_forgeries(stored)
    flagged = set(stored.filter(current).filter(pc.field("verdict") == Verdict.FLAGGED.value)["uri"].to_pylist())
    was_matched = is_known | matches.have_fact(stored, matches.CLEARED) | matches.have_fact(stored, matches.RESEMBLES)
    # A narrowed scan's flag stands even if it is not the latest row.
    may_change = (current & (was_matched | are_any_decided)) | (is_known & pc.is_valid(stored["scope"]).to_numpy())
    is_rescored = pc.is_in(stored["uri"], stored["uri"].filter(stale & pc.is_null(stored["scope"]).to_numpy()))
    due = stored.append_column("is_stale", pa.array(stale)).filter(stale | (may_change & ~is_rescored.to_numpy()))
    due = due.sort_by([("scanned_at", "ascending"), ("scan_id", "ascending")])
    rows = list(zip(*due.select(["uri", "scope", *SCAN_KEYS, "is_stale"]).to_pydict().values(), strict=True))
    last_full = {uri: place for place, (uri, scope, *_) in enumerate(rows) if scope is None}
    steps = {}
    for place, (uri, _, scan_id, scanned_at, is_stale) in enumerate(rows):
        latest[uri] += _TICK
        is_news = uri not in flagged and place >= last_full.get(uri, 0)
        steps[scan_id, scanned_at] = _Step(latest[uri], is_news, is_stale)
    return steps
