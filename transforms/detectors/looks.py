"""The record's account of which seconds got which look."""

from collections.abc import Iterable
from dataclasses import replace

from deepsift.transforms.common.record import Look, Span


def looks_of(spans: Iterable[Span]) -> list[Look]:
    """Spans that touch make one look."""
    looks: list[Look] = []
    for span in sorted(spans, key=lambda span: (span.stream, span.look, span.start_seconds)):
        last = looks[-1] if looks else None
        if last and (last.stream, last.look) == (span.stream, span.look) and span.start_seconds <= last.end_seconds:
            looks[-1] = replace(last, end_seconds=max(last.end_seconds, span.end_seconds))
        else:
            looks.append(Look(span.branch, span.look, span.start_seconds, span.end_seconds, span.stream))
    return sorted(looks, key=lambda look: (look.stream, look.start_seconds))
