"""A new policy on stored signals."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.record import Verdict, from_table
from deepsift.transforms.results.current import SCAN_KEYS, UPLOAD_KEYS, is_current, is_of_newest_version
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.reader import read_files, read_scans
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


def rescore(output: str, bundle: Bundle, notify: Notify | None = None) -> Rescoring:
    """Add a row under the bundle's policy for each scan with its weights and another policy.

    Replaced versions of an upload are left alone, since a later row would make them look like the newest.
    """
    policy, versions = Policy.from_json(bundle.policy), model_versions(bundle)
    newest = read_scans(output, [*UPLOAD_KEYS, "model_version", "policy_version"])
    newest = newest.filter(is_of_newest_version(newest))
    ours = newest.filter(pc.field("model_version").isin(versions))
    if not len(ours):
        stored = ", ".join(sorted(newest["model_version"].unique().to_pylist()))
        raise OtherWeightsError(
            f"the results come from other weights ({stored}) than this bundle's ({versions[0]}); scan again instead"
        )
    due = _plan(newest, ours.filter(pc.field("policy_version") != policy.version))
    done, waiting = Rescoring(of_other_weights=len(newest) - len(ours)), []
    announced = {scan_id for (scan_id, _), step in due.items() if step.flag_is_news} if notify else set()
    for _, table in read_files(output, None) if due else ():
        for start in range(0, len(table), _ROWS_PER_FILE):
            for record in from_table(table.slice(start, _ROWS_PER_FILE)):
                if step := due.pop((record.scan_id, record.scanned_at), None):
                    waiting.append(replace(apply_policy(record, policy), scanned_at=step.scanned_at))
                    done.rescored += 1
                    done.verdicts_changed += waiting[-1].verdict != record.verdict
            if len(waiting) >= _ROWS_PER_FILE:
                rewrite_records(output, waiting, notify, announced)
                waiting = []
        if not due:
            break
    rewrite_records(output, waiting, notify, announced)
    sweep(output)
    return done


def _plan(stored: pa.Table, stale: pa.Table) -> dict[tuple[str, datetime], _Step]:
    """An upload's new rows follow its latest one by microseconds, in the order of the old. So they keep its age."""
    latest = dict(zip(*stored.group_by("uri").aggregate([("scanned_at", "max")]).to_pydict().values(), strict=True))
    flagged = set(
        stored.filter(is_current(stored)).filter(pc.field("verdict") == Verdict.FLAGGED.value)["uri"].to_pylist()
    )
    columns = stale.sort_by([("scanned_at", "ascending"), ("scan_id", "ascending")]).select(
        ["uri", "scope", *SCAN_KEYS]
    )
    rows = list(zip(*columns.to_pydict().values(), strict=True))
    last_full = {uri: place for place, (uri, scope, _, _) in enumerate(rows) if scope is None}
    steps = {}
    for place, (uri, _, scan_id, scanned_at) in enumerate(rows):
        latest[uri] += _TICK
        steps[scan_id, scanned_at] = _Step(latest[uri], uri not in flagged and place >= last_full.get(uri, 0))
    return steps
