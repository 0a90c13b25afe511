"""The names that deepsift keeps for itself in a results folder. Results are written there, and sources pass them by."""

PARTITION, DEFERRED, REJECTED, DECISIONS = "scan_date=", "_deferred", "_rejected", "_decisions"
OUTBOX, ERASURES, ATTRIBUTES = "_outbox", "_erasures", "_attributes"
DECISION_OUTBOX, CLAIMS = f"{DECISIONS}/outbox", f"{DECISIONS}/claims"
REQUESTS, KEPT, FINGERPRINTS = "_requests", "_kept", f"{DECISIONS}/fingerprints"
BESIDE_ROWS = ATTRIBUTES, DECISIONS, DECISION_OUTBOX, DEFERRED, FINGERPRINTS, KEPT, OUTBOX, REJECTED, REQUESTS


def is_our_output(output: str, uri: str) -> bool:
    return uri.startswith(tuple(f"{output}/{name}" for name in (PARTITION, ERASURES, *BESIDE_ROWS)))
