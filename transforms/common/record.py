"""The record: one row for each upload, as Python values. Every other form of its schema is derived from these."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, cast, get_args, get_origin, get_type_hints

import pyarrow as pa

SCHEMA_VERSION = 3
OUTCOMES = ("flagged", "not_flagged", "inconclusive", "partial", "failed")
FIRST, CLOSE = "first", "close"


class Status(StrEnum):
    OK = "ok"
    PARTIAL = "partial"
    FAILED = "failed"


class Verdict(StrEnum):
    FLAGGED = "flagged"
    NOT_FLAGGED = "not_flagged"
    INCONCLUSIVE = "inconclusive"


class MediaType(StrEnum):
    VIDEO = "video"
    AUDIO = "audio"
    IMAGE = "image"


@dataclass(frozen=True)
class Attribute:
    key: str
    value: str


@dataclass(frozen=True)
class Abstention:
    """Why a detector, or one `signal` of it, judged nothing."""

    branch: str
    reason: str
    signal: str | None = None


@dataclass(frozen=True)
class Signal:
    name: str
    score: float


@dataclass(frozen=True)
class Fact:
    """Something that was found rather than scored."""

    name: str
    value: str


@dataclass(frozen=True)
class DetectorScore:
    branch: str
    score: float
    judged_seconds: float | None  # schema 1 did not store it


@dataclass(frozen=True)
class Span:
    """What a detector said of a few seconds of one face, of the picture or of the sound, before any policy."""

    branch: str
    track: int | None  # an index into the record's faces
    start_seconds: float
    end_seconds: float
    signals: list[Signal]
    judged_seconds: float | None = None  # without pauses and absences
    stream: int = 0  # which of the upload's sound or picture tracks; 0 is the main one
    look: str = CLOSE  # a first look ranks these seconds, but cannot flag them

    @property
    def seconds(self) -> float:
        return self.end_seconds - self.start_seconds if self.judged_seconds is None else self.judged_seconds


@dataclass(frozen=True)
class FaceTrack:
    start_seconds: float
    end_seconds: float
    box: "Box"
    score: float | None = None


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class FacePosition:
    """Where a face that moves was at one time. Between two positions it moves in a straight line."""

    track: int  # an index into the record's faces
    seconds: float
    box: Box


@dataclass(frozen=True)
class Segment:
    branch: str
    start_seconds: float
    end_seconds: float
    score: float
    signal: str | None = None  # set where one signal reports an event, whatever the verdict


@dataclass(frozen=True)
class Look:
    """Seconds at which a detector took a `first` look, which only ranks them, or a `close` one."""

    branch: str
    look: str
    start_seconds: float
    end_seconds: float
    stream: int = 0


@dataclass(frozen=True, kw_only=True)
class Record:
    scan_id: str
    uri: str
    source_version: str
    uploaded_at: datetime | None
    size_bytes: int | None
    attributes: list[Attribute]
    status: str
    error_code: str | None = None
    error_message: str | None = None
    verdict: str | None = None
    score: float | None = None
    face_score: float | None = None
    speech_score: float | None = None
    lip_score: float | None = None
    abstentions: list[Abstention] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    faces: list[FaceTrack] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    duration_seconds: float | None = None
    analyzed_seconds: float | None = None
    width: int | None = None
    height: int | None = None
    video_codec: str | None = None
    audio_codec: str | None = None
    model_version: str
    policy_version: str
    schema_version: int = SCHEMA_VERSION
    scanned_at: datetime
    processing_seconds: float
    media_type: str | None = None
    scores: list[DetectorScore] = field(default_factory=list)
    generated_score: float | None = None
    reasons: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    content_sha256: str | None = None
    scope: str | None = None  # what the scan was told to leave out
    face_positions: list[FacePosition] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    fingerprint: bytes | None = field(default=None, repr=False)

    @property
    def outcome(self) -> str:
        """The one of `OUTCOMES` that this counts towards. A partial upload never counts as checked."""
        return str(self.verdict if self.verdict == Verdict.FLAGGED or self.status == Status.OK else self.status)

    @property
    def strongest_first(self) -> list[DetectorScore]:
        return sorted(self.scores, key=lambda entry: -entry.score)

    def branch_score(self, detector: str) -> float | None:
        return next((entry.score for entry in self.scores if entry.branch == detector), None)

    def fact(self, name: str) -> str | None:
        return next((fact.value for fact in self.facts if fact.name == name), None)


_SCALARS = {
    str: pa.string(),
    bytes: pa.binary(),
    float: pa.float64(),
    int: pa.int64(),
    datetime: pa.timestamp("us", "UTC"),
}


def _arrow_type(annotation: Any) -> pa.DataType:
    if is_dataclass(annotation):
        return pa.struct({name: _arrow_type(kind) for name, kind in get_type_hints(annotation).items()})
    if get_origin(annotation) is list:
        return pa.list_(pa.field("element", _arrow_type(get_args(annotation)[0])))
    return _SCALARS[(get_args(annotation) or [annotation])[0]]  # every column may be null


SCHEMA = pa.schema(_arrow_type(Record))


def with_scores(
    record: Record, scores: Sequence[DetectorScore], by_track: Mapping[str, Mapping[int | None, float]]
) -> Record:
    """With `scores`, and every column that repeats a part of them."""
    by_column = {f"{entry.branch}_score": entry.score for entry in scores}
    repeated: dict[str, Any] = {name: by_column.get(name) for name in SCHEMA.names if name.endswith("_score")}
    of_faces = by_track.get("face", {})  # the released meaning of `faces.score`
    return replace(
        record,
        score=max(by_column.values(), default=None),
        scores=list(scores),
        faces=[replace(face, score=of_faces.get(number)) for number, face in enumerate(record.faces)],
        **repeated,
    )


def to_table(records: Iterable[Record]) -> pa.Table:
    return pa.Table.from_pylist([asdict(record) for record in records], SCHEMA)


def to_json(record: Record) -> str:
    """One line, with the columns of a stored row but for the fingerprint."""
    return json.dumps(to_table([record]).drop_columns("fingerprint").to_pylist()[0], default=datetime.isoformat)


def from_table(table: pa.Table) -> list[Record]:
    return list(map(_builder(Record), table.select(SCHEMA.names).to_pylist()))


@functools.cache
def _builder(annotation: Any) -> Callable[[Any], Any]:
    """From Arrow's lists and dicts to the values of an annotation."""
    if get_origin(annotation) is list:
        item = _builder(get_args(annotation)[0])
        return lambda items: list(map(item, items))
    if not is_dataclass(annotation):
        return lambda value: value
    hints = get_type_hints(annotation).items()
    nested = [(name, _builder(kind)) for name, kind in hints if get_origin(kind) is list or is_dataclass(kind)]
    return lambda row: cast(type, annotation)(**row | {name: build(row[name]) for name, build in nested})
