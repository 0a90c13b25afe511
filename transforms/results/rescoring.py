"""A new policy on stored signals."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pyarrow.compute as pc

from deepsift.serving.bundle import Bundle
from deepsift.transforms.results.current import UPLOAD_KEYS, is_of_newest_version
from deepsift.transforms.results.erasure import obeying_erasures
from deepsift.transforms.results.reader import read_files, read_scans
from deepsift.transforms.results.record import from_table
from deepsift.transforms.results.writer import write_records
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


def rescore(output: str, bundle: Bundle) -> Rescoring:
    """Add a row under the bundle's policy for each scan with its weights and another policy.

    Replaced versions of an upload are left alone, since a later row would make them look like the newest.
    """
    with obeying_erasures(output):
        return _rescore(output, bundle)


def _rescore(output: str, bundle: Bundle) -> Rescoring:
    policy, versions = Policy.from_json(bundle.policy), model_versions(bundle)
    newest = read_scans(output, [*UPLOAD_KEYS, "model_version", "policy_version"])
    newest = newest.filter(is_of_newest_version(newest))
    ours = newest.filter(pc.field("model_version").isin(versions))
    if not len(ours):
        stored = ", ".join(sorted(newest["model_version"].unique().to_pylist()))
        raise OtherWeightsError(
            f"the results come from other weights ({stored}) than this bundle's ({versions[0]}); scan again instead"
        )
    stale = ours.filter(pc.field("policy_version") != policy.version).sort_by("scanned_at")
    keys = zip(stale["scan_id"].to_pylist(), stale["scanned_at"].to_pylist(), strict=True)
    due, started = {key: place for place, key in enumerate(keys)}, datetime.now(UTC)
    done, waiting = Rescoring(of_other_weights=len(newest) - len(ours)), []
    for _, table in read_files(output, None) if due else ():
        for start in range(0, len(table), _ROWS_PER_FILE):
            for record in from_table(table.slice(start, _ROWS_PER_FILE)):
                if (key := (record.scan_id, record.scanned_at)) in due:
                    # New rows keep the order of the old, and win even where a scanning machine's clock ran ahead.
                    now = max(started + due.pop(key) * _TICK, record.scanned_at + _TICK)
                    waiting.append(replace(apply_policy(record, policy), scanned_at=now))
                    done.rescored += 1
                    done.verdicts_changed += waiting[-1].verdict != record.verdict
            if len(waiting) >= _ROWS_PER_FILE:
                write_records(output, waiting)
                waiting = []
        if not due:
            break
    write_records(output, waiting)
    return done
