"""What `Dataset.serving_fn` gives. It needs TensorFlow, but neither Beam nor tf.Transform."""

import difflib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from featmill.dataset.manifest import Manifest, kinds_of
from featmill.errors import DataError, OptionError, SpecError, listing, show
from featmill.loading.options import Reading
from featmill.serving import feeding
from featmill.serving.inputs import ServingInput
from featmill.serving.loaded_form import as_loaded
from featmill.values.arrays import whole
from featmill.values.kinds import Kind
from featmill.values.tensors import TF_TYPES, Tensor, Tensors

TRANSFORM_FN = "transform_fn"


class ServingFunction(tf.Module):
    """Encodes raw columns as the build did. Keep it as an attribute of what you save, so that its tables go along."""

    def __init__(self, model: Any, manifest: Manifest, options: Reading) -> None:
        super().__init__(name="serving_fn")
        self._model = model
        facts, kinds = manifest["serving"], kinds_of(manifest, "train")
        inputs = [ServingInput.from_facts(one) for one in facts["inputs"]]
        # In closures, which TensorFlow doesn't search for things to save.
        self._serve: Callable[[Mapping[str, Any]], dict[str, Tensor]] = lambda columns: as_loaded(
            serve(model, inputs, facts["labels"], columns), kinds, options
        )
        self._signature: Callable[[], dict[str, Any]] = lambda: _signature(inputs)

    @property
    def input_signature(self) -> dict[str, Any]:
        """For `tf.function`, a spec of each column but those of labels. It is dense unless only an empty row can
        stand for the column's gaps."""
        return self._signature()

    @tf.autograph.experimental.do_not_convert
    def __call__(self, columns: Mapping[str, Any]) -> dict[str, Tensor]:
        """The features of a batch of rows, as `load` gives them; labels too, where their columns are given."""
        return self._serve(columns)


def load(folder: str, manifest: Manifest, **options: Any) -> ServingFunction:
    reading = Reading.of(**options)
    if "serving" not in manifest:
        cause = "It was built with `output.serving: false`, or all its features only make training data"
        raise SpecError(f"{folder} has no serving graph. {cause}.")
    if manifest["serving"]["text_ops"]:
        from featmill.steps.text_ops import tensorflow_text

        tensorflow_text()
    try:
        with tf.init_scope():
            return ServingFunction(tf.saved_model.load(f"{folder}/{TRANSFORM_FN}"), manifest, reading)
    except (OSError, tf.errors.OpError) as error:
        raise DataError(f"The serving graph in {folder} can't be loaded ({error}). Run `featmill verify`.") from None


def _signature(inputs: list[ServingInput]) -> dict[str, Any]:
    def spec(one: ServingInput) -> Any:
        if None in one.shape:
            return tf.RaggedTensorSpec([None] * (len(one.shape) + 1), TF_TYPES[one.type])
        if one.required or one.type == "float" or (one.type == "string" and one.markers):
            return tf.TensorSpec([None, *one.shape], TF_TYPES[one.type])
        return tf.RaggedTensorSpec([None, None], TF_TYPES[one.type])

    return {one.name: spec(one) for one in inputs if not one.label_only}


def serve(
    model: Any, inputs: list[ServingInput], labels: Mapping[str, list[str]], columns: Mapping[str, Any]
) -> dict[str, Tensor]:
    """`labels` has the inputs of each label."""
    if not hasattr(columns, "keys"):
        raise SpecError(f"Serving takes a dict of columns by name, not a {type(columns).__name__}.")
    names = set(columns.keys())
    given = {
        one.name: _fed(columns[name], one)
        for one in inputs
        if (name := one.name if one.name in names else one.column) in names
    }
    left_out = [one for one in inputs if one.name not in given and not one.label_only]
    if lacking := [one.name for one in left_out if one.required] or (not given and [one.name for one in left_out]):
        raise SpecError(f"Serving needs the columns {listing(lacking)}. It was given {listing(columns.keys())}.")
    _warn_of_misspellings(left_out, names - {name for one in inputs for name in (one.name, one.column)})
    rows = _rows(given)
    flat = {one.name: feeding.flattened(given.get(one.name) or feeding.all_gaps(rows, one)) for one in inputs}
    absent = {label for label, needs in labels.items() if not given.keys() >= set(needs)}
    features = {name: tensor for name, tensor in model.encode(flat).items() if name not in absent}
    if not hasattr(model, "preprocess"):
        return features
    if not absent:
        return dict(model.preprocess(features))
    return dict(model.preprocess_unlabeled({name: one for name, one in features.items() if name not in labels}))


def _fed(value: Any, column: ServingInput) -> Tensors:
    try:
        if tf.is_tensor(value) or isinstance(value, tf.RaggedTensor | tf.SparseTensor):
            return feeding.from_tensor(value, column)
        if isinstance(value, np.ndarray) and value.ndim > 1:
            return feeding.from_tensor(tf.convert_to_tensor(value), column)
        return _from_python(value, column)
    except (OptionError, pa.ArrowException, TypeError, OverflowError) as error:
        found = str(error) if isinstance(error, OptionError) else f"can't be read ({error})"
        raise SpecError(f"The column {show(column.name)} {found}. Give a batch of {column.kind} values.") from None


def _from_python(value: Any, column: ServingInput) -> Tensors:
    """A list, a NumPy array, a pandas column or an Arrow array. None and NaN are gaps."""
    if isinstance(value, str | bytes):
        raise OptionError("is a single value")
    values = whole(value if isinstance(value, pa.Array | pa.ChunkedArray) else pa.array(value, from_pandas=True))
    if column.type == "timestamp" and (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
        from featmill.values.times import typed_seconds

        values = typed_seconds(values)
    due = Kind(column.type, column.shape).arrow_type
    if column.type == "string" and values.null_count < len(values) and pa.types.is_floating(values.type):
        raise OptionError("holds floats, whose spelling is lost")
    return feeding.from_arrow(values.cast(due, safe=column.type != "float"), column)


def _rows(given: Mapping[str, Tensors]) -> Tensor:
    """The size of the batch, on which all columns must agree."""
    sizes = tf.stack([tf.size(values.present, tf.int64) for values in given.values()])
    rows = tf.reduce_max(sizes)
    counts = tf.strings.join([list(given), tf.strings.as_string(sizes)], ": ")
    tf.Assert(tf.reduce_min(sizes) == rows, ["The columns differ in their numbers of rows:", counts], summarize=50)
    return rows


def _warn_of_misspellings(left_out: list[ServingInput], unused: set[Any]) -> None:
    """A column that is left out is a gap, so a slip in its name would go unseen."""
    by_folded = {str(name).casefold(): name for name in unused}
    for one in left_out:
        for near in difflib.get_close_matches(one.name.casefold(), by_folded, n=1, cutoff=0.9):
            found = f"The column {show(one.name)} is left out, and so missing in every row"
            warnings.warn(f"{found}. Is {show(by_folded[near])} meant to be it?", stacklevel=6)
