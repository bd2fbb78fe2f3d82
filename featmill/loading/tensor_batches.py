"""From batches of serialized records to what the training loop is given."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import tensorflow as tf

from featmill.errors import SpecError, show
from featmill.loading.arranging import (
    MASK,
    arranged,
    check_known,
    check_names,
    hook_result,
    nest,
    no_length_error,
    padding,
)
from featmill.loading.forms import lacks_only_channels
from featmill.loading.options import TensorReading
from featmill.loading.tensor_parsing import Parser
from featmill.loading.tensor_records import RecordFiles

Example = dict[str, Any]
# Where examples are wanted one by one, they are still parsed so many at a time.
_PARSED_TOGETHER = 128


def all_epochs(files: RecordFiles, parser: Parser | None, options: TensorReading) -> Any:
    """With no parser, the records stay serialized."""
    has_seeds = options.map_takes_seed or (options.shuffle and options.epochs != 1)
    if not has_seeds or files.records == 0:
        epoch = _epoch(files, parser, options, options.seed)
        return epoch if options.epochs == 1 else epoch.repeat(options.epochs)

    @tf.autograph.experimental.do_not_convert
    def seeded_epoch(_: Any, seed: Any) -> Any:
        return _epoch(files, parser, options, seed)

    # With `repeat`, a checkpoint near an epoch's end forgets how often the shards were shuffled, and later epochs
    # take the orders of earlier ones. Here the seeds' place is always saved.
    seeds = tf.data.Dataset.random(options.seed, rerandomize_each_iteration=True)
    return tf.data.Dataset.zip(tf.data.Dataset.range(options.epochs or 2**62), seeds).flat_map(seeded_epoch)


def _epoch(files: RecordFiles, parser: Parser | None, options: TensorReading, seed: Any) -> Any:
    size = options.batch_size
    if size and not (parser and (parser.decoders or options.map or options.filter or options.bucket_by)):
        records = files.epoch(options, seed, size, options.drop_remainder)
        return _mapped(records, lambda batch: _finished(parser.parse(batch), options), options) if parser else records
    records = files.epoch(options, seed, min(_PARSED_TOGETHER, files.mixing.buffer))
    if parser is None:
        return records.unbatch()
    examples = _mapped(records, parser.parse, options).unbatch()
    # Also with nothing to decode: it gives lists the types of plain tensors, which `ragged_batch` goes by.
    examples = _hooked(_mapped(examples, parser.decode, options, bool(parser.decoders)), options, seed)
    batches = _batched(examples, parser.images, options) if size else examples
    return _mapped(batches, lambda batch: _finished(batch, options), options, bool(size))


def _mapped(dataset: Any, function: Callable[..., Any], options: TensorReading, in_parallel: bool = True) -> Any:
    # AutoGraph would wrap our errors in its own, and take a second over code that has no use for it.
    plain = tf.autograph.experimental.do_not_convert(lambda *element: function(*element))
    if not in_parallel:
        return dataset.map(plain)
    return dataset.map(plain, tf.data.AUTOTUNE, options.deterministic)


def _traced(hook: Callable[..., Any], options: TensorReading) -> Callable[..., Any]:
    """The hook under AutoGraph, so that it may use `if`, and with a dict of its own, which it may change."""
    shown = tf.autograph.experimental.do_not_convert(lambda example: nest(example) if options.nested else dict(example))

    @tf.function
    def call(example: Example, **seed: Any) -> Any:
        return hook(shown(example), **seed)

    return call


def _hooked(examples: Any, options: TensorReading, seed: Any) -> Any:
    if options.nested and (options.filter or options.map):
        nest(examples.element_spec)  # Raises our error, rather than AutoGraph's.
    if options.filter:
        examples = examples.filter(_traced(options.filter, options))
    if not options.map:
        return examples
    hook = _traced(options.map, options)

    def changed(example: Example, **seed: Any) -> Example:
        return hook_result(hook(example, **seed))

    def changed_by_seed(number: Any, example: Example) -> Example:
        index, workers = options.worker
        return changed(example, seed=tf.stack([0 if seed is None else seed, number * workers + index]))

    if options.map_takes_seed:
        return _mapped(examples.enumerate(), changed_by_seed, options)
    return _mapped(examples, changed, options)


def _batched(examples: Any, images: Collection[str], options: TensorReading) -> Any:
    dense = {
        name: spec.shape
        for name, spec in examples.element_spec.items()
        if name in images and isinstance(spec, tf.TensorSpec) and spec.shape and lacks_only_channels(tuple(spec.shape))
    }

    def hidden(example: Example) -> Example:  # `ragged_batch` leaves a tensor dense if it doesn't know its rank.
        return example | {name: tf.raw_ops.PlaceholderWithDefault(input=example[name], shape=None) for name in dense}

    def shown(batch: Example) -> Example:
        rows = tf.TensorShape([options.batch_size if options.drop_remainder else None])
        return batch | {name: tf.ensure_shape(batch[name], rows + shape) for name, shape in dense.items()}

    @tf.autograph.experimental.do_not_convert
    def batches(some: Any) -> Any:
        some = _mapped(some, hidden, options, in_parallel=False) if dense else some
        some = some.ragged_batch(options.batch_size, options.drop_remainder)
        return _mapped(some, shown, options, in_parallel=False) if dense else some

    if (name := options.bucket_by) is None:
        return batches(examples)
    check_known([name], examples.element_spec, "bucket_by")
    spec = examples.element_spec[name]
    if spec.shape.rank == 0 and not spec.dtype.is_integer:
        raise no_length_error(name)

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
