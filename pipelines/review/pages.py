"""What the routes share: the templates, and the filters that a request's query carries."""

from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from flask import abort, request

from deepsift.pipelines.report import templates
from deepsift.pipelines.review.index import Index, Snapshot
from deepsift.pipelines.review.queue import Filters, passes
from deepsift.transforms.results.decisions import LONGEST_NOTE, Choice

_PAGES = templates.environment(Path(__file__).parent)


def render(template: str, **values: object) -> str:
    return _PAGES.get_template(template).render(values, longest_note=LONGEST_NOTE)


def is_sample() -> bool:
    return request.args.get("view") == "sample"


def filters() -> Filters:
    given: dict[str, Any] = {f.name: value for f in fields(Filters) if (value := request.args.get(f.name, "").strip())}
    for name in given.keys() & {"since", "until"}:
        try:
            given[name] = date.fromisoformat(given[name])
        except ValueError:
            abort(400, f"{given[name]} is not a date such as 2026-03-01.")
    if request.args.get("view") == "unsure":
        given["state"] = Choice.UNSURE
    return Filters(**given)


def copies_of(index: Index, key: str) -> tuple[Snapshot, list[int]]:
    return (snapshot := index.snapshot), copies_in(snapshot, key)


def copies_in(snapshot: Snapshot, key: str) -> list[int]:
    """An item's rows, those that pass the filters first."""
    if not len(rows := snapshot.rows_of(key)):
        abort(404, "This upload is no longer in the results.")
    return list(rows[np.argsort(~passes(snapshot.rows.take(rows), filters()), kind="stable")].tolist())
