"""The messages that S3's events arrive in."""

import json
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.sources.s3_events import Announced, Malformed, parse_message

OUTPUT = "s3://bucket/results"


def s3_record(key, kind="ObjectCreated:Put", size=1):
    described = {"bucket": {"name": "bucket"}, "object": {"key": quote_plus(key, safe="/"), "size": size, "eTag": "e"}}
    return {"eventSource": "aws:s3", "eventName": kind, "s3": described}


def from_event_bridge(key, kind="Object Created"):
    described = {"bucket": {"name": "bucket"}, "object": {"key": key, "size": 1, "etag": "e"}}
    return {"source": "aws.s3", "detail-type": kind, "detail": described}


def through_sns(event):
    return {"Type": "Notification", "Message": json.dumps(event)}


def parsed(event):
    return parse_message(json.dumps(event), OUTPUT)


@given(st.text(min_size=1, max_size=40))
def test_every_key_survives_every_route(key):
    uri, direct = f"s3://bucket/{key}", {"Records": [s3_record(key)]}
    assert parsed(direct) == parsed(through_sns(direct)) == [Announced([uri], "e")]
    for spelt in key, quote_plus(key):
        (announced,) = parsed(through_sns(from_event_bridge(spelt)))
        assert uri in announced.uris and announced.tag == "e"


@pytest.mark.parametrize(
    "event",
    [
        {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "bucket"},
        {"Records": [s3_record("a", "ObjectRemoved:DeleteMarkerCreated"), s3_record("a", "ObjectRestore:Post")]},
        {"Records": [s3_record("folder/", size=0), s3_record("results/scan_date=2027-01-01/1.parquet")]},
        from_event_bridge("a", "Object Deleted"),
        from_event_bridge("results/_erasures-1-2.lease"),
    ],
)
def test_what_announces_no_upload_is_ignored(event):
    assert parsed(event) == parsed(through_sns(event)) == []


def test_a_malformed_record_costs_no_other():
    records = [s3_record("a"), s3_record(""), s3_record("x" * 1025), 7, s3_record("b", "ObjectRestore:Completed")]
    assert list(map(type, parsed({"Records": records}))) == [Announced, *[Malformed] * 3, Announced]


@pytest.mark.parametrize(
    "body",
    [
        "text",
        pytest.param("[" * 100_000, id="nested"),
        '{"Type": "SubscriptionConfirmation"}',
        json.dumps(from_event_bridge("\ud800")),
        json.dumps(from_event_bridge("a", "AWS API Call via CloudTrail")),
    ],
)
def test_anything_else_is_malformed(body):
    assert list(map(type, parse_message(body, OUTPUT))) == [Malformed]
