"""`--notify`, for the commands that send events."""

import argparse
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from deepsift.pipelines.exits import DONE, WORK_REMAINS, UsageError
from deepsift.pipelines.terminal import counted, warn
from deepsift.transforms.results.delivery import Notify, Sender
from deepsift.transforms.results.receivers import Topic, Webhook
from deepsift.transforms.sources import links, storage

if TYPE_CHECKING:  # `rescore` has no need of Beam
    from deepsift.pipelines.job import Job


def notify_from(arguments: argparse.Namespace, job: "Job | None" = None) -> Notify | None:
    launcher_sends = job is None or job.stays_to_the_end
    target, secret_file = getattr(arguments, "notify", None), getattr(arguments, "notify_secret", None)
    of_all_rows = getattr(arguments, "notify_on", None) == "all"
    if of_all_rows and target is None:
        raise UsageError("--notify-on needs --notify")
    if target is None and secret_file is None:
        return None
    if target and re.fullmatch(r"projects/[^/]+/topics/[^/]+", target) and secret_file is None:
        return Notify(Topic(target), from_workers=not launcher_sends, of_all_rows=of_all_rows)
    if not (target and links.is_link(target) and _has_host(target)):
        raise UsageError("--notify takes projects/PROJECT/topics/NAME or an https:// URL; --notify-secret is for a URL")
    if not launcher_sends and not secret_file:
        raise UsageError("a cluster's workers read the webhook's secret from a file; name it with --notify-secret")
    webhook = Webhook(target, secret_file and storage.absolute(secret_file))
    try:
        webhook.key()
    except FileNotFoundError:
        raise UsageError(f"{secret_file}: no such file") from None
    return Notify(webhook, from_workers=not launcher_sends, of_all_rows=of_all_rows)


def start_sending(job: "Job") -> Sender | None:
    """For a job whose launcher stays. It begins with what earlier jobs left."""
    return Sender(job.output, job.notify.receiver, warn).start() if job.notify and job.stays_to_the_end else None


def finish_sending(job: "Job", sender: Sender | None) -> int:
    """Send what is left after a batch, and give the exit status."""
    return send_the_rest(sender or Sender(job.output, job.notify.receiver, warn).start()) if job.notify else DONE


def send_the_rest(sender: Sender) -> int:
    waiting = sender.finish()
    if sender.sent:
        print(f"Sent {counted(sender.sent, 'event')}.")
    if waiting:
        warn(f"{counted(waiting, 'event')} not sent yet ({sender.problem}); run the same command again")
    return WORK_REMAINS if waiting else DONE


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False
