"""Events that tell the platform of moderators' decisions. They have their own outbox, for their own receiver."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

import pyarrow as pa

from deepsift.transforms.common.output_names import DECISION_OUTBOX
from deepsift.transforms.results.decisions import Decision, read_decisions
from deepsift.transforms.results.outbox import Event, Outbox, keep_event

EVENT_COLUMNS = ["scan_id", "scanned_at", "uri", "attributes", "verdict", "score"]  # of the row that was decided on


def keep_decision_events(output: str, rows: pa.Table, file: str, decisions: Sequence[Decision]) -> None:
    """One for each copy, since a platform acts on each, and an erasure may take one and leave another."""
    by_uri = {row["uri"]: row for row in rows.to_pylist()}
    for decision in decisions:
        said = {name: value for name, value in asdict(decision).items() if name != "is_note"}
        row = json.loads(json.dumps({"type": "decision"} | by_uri[decision.uri] | said, default=datetime.isoformat))
        name = hashlib.sha256(f"{row['scan_id']} {row['decided_at']}".encode()).hexdigest()[:32]
        keep_event(output, DECISION_OUTBOX, name, file, row)


def _with_stored_decisions(output: str, events: Sequence[Event]) -> list[Event]:
    stored = {(row["uri"], row["decided_at"].isoformat()) for row in read_decisions(output).to_pylist()}
    return [event for event in events if (event.row["uri"], event.row["decided_at"]) in stored]


DECISION_EVENTS = Outbox(DECISION_OUTBOX, _with_stored_decisions)
