"""Write the record's columns into the DuckDB view and the BigQuery table. Run it after adding a column."""

import json
import re
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from deepsift.transforms.common.record import SCHEMA

_BIGQUERY_TYPES = {
    "string": "STRING",
    "binary": "BYTES",
    "double": "FLOAT",
    "int64": "INTEGER",
    "timestamp[us, tz=UTC]": "TIMESTAMP",
}


def bigquery_column(field: pa.Field) -> dict[str, Any]:
    if pa.types.is_list(field.type):
        return bigquery_column(field.with_type(field.type.value_type)) | {"mode": "REPEATED"}
    if pa.types.is_struct(field.type):
        return {"name": field.name, "type": "RECORD", "fields": list(map(bigquery_column, field.type))}
    return {"name": field.name, "type": _BIGQUERY_TYPES[str(field.type)]}


if __name__ == "__main__":
    table, view = (Path(__file__).parent / name for name in ("terraform/results_schema.json", "sql/uploads.duckdb.sql"))
    table.write_text("[\n" + ",\n".join(f"  {json.dumps(bigquery_column(field))}" for field in SCHEMA) + "\n]\n")
    types = duckdb.from_arrow(SCHEMA.empty_table()).types
    columns = ",\n".join(f"  {name} {kind}" for name, kind in zip(SCHEMA.names, types, strict=True))
    view.write_text(re.sub(r"(?s)(?<=TABLE result_columns \(\n).*?(?=\n\);)", columns, view.read_text()))
