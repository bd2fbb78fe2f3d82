"""Splits lines and looks the words up with tf.Transform, on its fastest (Arrow) path. It makes no splits or shuffle.

usage: tft_text.py 'DIR/*.txt' OUT WORKERS
"""

import sys
import tempfile

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder
from tfx_bsl.tfxio import tensor_adapter, tensor_representation_util

TEXT = pa.large_list(pa.large_binary())


def preprocessing_fn(inputs: dict) -> dict:
    words = tf.strings.split(inputs["text"])
    return {"words": tft.compute_and_apply_vocabulary(words, frequency_threshold=2, num_oov_buckets=1)}


def as_batch(lines: list[bytes]) -> pa.RecordBatch:
    column = pa.LargeListArray.from_arrays(range(len(lines) + 1), pa.array(lines, pa.large_binary()))
    return pa.RecordBatch.from_arrays([column], ["text"])


def main(pattern: str, out: str, workers: int) -> None:
    schema = tft.DatasetMetadata.from_feature_spec({"text": tf.io.FixedLenFeature([], tf.string)}).schema
    tensors = tensor_representation_util.InferTensorRepresentationsFromSchema(schema)
    config = tensor_adapter.TensorAdapterConfig(pa.schema([("text", TEXT)]), tensors)
    mode = "multi_processing" if workers > 1 else "in_memory"
    runner, options = FnApiRunner(), PipelineOptions([], direct_num_workers=workers, direct_running_mode=mode)
    with tempfile.TemporaryDirectory() as scratch, beam.Pipeline(runner, options) as job, tft_beam.Context(scratch):
        lines = job | beam.io.ReadFromText(pattern, coder=beam.coders.BytesCoder())
        raw = lines | beam.BatchElements(10_000, 10_000) | beam.Map(as_batch)
        transform = tft_beam.AnalyzeAndTransformDataset(preprocessing_fn, output_record_batches=True)
        (batches, metadata), transform_fn = (raw, config) | transform
        encoder = RecordBatchToExamplesEncoder(metadata.schema)
        examples = batches | beam.FlatMapTuple(lambda batch, _: encoder.encode(batch))
        _ = examples | beam.io.WriteToTFRecord(f"{out}/data", file_name_suffix=".tfrecord.gz")
        _ = transform_fn | tft_beam.WriteTransformFn(out)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
