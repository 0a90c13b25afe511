"""`watch --queue`, on moto's S3, SQS, SNS and EventBridge."""

import collections
import contextlib
import json
import os
import signal
import time

import boto3
import pytest

from deepsift.transforms import read_results
from deepsift.transforms.results.reader import read_files
from tests.commands import run, running, wait_until, workers_of
from tests.servers import web_server
from tests.transforms.test_events import SECRET

LEASE_SECONDS = 6


class Platform:
    """A bucket that holds the uploads and the results, and the queue for its events."""

    def __init__(self, uri):
        self.bucket, self.output = uri.removeprefix("s3://"), f"{uri}/results"
        self.s3, self.sqs = boto3.client("s3"), boto3.client("sqs")
        created = self.sqs.create_queue(QueueName=self.bucket, Attributes={"VisibilityTimeout": str(LEASE_SECONDS)})
        self.url = created["QueueUrl"]
        self.arn = self._attributes()["QueueArn"]

    def announce(self, **configuration):
        self.s3.put_bucket_notification_configuration(Bucket=self.bucket, NotificationConfiguration=configuration)

    def announce_directly(self, **options):
        self.announce(QueueConfigurations=[{"QueueArn": self.arn, "Events": ["s3:ObjectCreated:*"], **options}])

    def put(self, key, content=b"text", **options):
        return self.s3.put_object(Bucket=self.bucket, Key=key, Body=content, **options)["ETag"].strip('"')

    def repeat(self, key, tag):
        described = {"bucket": {"name": self.bucket}, "object": {"key": key, "eTag": tag}}
        self.send(json.dumps({"Records": [{"eventName": "ObjectCreated:Put", "s3": described}]}))

    def send(self, body):
        self.sqs.send_message(QueueUrl=self.url, MessageBody=body)

    def messages(self):
        """How many wait, and how many a replica holds."""
        time.sleep(0.2)
        attributes = self._attributes()
        return tuple(int(attributes[f"ApproximateNumberOfMessages{state}"]) for state in ("", "NotVisible"))

    def wait_until_empty(self):
        wait_until(lambda: self.messages() == (0, 0), 300)

    def current(self):
        return {row["uri"].split("/", 3)[3]: row for row in read_results(self.output).to_pylist()}

    def watch(self, *options):
        narrow = ["--workers", 1, "--detectors", "provenance"]
        return running("watch", "--queue", self.url, "--output", self.output, *narrow, *options)

    def _attributes(self):
        return self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]


@pytest.fixture
def platform(s3_bucket):
    return Platform(s3_bucket)


def wait_until_watching(replica):
    assert any(line.startswith("Watching") for line in replica.stdout)


