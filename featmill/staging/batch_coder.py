"""How Arrow batches cross between workers."""

import apache_beam as beam
import pyarrow as pa


class BatchCoder(beam.coders.Coder):
    """Arrow's own stream format. Beam's default, a pickle, would carry the whole parent of every slice."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return sink.getvalue().to_pybytes()

    def decode(self, encoded: bytes) -> pa.RecordBatch:
        return pa.ipc.open_stream(encoded).read_next_batch()

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        """Runners ask this of elements that they never encode, and by default it encodes them."""
        return batch.nbytes

    def to_type_hint(self) -> type:
        return pa.RecordBatch


beam.coders.registry.register_coder(pa.RecordBatch, BatchCoder)
