"""One upload's case. It may be handed to whoever uploaded it, so it says nothing of anyone else."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow.compute as pc

from deepsift.pipelines.report import wording
from deepsift.pipelines.report.overview import whole_records
from deepsift.transforms.common.record import Record
from deepsift.transforms.results.decisions import Decision, history_of, read_decisions
from deepsift.transforms.results.matches import CLEARED, SECONDS
from deepsift.transforms.results.reader import read_results
from deepsift.transforms.sources import links

_WITHHELD = "(withheld, since it may concern another upload)"


def records_named(output: str, names: Collection[str]) -> list[Record]:
    """The current rows with one of these URIs, or else those of a link that has served several files."""
    table = read_results(output, ["scan_id", "scanned_at", "uri"])
    link = pc.replace_substring_regex(pc.field("uri"), links.VERSION_SUFFIX, "")
    rows = table.filter(pc.field("uri").isin(list(names))) or table.filter(link.isin(list(names)))
    return whole_records(output, rows.to_pylist())


def own_part(record: Record) -> Record:
    """A key repeats where a file was listed for several users. Facts that no detector explains may name other files."""
    is_shared = len({attribute.key.casefold() for attribute in record.attributes}) < len(record.attributes)
    facts = [fact for fact in record.facts if wording.describe_fact(fact.name) or fact.name in (CLEARED, SECONDS)]
    return replace(record, attributes=[] if is_shared else record.attributes, facts=facts)


def own_history(output: str, record: Record) -> list[Decision]:
    """A decision holds for all copies, and so its note may speak of their owners."""
    log = read_decisions(output)
    on_others = set(log.filter(pc.field("uri") != record.uri)["decided_at"].to_pylist())
    is_shared = own_part(record).attributes != record.attributes
    return [
        replace(entry, note=_WITHHELD) if entry.note and (is_shared or entry.decided_at in on_others) else entry
        for entry in history_of(output, record)
    ]
