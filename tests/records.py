"""Records with chosen values, for testing what comes after the models."""

import functools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import Record, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule
from deepsift.transforms.work import model_version

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
POLICY = Policy(
    {
        branch: DetectorPolicy({"only": Rule({f"{branch}_signal": 1.0})}, 2.5, 2.0)
        for branch in ("face", "speech", "lip")
    }
)


def record(name="a", *, hours=0.0, **columns):
    defaults = {
        "scan_id": name,
        "uri": f"/uploads/{name}",
        "source_version": "1",
        "uploaded_at": NOON - timedelta(minutes=1),
        "size_bytes": 1,
        "attributes": [],
        "status": "ok",
        "model_version": "m",
        "policy_version": "p",
        "scanned_at": NOON + timedelta(hours=hours),
        "processing_seconds": 0.1,
    }
    return Record(**defaults | columns)


def spans(branch, logits, track=None):
    """Four seconds for each logit."""
    return [
        Span(branch, track, 4.0 * at, 4.0 * at + 4, signals_from(**{f"{branch}_signal": logit}))
        for at, logit in enumerate(logits)
    ]


@functools.cache
def bundle_with(threshold):
    """One without weights, which is enough to rescore `judged` rows."""
    policy = {name: rules | {"threshold": threshold} for name, rules in POLICY.to_json().items()}
    return replace(load_bundle(), weights={}, pretrained={}, policy=policy)


def judged(name, logit, **columns):
    """It is flagged from a logit of 2.5."""
    version = model_version(bundle_with(0))
    defaults = {"spans": spans("speech", [logit]), "content_sha256": name, "model_version": version}
    return apply_policy(record(name, **defaults | columns), POLICY)