def test_events_by_every_route_and_a_long_scan(platform):
    bucket, s3, sns, bridge = platform.bucket, platform.s3, boto3.client("sns"), boto3.client("events")
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    platform.put("bridge b.mp4", b"never announced")
    for name, is_raw in ("wrapped", "false"), ("raw", "true"):
        topic = sns.create_topic(Name=f"{bucket}-{name}")["TopicArn"]
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=platform.arn, Attributes={"RawMessageDelivery": is_raw})
        platform.announce(TopicConfigurations=[{"TopicArn": topic, "Events": ["s3:ObjectCreated:*"]}])
        platform.put(f"{name} é.mp4")
    bridge.put_rule(Name=bucket, EventPattern=json.dumps({"source": ["aws.s3"]}))
    bridge.put_targets(Rule=bucket, Targets=[{"Id": "queue", "Arn": platform.arn}])
    platform.announce(EventBridgeConfiguration={})
    platform.put("bridge+b.mp4")
    platform.announce_directly()
    platform.put("a b+c%20.mp4", Metadata={"user": "7"})
    platform.put("gone.mp4")
    s3.delete_object(Bucket=bucket, Key="gone.mp4")
    first, second = platform.put("replaced.mp4", b"first"), platform.put("replaced.mp4", b"second")
    platform.send("not an event")

    with platform.watch() as replica:
        wait_until_watching(replica)
        platform.wait_until_empty()
        rows = platform.current()
        assert set(rows) == {"wrapped é.mp4", "raw é.mp4", "bridge+b.mp4", "a b+c%20.mp4", "gone.mp4", "replaced.mp4"}
        assert [key for key, row in rows.items() if row["error_code"] == "not_found"] == ["gone.mp4"]
        assert rows["a b+c%20.mp4"]["attributes"] == [{"key": "user", "value": "7"}]
        assert rows["replaced.mp4"]["source_version"] == second
        assert s3.list_objects_v2(Bucket=bucket, Prefix="results/_rejected/")["KeyCount"] == 1

        s3.delete_object(Bucket=bucket, Key="bridge+b.mp4")
        platform.repeat("bridge%2Bb.mp4", rows["bridge+b.mp4"]["source_version"])
        platform.repeat("replaced.mp4", first)
        platform.wait_until_empty()
        assert sum(len(table) for _, table in read_files(platform.output, ["uri"])) == len(rows)

        for content, tag in (b"first", first), (b"second", second):  # bytes that come back are a new upload
            time.sleep(1)  # S3 gives times to the second
            platform.put("replaced.mp4", content)
            platform.wait_until_empty()
            assert platform.current()["replaced.mp4"]["source_version"] == tag

        for worker in workers_of(replica):
            worker.suspend()
        platform.put("long.mp4")
        wait_until(lambda: platform.messages() == (0, 1))
        time.sleep(LEASE_SECONDS + 1)
        platform.put("short.mp4")  # the second of its two processes has not been given the first message again
        wait_until(lambda: platform.messages() == (0, 2))
        for worker in workers_of(replica):
            worker.resume()
        platform.wait_until_empty()
        replica.send_signal(signal.SIGTERM)
        assert replica.wait(40) == 0
    assert {"long.mp4", "short.mp4"} < set(platform.current())


def test_three_replicas_two_of_them_killed(platform, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", SECRET)
    events, keys = [], [f"in/{number}.mp4" for number in range(60)]
    platform.announce_directly(Filter={"Key": {"FilterRules": [{"Name": "prefix", "Value": "in/"}]}})

    def scans():
        return {(row["uri"], row["scanned_at"]) for row in events}

    with contextlib.ExitStack() as stack:
        hook = stack.enter_context(
            web_server(lambda request: events.append(json.loads(request.body)) or (200, {}, b""))
        )
        options = ["--notify", hook, "--notify-on", "all", "--compact-seconds", 3]
        replicas = [stack.enter_context(platform.watch(*options)) for _ in range(3)]
        for replica in replicas:
            wait_until_watching(replica)
        tags = {key: platform.put(key) for key in keys[:20]}
        wait_until(lambda: len(scans()) == 20, 300)
        for key, tag in tags.items():  # mostly to another replica than the first time
            platform.repeat(key, tag)
        platform.wait_until_empty()
        assert len(events) == 20

        for victim, later in (replicas[0], keys[20:40]), (replicas[1], keys[40:]):
            for key in later:
                platform.put(key)
            os.killpg(victim.pid, signal.SIGKILL)
        platform.wait_until_empty()
        replicas[2].send_signal(signal.SIGTERM)
        assert replicas[2].wait(40) == 0
        run("scan", "--deferred", "--output", platform.output, "--detectors", "provenance", *options[:4])

    assert set(platform.current()) == set(keys)
    sent = collections.Counter(row["uri"].split("/", 3)[3] for row in events)
    assert set(sent) == set(keys) and len(scans()) < 1.05 * len(keys) and len(events) <= 1.1 * len(keys)


def test_a_message_stays_while_its_row_cannot_be_stored(platform, tmp_path):
    platform.output = output = tmp_path / "results"
    platform.announce_directly()
    with platform.watch() as replica:
        wait_until_watching(replica)
        output.rmdir()
        output.write_text("nothing can be stored under a file")
        platform.put("outage.mp4")
        assert any("goes back to the queue" in line for line in replica.stdout)
        assert sum(platform.messages()) == 1
        output.unlink()
        replica.send_signal(signal.SIGTERM)
        assert replica.wait(40) == 0
    assert sum(platform.messages()) == 1


def test_a_wrong_queue_is_refused_at_once(platform):
    done = run(
        "watch", "--queue", f"{platform.url}-x", "--output", platform.output, "--detectors", "provenance", status=2
    )
    assert "no such queue" in done.stderr
