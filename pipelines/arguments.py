"""The command line's grammar."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Number = TypeVar("Number", int, float)

_BUNDLE = "starter, a folder, gs://…, s3://… or hf://OWNER/NAME"
_INPUT = "a file, folder, glob, @list.txt or @uploads.csv (local, gs:// or s3://), or an https:// link"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="deepsift",
        description="Scan uploaded video, audio and pictures for deepfakes and wholly generated media.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, handler: str, purpose: str, *, beam: bool = False) -> argparse.ArgumentParser:
        epilog = "Further options go to Apache Beam, such as --runner=DataflowRunner." if beam else None
        added = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False)
        added.add_argument("--verbose", action="store_true", help="show the libraries' logs and tracebacks")
        added.set_defaults(handler=handler, takes_beam_options=beam)
        return added

    check = command("check", "check:check", "say what is suspect in a few files, and store nothing")
    check.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUT)
    check.add_argument("--json", action="store_true", help="print one record a line")
    _add_scan_options(check)

    scan = command("scan", "scan:scan", "score a backlog of uploads", beam=True)
    scan.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUT)
    _add_job_options(scan)
    _add_notify(scan, for_job=True)
    scan.add_argument("--dry-run", action="store_true", dest="only_plan", help="only count the work, and estimate it")
    scan.add_argument("--retry-failed", action="store_true", help="scan again the uploads whose row is failed")
    scan.add_argument("--deferred", action="store_true", help="finish the uploads that a stream left in _deferred/")

    watch = command("watch", "watch:watch", "score uploads as they arrive", beam=True)
    source = watch.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", metavar="FOLDER", help="a folder to watch")
    source.add_argument("--subscription", help="projects/P/subscriptions/S, with Cloud Storage notifications")
    source.add_argument("--queue", metavar="SQS_URL", help="an SQS queue with S3's event notifications")
    _add_job_options(watch)
    _add_notify(watch, for_job=True)
    watch.add_argument(
        "--settle-seconds", type=_positive(float), default=3, help="how long a file must stay unchanged (3)"
    )
    _add_running_options(watch)
    watch.add_argument("--metrics-port", type=_port, metavar="N", help="answer /metrics, /healthz and /readyz there")
    watch.add_argument("--metrics-host", default="127.0.0.1", metavar="ADDRESS", help="on this address (127.0.0.1)")

    serve = command("serve", "serve:serve", "score uploads on request, over HTTP")
    _add_job_options(serve, commits_at_once=True)
    _add_address(serve, 8080, beyond_loopback="$DEEPSIFT_API_TOKEN")
    serve.add_argument(
        "--allow", action="append", default=[], metavar="PREFIX", help="fetch URIs under this folder or URL; repeatable"
    )
    serve.add_argument("--keep-flagged", metavar="DIR", help="keep the flagged uploads that came as bytes, for review")
    serve.add_argument(
        "--max-upload-mb", type=_positive(float), default=2000, metavar="MB", help="the largest body (2000)"
    )
    serve.add_argument("--max-waiting", type=_positive(int), default=100, metavar="N", help="the queue's length (100)")
    _add_notify(serve, for_job=True)
    _add_running_options(serve)

    compact = command("compact", "results:compact", "merge small result files and drop superseded rows")
    compact.add_argument("results", metavar="DIR")

    query = command("query", "query:query", "run a shipped query, or your own SQL, on the results")
    query.add_argument("results", metavar="DIR")
    query.add_argument("sql", metavar="NAME|SQL", help="such as review_queue, or 'SELECT uri FROM uploads'")
    query.add_argument("--json", action="store_true", help="print one row a line")

    forget = command("forget", "forget:forget", "erase uploads from the results")
    forget.add_argument("results", metavar="DIR")
    forget.add_argument("--uri", action="append", default=[], help="this upload; repeatable")
    forget.add_argument("--attribute", action="append", default=[], metavar="KEY=VALUE", help="repeatable")
    forget.add_argument("--older-than", type=_positive(float), metavar="DAYS", help="whatever was stored before then")

    decide = command("decide", "decide:decide", "import decisions from a table")
    decide.add_argument("results", metavar="DIR")
    decide.add_argument("decisions", metavar="DECISIONS.csv", help="with the columns uri and decision")

    rescore = command("rescore", "results:rescore", "apply decisions and a bundle's thresholds to stored rows")
    rescore.add_argument("results", metavar="DIR")
    rescore.add_argument("--models", metavar="BUNDLE", help=f"{_BUNDLE}; without it, the scores stay")
    _add_notify(rescore)

    report = command("report", "results:report", "write a review page for the results")
    report.add_argument("results", metavar="DIR")
    report.add_argument("--output", metavar="FILE", help="required without --uri (case-ID.html)")
    report.add_argument("--uri", help="write only this upload's case, for an appeal")
    report.add_argument("--top", type=_positive(int), default=20, help="how many uploads get evidence (20)")
    report.add_argument("--no-images", action="store_true", help="open no uploads and show no faces")
    _add_models(report)

    review = command("review", "review:review", "play uploads and record decisions, on a web page")
    review.add_argument("results", metavar="DIR")
    _add_address(review, 8765, beyond_loopback="a proxy that signs in")
    review.add_argument("--iap-audience", metavar="AUDIENCE", help="take the reviewer from Identity-Aware Proxy")
    _add_notify(review)
    review.add_argument("--export", metavar="LABELS.csv", help="write the decisions as labels instead, and stop")
    _add_models(review)

    _add_models(command("prepare", "models:prepare", "download and convert what a bundle needs"))

    export = command("export-triton", "models:export_triton", "write a Triton model repository")
    export.add_argument("repository", metavar="DIR")
    _add_models(export)
    export.add_argument("--cpu", action="store_true", help="CPU instances instead of GPU ones")
    export.add_argument("--python-backend", action="store_true", help="for a server without the ONNX Runtime backend")

    evaluate = command("evaluate", "learning:evaluate", "measure accuracy on labelled uploads")
    _add_labels(evaluate)
    _add_job_options(evaluate)
    evaluate.add_argument("--results", metavar="DIR", help="stored results, for labels with a uri column")
    evaluate.add_argument("--compare", metavar="BUNDLE", help="measure this bundle too, on the same uploads")

    calibrate = command("calibrate", "learning:calibrate", "fit thresholds to a false-alarm rate")
    _add_labels(calibrate)
    _add_job_options(calibrate, output="BUNDLE")
    calibrate.add_argument("--false-alarm-rate", type=_share, default=0.01, help="per upload (0.01)")
    calibrate.add_argument("--results", metavar="DIR", help="where to keep the scan, or find an earlier one")
    calibrate.add_argument("--extrapolate", action="store_true", help="estimate thresholds from too few uploads")
    calibrate.add_argument("--keep-weights", action="store_true", help="leave the signals' weights as they are")

    train = command("train", "learning:train", "learn from moderators' decisions, or train networks on labels")
    train.add_argument("labels", nargs="+", metavar="DIR|LABELS.csv", help="a results folder, or files of labels")
    train.add_argument("--group-by", metavar="KEY", help="the attribute that names a person in DIR (account)")
    train.add_argument("--false-alarm-rate", type=_share, default=0.01, help="that of --models, for DIR (0.01)")
    train.add_argument("--output", required=True, metavar="BUNDLE")
    train.add_argument("--models", metavar="BUNDLE", help=f"start from this bundle: {_BUNDLE}")
    train.add_argument("--preset", choices=["starter", "gpu", "paper"], default="starter")
    train.add_argument("--branch", action="append", metavar="NAME", help="train only this detector; repeatable")
    train.add_argument("--effort", type=_positive(float), help="scale steps and synthetic data (1; 0.1 to fine-tune)")
    train.add_argument(
        "--held-out", type=_share, help="the share of groups kept for measuring (0.05; 0.25 to fine-tune)"
    )
    train.add_argument("--seed", type=int, default=0)
    train.add_argument("--work-dir", type=Path, metavar="DIR", help="for crops and checkpoints (BUNDLE.work)")
    return parser


def _add_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", default="starter", metavar="BUNDLE", help=_BUNDLE)


def _add_address(parser: argparse.ArgumentParser, port: int, beyond_loopback: str) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help=f"any other needs {beyond_loopback} (127.0.0.1)"
    )
    parser.add_argument("--port", type=_port, default=port, metavar="N", help=f"0 takes any free one ({port})")


def _add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="+", type=Path, metavar="LABELS.csv", help="with label, and path or uri")


def _add_job_options(parser: argparse.ArgumentParser, output: str = "DIR", *, commits_at_once: bool = False) -> None:
    parser.add_argument("--output", required=True, metavar=output)
    parser.add_argument("--workers", type=_positive(int), metavar="N", help="local workers (as cores and memory allow)")
    parser.set_defaults(commit_seconds=None)
    if not commits_at_once:
        parser.add_argument(
            "--commit-seconds", type=_positive(float), help="the longest that a row waits (25; 5 for watch)"
        )
    _add_scan_options(parser)


def _add_running_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--compact-seconds", type=_positive(float), default=900, help="how often to merge files (900)")
    parser.add_argument("--log-format", choices=["text", "json"], default="text")


def _add_notify(parser: argparse.ArgumentParser, *, for_job: bool = False) -> None:
    parser.add_argument("--notify", metavar="URL|TOPIC", help="send events to a webhook or projects/P/topics/T")
    if for_job:
        parser.add_argument("--notify-on", choices=["flagged", "all"], default="flagged", help="which rows (flagged)")
    parser.add_argument("--notify-secret", metavar="FILE", help="holds the webhook's secret ($DEEPSIFT_WEBHOOK_SECRET)")


def _add_scan_options(parser: argparse.ArgumentParser) -> None:
    _add_models(parser)
    parser.add_argument("--detectors", metavar="NAME,…", help="run only these of the bundle's detectors")
    parser.add_argument("--max-seconds", type=_positive(float), help="analyse no more of an upload than this (21600)")
    parser.add_argument("--thorough", action="store_true", help="look closely at every second (slower)")
    parser.add_argument("--augment", action="store_true", help="score faces five times, shifted and flipped (slower)")
    parser.add_argument("--triton", metavar="HOST:PORT", help="run the models on this Triton server (gRPC)")
    parser.add_argument("--triton-tls", action="store_true", help="use TLS")
    parser.add_argument("--triton-ca", metavar="FILE", help="use TLS, and trust this certificate")
    parser.add_argument(
        "--triton-patience", type=_positive(float), default=300, metavar="SECONDS", help="how long to retry (300)"
    )


def _positive(kind: Callable[[str], Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return number


def _port(text: str) -> int:
    if not 0 <= (value := int(text)) < 2**16:
        raise argparse.ArgumentTypeError(f"{text} is not a port")
    return value


def _share(text: str) -> float:
    if not 0 < (value := float(text)) <= 0.5:
        raise argparse.ArgumentTypeError(f"{text} is not a share above 0 and up to 0.5")
    return value
