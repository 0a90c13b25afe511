"""Reading files of an earlier schema as today's. Stored files are never rewritten for it."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.record import CLOSE, SCHEMA, MediaType

_DETECTORS_OF_SCHEMA_1 = ("face", "speech", "lip")


def stored_columns(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """What must be read from a file with the `present` columns to give the `wanted` ones."""
    sources = [source for name in wanted if name not in present for source in _DERIVED.get(name, ((), None))[0]]
    return [name for name in present if name in wanted or name in sources]


def migrated(stored: pa.Table, wanted: Sequence[str]) -> pa.Table:
    """A column that the rows' release did not have is derived from others, or else empty."""
    schema = pa.schema([SCHEMA.field(name) for name in wanted])
    return pa.Table.from_arrays([_column(stored, field) for field in schema], schema=schema)


def _column(stored: pa.Table, field: pa.Field) -> pa.Array:
    if field.name in stored.column_names:
        column = stored[field.name]
        return _spans(column.combine_chunks()) if field.name == "spans" and column.type != field.type else column
    if field.name in _DERIVED:
        return _DERIVED[field.name][1](stored)
    return pa.repeat(pa.scalar([] if pa.types.is_list(field.type) else None, field.type), len(stored))


def _spans(stored: pa.ListArray) -> pa.Array:
    """Schema 1 judged only the main tracks, and before schema 3 every look was a close one."""
    kind = SCHEMA.field("spans").type
    spans = stored.values.cast(kind.value_type)
    parts = [spans.field(part.name) for part in kind.value_type]
    for name, usual in ("stream", 0), ("look", CLOSE):
        at = kind.value_type.get_field_index(name)
        parts[at] = parts[at].fill_null(usual)
    return pa.ListArray.from_arrays(stored.offsets, pa.StructArray.from_arrays(parts, fields=kind.value_type), kind)


def _scores(stored: pa.Table) -> pa.Array:
    kind = SCHEMA.field("scores").type
    scores = np.column_stack([stored[f"{detector}_score"].to_numpy() for detector in _DETECTORS_OF_SCHEMA_1])
    judged = ~np.isnan(scores)
    detectors = pa.array(_DETECTORS_OF_SCHEMA_1).take(judged.nonzero()[1])
    parts = [detectors, pa.array(scores[judged]), pa.nulls(len(detectors), pa.float64())]
    offsets = np.append(0, judged.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(parts, fields=kind.value_type), kind)


def _media_type(stored: pa.Table) -> pa.Array:
    audio = pc.if_else(pc.is_valid(stored["audio_codec"]), MediaType.AUDIO.value, None)
    return pc.if_else(pc.is_valid(stored["video_codec"]), MediaType.VIDEO.value, audio)


_DERIVED: dict[str, tuple[Sequence[str], Callable[[pa.Table], pa.Array]]] = {
    "scores": ([f"{detector}_score" for detector in _DETECTORS_OF_SCHEMA_1], _scores),
    "media_type": (["video_codec", "audio_codec"], _media_type),
}
