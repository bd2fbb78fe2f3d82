"""featmill's encoder and publisher, as a sink for any pipeline."""

import os
from collections.abc import Collection
from typing import Any

import apache_beam as beam
import pyarrow as pa

import featmill.staging.batch_coder  # noqa: F401 (registers the coder)
from featmill.errors import SpecError, show, suggest
from featmill.manifest.contents import Manifest
from featmill.spec.model import Spec
from featmill.transforms.build_stages import BuildStages
from featmill.transforms.exchange.transport import with_transport
from featmill.transforms.reading.order_rows import OrderRows, job_for_rows

_TYPES = {
    "int": (pa.types.is_integer,),
    "float": (pa.types.is_floating, pa.types.is_decimal),
    "bool": (pa.types.is_boolean,),
    "string": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "bytes": (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary),
    "timestamp": (pa.types.is_timestamp, pa.types.is_date),
}


@beam.typehints.with_input_types(pa.RecordBatch | pa.Table)
class WriteShards(beam.PTransform):
    """Writes Arrow batches as a data set of one split: shuffled, repeatable, and published whole or not at all.

    Its result holds one element, the manifest, once that is published.

    Args:
        output: a folder that is new or empty, or with `overwrite` one that holds a data set.
        schema: the columns to write.
        optional: the columns that may be null or NaN. A gap in any other fails the job.
        shards: by default, one for each 256 MB of records.
        seed: decides the shuffle.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        schema: pa.Schema,
        *,
        optional: Collection[str] = (),
        split: str = "train",
        shards: int | None = None,
        seed: int = 0,
        overwrite: bool = False,
    ) -> None:
        super().__init__()
        optional = [optional] if isinstance(optional, str) else optional
        for name in set(optional) - set(schema.names):
            raise SpecError(f"`optional` has {show(name)}, which the schema lacks. {suggest(name, schema.names)}")
        self._spec = Spec.load(
            {
                "features": {field.name: _feature(field) | {"optional": field.name in optional} for field in schema},
                "split": {"sizes": {split: 1.0}},
                "output": {"shards": shards, "serving": False, "report": False},
                "seed": seed,
            }
        )
        self._output = output
        self._overwrite = overwrite

    def expand(self, batches: beam.PCollection[pa.RecordBatch]) -> beam.PCollection[Manifest]:
        job = with_transport(job_for_rows(self._spec, self._output, self._overwrite), batches.pipeline)
        return batches | OrderRows(job) | BuildStages(job)


def _feature(field: pa.Field) -> dict[str, Any]:
    type, shape = field.type, []
    while isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.DictionaryType):
        if pa.types.is_map(type):
            break
        if not pa.types.is_dictionary(type):
            shape.append(getattr(type, "list_size", None))
        type = type.value_type
    for name, tests in _TYPES.items():
        if any(test(type) for test in tests):
            return {"type": name, "shape": shape}
    advice = "Flatten it, cast it, or leave it out of the schema."
    raise SpecError(f"The column {show(field.name)} is of type {field.type}, which an Example can't hold. {advice}")
