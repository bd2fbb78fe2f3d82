"""What one public stage tells the next about a batch. It is kept in the schema's metadata, so the columns stay as is.

A step in between may change a batch, so each note is checked against the batch before it is used.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from featmill.columns.rows import NUMBER, Column
from featmill.values.images import MediaOptions
from featmill.values.kinds import Kind

# For each column of a batch, the ways in which features read it. The list is empty if none does.
Readings = Mapping[str, list[Column]]

_READINGS = b"featmill.readings"
_NUMBERS = b"featmill.row_numbers"


def with_readings(schema: pa.Schema, readings: Readings) -> pa.Schema:
    noted = {
        name: {"type": str(schema.field(name).type), "columns": list(map(asdict, columns))}
        for name, columns in readings.items()
    }
    return schema.with_metadata({_READINGS: json.dumps(noted)})


def noted_readings(schema: pa.Schema) -> Readings:
    """Returns what `with_readings` noted, but not for a column that is gone or has another type by now."""
    noted = json.loads((schema.metadata or {}).get(_READINGS, "{}"))
    readings = {}
    for field in schema:
        note = noted.get(field.name)
        if note and (note["type"] == str(field.type) or not note["columns"]):
            readings[field.name] = [_column(**column) for column in note["columns"]]
    return readings


def _column(name: str, kind: dict[str, Any], folder: str | None, media: dict[str, Any], is_result: bool) -> Column:
    with_tuples: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in kind.items()
    }
    return Column(name, Kind(**with_tuples), folder, MediaOptions(**media), is_result)


def with_numbers(batch: pa.RecordBatch, numbers: np.ndarray) -> pa.RecordBatch:
    """Notes each row's number among the rows of all splits, which seeds whatever a step draws at random."""
    note = base64.b64encode(numbers.astype("<i8").tobytes())
    return batch.replace_schema_metadata((batch.schema.metadata or {}) | {_NUMBERS: note})


def with_numbers_as_column(table: pa.Table) -> pa.Table:
    """Moves what `with_numbers` noted into the column `NUMBER`. Drops the note if rows have come or gone since."""
    metadata = dict(table.schema.metadata or {})
    if _NUMBERS not in metadata:
        return table
    numbers = np.frombuffer(base64.b64decode(metadata.pop(_NUMBERS)), "<i8")
    table = table.replace_schema_metadata(metadata)
    return table.append_column(NUMBER, pa.array(numbers)) if len(numbers) == len(table) else table
