"""From batches of serialized records to the batches of one epoch."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from featmill.errors import SpecError, show
from featmill.loading.arranging import MASK, arranged, check_known, check_names, flatten, nest, padding
from featmill.loading.options import TensorReading
from featmill.loading.tensor_parsing import Parser
from featmill.loading.tensor_records import RecordFiles

Example = dict[str, Any]
# Where examples are wanted one by one, they are still parsed so many at a time.
_PARSED_TOGETHER = 128


def epoch_batches(files: RecordFiles, parser: Parser | None, options: TensorReading) -> Any:
    """With no parser, the records stay serialized."""
    size = options.batch_size
    together = min(_PARSED_TOGETHER, files.mixing.buffer)
    if parser is None:
        return files.epoch(options, size, options.drop_remainder) if size else files.epoch(options, together).unbatch()
    if size and not (parser.decoders or options.map or options.filter or options.bucket_by):
        records = files.epoch(options, size, options.drop_remainder)
        return _mapped(records, lambda batch: _finished(parser.parse(batch), options), options)
    examples = _mapped(files.epoch(options, together), parser.parse, options).unbatch()
    # Also with nothing to decode: it gives lists the types of plain tensors, which `ragged_batch` goes by.
    examples = _hooked(_mapped(examples, parser.decode, options, bool(parser.decoders)), options)
    batches = _batched(examples, options) if size else examples
    return _mapped(batches, lambda batch: _finished(batch, options), options, bool(size))


def _mapped(dataset: Any, function: Callable[..., Any], options: TensorReading, in_parallel: bool = True) -> Any:
    # AutoGraph would wrap our errors in its own, and take a second over code that has no use for it.
    plain = tf.autograph.experimental.do_not_convert(lambda *element: function(*element))
    if not in_parallel:
        return dataset.map(plain)
    return dataset.map(plain, tf.data.AUTOTUNE, options.deterministic)


def _hooked(examples: Any, options: TensorReading) -> Any:
    if not (options.filter or options.map):
        return examples
    if options.nested:
        examples = _mapped(examples, nest, options, in_parallel=False)
    if options.filter:
        examples = examples.filter(options.filter)
    if options.map:
        examples = _changed(examples, options.map, options)
    if not isinstance(examples.element_spec, Mapping):
        raise SpecError("`map` must return the example as a dict. To take a label out of it, name that in `label`.")
    return _mapped(examples, flatten, options, in_parallel=False)


def _changed(examples: Any, hook: Callable[..., Any], options: TensorReading) -> Any:
    """A hook that has a parameter `seed` gets one for stateless random ops, new for each example, epoch and worker."""
    if "seed" not in inspect.signature(hook).parameters:
        return examples.map(hook, tf.data.AUTOTUNE, options.deterministic)

    def with_seed(example: Example, seed: Any) -> Any:
        return hook(example, seed=seed + options.worker[0])

    seeds = tf.data.Dataset.random(options.seed, rerandomize_each_iteration=True).batch(2, drop_remainder=True)
    return tf.data.Dataset.zip(examples, seeds).map(with_seed, tf.data.AUTOTUNE, options.deterministic)


def _batched(examples: Any, options: TensorReading) -> Any:
    def batches(some: Any) -> Any:
        return some.ragged_batch(options.batch_size, options.drop_remainder)

    if (name := options.bucket_by) is None:
        return batches(examples)
    check_known([name], examples.element_spec, "bucket_by")
    spec = examples.element_spec[name]
    if spec.shape.rank == 0 and not spec.dtype.is_integer:
        raise SpecError(f"`bucket_by` takes a list, or an integer that is a length, but {show(name)} is neither.")

    def bucket(example: Example) -> Any:
        length = tf.cast(example[name], tf.int64) if spec.shape.rank == 0 else _rows(example[name])
        return tf.reduce_sum(tf.cast(tf.constant(options.bucket_boundaries, tf.int64) <= length, tf.int64))

    return examples.group_by_window(bucket, lambda _, window: batches(window), options.batch_size)


def _rows(value: Any) -> Any:
    return value.nrows(tf.int64) if isinstance(value, tf.RaggedTensor) else tf.shape(value, tf.int64)[0]


def _finished(batch: Example, options: TensorReading) -> Any:
    check_names(batch, options)
    if options.lists == "padded":
        batch = {name: _padded(name, value, options) for name, value in batch.items()}
    if not options.pad_last_batch:
        return arranged(batch, options)
    places, rows = tf.range(options.batch_size, dtype=tf.int64), _rows(next(iter(batch.values())))
    # Copies of a real row, unlike zeros, are valid input for any model.
    sources, mask = tf.minimum(places, rows - 1), tf.ensure_shape(places < rows, [options.batch_size])
    sources = tf.ensure_shape(sources, [options.batch_size])
    for name, value in batch.items():
        if isinstance(value, tf.SparseTensor):
            raise SpecError(f'`pad_last_batch` can\'t fill the sparse feature {show(name)}. Add `lists="padded"`.')
    full = {name: tf.gather(value, sources) for name, value in batch.items()}
    return arranged(full | {MASK: mask}, options, partial(_masked, mask))


def _padded(name: str, value: Any, options: TensorReading) -> Any:
    if not isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return value
    filler = padding(name, value.dtype.as_numpy_dtype, options)
    return value.to_tensor(filler) if isinstance(value, tf.RaggedTensor) else tf.sparse.to_dense(value, filler)


def _masked(mask: Any, weight: Any) -> Any:
    if weight is None:
        return tf.cast(mask, tf.float32)
    return weight * tf.cast(tf.reshape(mask, [-1] + [1] * (weight.shape.rank - 1)), weight.dtype)
