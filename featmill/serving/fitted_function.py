"""A `preprocessing_fn` after tf.Transform's analysis: what it takes, what it gives, and how that is stored."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata.schema_utils import schema_as_feature_spec
from tfx_bsl.tfxio.tensor_adapter import TensorAdapter, TensorAdapterConfig
from tfx_bsl.tfxio.tensor_representation_util import InferTensorRepresentationsFromMixedSchema

from featmill.errors import DataError, SpecError, show
from featmill.internals import load_transform
from featmill.manifest.contents import KEPT_FUNCTION, listed_files
from featmill.manifest.stored import DatasetFiles
from featmill.plan.plan import Plan
from featmill.serving.forms import tft_form, tft_schema, tft_spec, traced, wholly_ragged
from featmill.serving.request import FittedFunction
from featmill.serving.user_function import UserFunction
from featmill.shards.entries import BYTES_LIST, FLOAT_LIST, INT64_LIST, flat_lists, list_field, row_length_names
from featmill.shards.schema import parse_schema
from featmill.values.arrays import leaves, list_lengths, make_lists, offsets_of, plain
from featmill.values.kinds import ARROW_TYPES, Kind, TypeName
from featmill.values.tensors import Tensor

_ARROW_TYPES = {BYTES_LIST: pa.large_binary(), FLOAT_LIST: pa.float32(), INT64_LIST: pa.int64()}
_TYPE_NAMES: dict[tf.DType, TypeName] = {tf.string: "bytes", tf.float32: "float", tf.int64: "int"}
# A user's function may make each row far wider on its way, so it gets small batches.
_ROWS_IN_BATCH = 4096


def small_batches(columns: Mapping[str, pa.Array]) -> Iterator[dict[str, pa.Array]]:
    for start in range(0, len(next(iter(columns.values()))), _ROWS_IN_BATCH):
        yield {name: values[start : start + _ROWS_IN_BATCH] for name, values in columns.items()}


def input_kinds(plan: Plan) -> dict[str, Kind]:
    return {name: kind for feature in plan.features for name, kind in feature.written_kinds({}).items()}


def kept_function(stored: DatasetFiles, function: UserFunction, trace_digest: str) -> FittedFunction:
    """Returns the function as an earlier build analyzed it. Raises `SpecError` if it is now another function."""
    if f"{KEPT_FUNCTION}.json" not in listed_files(stored.manifest):
        cause = "It was built without one, or with `output.serving: false`"
        raise SpecError(f"{stored.path} holds no analyzed preprocessing_fn. {cause}.")
    kept = FittedFunction(f"{stored.path}/{KEPT_FUNCTION}", **json.loads(stored.read(f"{KEPT_FUNCTION}.json")))
    advice = "Restore it, or build without --fitted."
    if kept.digest != function.digest:
        raise SpecError(f"The preprocessing_fn's file has changed since {stored.path} was built. {advice}")
    if kept.trace_digest not in ("", trace_digest):
        found = f"What the preprocessing_fn does has changed since {stored.path} was built"
        causes = "a module that it imports, a file or setting that it reads, the features that it receives"
        raise SpecError(f"{found}. The change is in the function, {causes}, or TensorFlow's version. {advice}")
    return replace(kept, trace_digest=trace_digest)


def copy_kept(stored: DatasetFiles, folder: str) -> None:
    """Copies the analyzed function, checked against the manifest, to a folder that all workers reach."""
    for name in listed_files(stored.manifest):
        if name.startswith(f"{KEPT_FUNCTION}/"):
            path = folder + name.removeprefix(KEPT_FUNCTION)
            tf.io.gfile.makedirs(posixpath.dirname(path))
            with tf.io.gfile.GFile(path, "wb") as file:
                file.write(stored.read(name))


def adapter_config(kinds: Mapping[str, Kind]) -> TensorAdapterConfig:
    """Returns how tf.Transform turns a `record_batch` into tensors."""
    fields = [(name, pa.large_list(_ARROW_TYPES[list_field(kind)])) for name, kind in kinds.items()]
    for name, kind in kinds.items():
        fields += [(lengths, pa.large_list(pa.int64())) for lengths in row_length_names(name, kind)]
    return TensorAdapterConfig(pa.schema(fields), InferTensorRepresentationsFromMixedSchema(tft_schema(kinds)))


def record_batch(columns: Mapping[str, pa.Array], kinds: Mapping[str, Kind], schema: pa.Schema) -> pa.RecordBatch:
    """What the steps made, as tf.Transform would read it from Examples."""
    lists = {key: values for name, kind in kinds.items() for key, _, values in flat_lists(name, columns[name], kind)}
    arrays = (
        pa.LargeListArray.from_arrays(
            offsets_of(list_lengths(lists[field.name])),
            plain(leaves(lists[field.name])).cast(field.type.value_type, safe=False),
        )
        for field in schema
    )
    return pa.RecordBatch.from_arrays(list(arrays), schema=schema)


class LoadedFunction:
    """`model` is tf.Transform's SavedModel. Its inputs have the kinds that are known before any fit."""

    def __init__(self, fitted: FittedFunction, plan: Plan) -> None:
        self._fitted, self._labels, self._input_kinds = fitted, plan.labels, input_kinds(plan)
        with tf.init_scope():
            self._transform, self.model = load_transform(fitted.folder)
        self._parsing, self._domains = schema_as_feature_spec(parse_schema(fitted.schema))

    def described(self) -> FittedFunction:
        """With its `kinds` and `labels`."""
        specs = {name: tft_spec(kind) for name, kind in self._unlabeled(self._input_kinds).items()}
        unlabeled = traced(self._transform, specs).structured_outputs
        kinds = {name: self._kinds(name) for name in sorted(self._parsing)}
        labels = tuple(stored for name in kinds if name not in unlabeled for stored in kinds[name])
        stored_kinds = {stored: kind for name in kinds for stored, kind in kinds[name].items()}
        return replace(self._fitted, kinds=stored_kinds, labels=labels)

    def _kinds(self, name: str) -> dict[str, Kind]:
        parsing, domain = self._parsing[name], self._domains.get(name)
        kind = Kind(_TYPE_NAMES[parsing.dtype], (None,))
        if isinstance(domain, schema_pb2.IntDomain) and domain.HasField("min") and domain.HasField("max"):
            kind = replace(kind, bounds=(domain.min, domain.max), categorical=domain.is_categorical)
        if isinstance(parsing, tf.io.FixedLenFeature):
            return {name: replace(kind, shape=tuple(parsing.shape))}
        if isinstance(parsing, tf.io.RaggedFeature):
            return {name: replace(kind, shape=(None,) * (len(parsing.partitions) + 1))}
        if isinstance(parsing, tf.io.VarLenFeature):
            return {name: kind}
        sizes = zip(parsing.index_key, parsing.size, strict=True)
        indices = {key: Kind("int", (None,), bounds=(0, size - 1) if size > 0 else None) for key, size in sizes}
        return indices | {parsing.value_key: kind}

    def schema(self) -> schema_pb2.Schema:
        """tf.Transform's own schema of the outputs, but a ragged tensor's values are stored under its plain name."""
        schema = parse_schema(self._fitted.schema)
        features = {feature.name: feature for feature in schema.feature}
        for group in schema.tensor_representation_group.values():
            for name, representation in group.tensor_representation.items():
                if representation.HasField("ragged_tensor"):
                    steps = representation.ragged_tensor.feature_path.step
                    features[steps[0]].name = steps[0] = name
        return schema

    def files(self) -> dict[str, bytes]:
        """What `kept_function` reads."""
        fitted = self._fitted
        facts = {"schema": fitted.schema, "assets": dict(fitted.assets), "digest": fitted.digest}
        facts["trace_digest"] = fitted.trace_digest
        files = {f"{KEPT_FUNCTION}.json": json.dumps(facts).encode()}
        for folder, _, names in tf.io.gfile.walk(fitted.folder):
            for path in (f"{folder.rstrip('/')}/{name}" for name in names):
                with tf.io.gfile.GFile(path, "rb") as file:
                    files[KEPT_FUNCTION + path.removeprefix(fitted.folder)] = file.read()
        return files

    def _unlabeled(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in by_name.items() if name not in self._labels}

    def in_tft_form(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The function's outputs in a graph. Those that need no label come from a call that is given none."""
        inputs = {name: tft_form(tensor, self._input_kinds[name]) for name, tensor in features.items()}
        outputs = self._transform(self._unlabeled(inputs))
        return self._transform(inputs) | outputs if inputs.keys() & self._labels else outputs

    def both_traces(self, features: Mapping[str, Tensor]) -> tuple[Any, Any]:
        """Functions from such features, with their labels and with none, to what the records hold."""

        def preprocess(features: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return self._stored(self.in_tft_form(features))

        specs = {name: tf.type_spec_from_value(tensor) for name, tensor in features.items()}
        labeled = traced(preprocess, specs)
        return labeled, traced(preprocess, self._unlabeled(specs)) if specs.keys() & self._labels else labeled

    def _stored(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        stored = {}
        for name, tensor in outputs.items():
            if not isinstance(tensor, tf.SparseTensor):
                stored[name] = wholly_ragged(tensor) if isinstance(tensor, tf.RaggedTensor) else tensor
                continue
            parsing, tensor = self._parsing[name], tf.sparse.reorder(tensor)
            rows, *indices = tf.unstack(tensor.indices, axis=1)
            lists = tf.RaggedTensor.from_value_rowids(tensor.values, rows, tensor.dense_shape[0], validate=False)
            if isinstance(parsing, tf.io.SparseFeature):
                stored |= dict(zip(parsing.index_key, map(lists.with_values, indices), strict=True))
            stored[getattr(parsing, "value_key", name)] = lists
        return stored

    def apply(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """From what the steps made to what is written."""
        results = [self._apply(batch) for batch in small_batches(columns)]
        return {name: pa.concat_arrays([result[name] for result in results]) for name in results[0]}

    def _apply(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        kinds = {name: kind for name, kind in self._input_kinds.items() if name in columns}
        config = adapter_config(kinds)
        batch = record_batch(columns, kinds, config.arrow_schema)
        outputs = self._transform(TensorAdapter(config).ToBatchTensors(batch, True))
        for name, tensor in outputs.items():
            if isinstance(self._parsing[name], tf.io.VarLenFeature):
                _require_no_holes(name, tensor)
        written = {name: _as_arrow(tensor, self._fitted.kinds[name]) for name, tensor in self._stored(outputs).items()}
        for name, values in written.items():
            if len(values) != len(batch):
                found = f"The preprocessing_fn gives {len(values):,} rows of {show(name)} for a batch of {len(batch):,}"
                raise DataError(f"{found}. The first dimension of each output must be the batch.")
        return written


def _require_no_holes(name: str, tensor: Tensor) -> None:
    rows, places = tensor.indices.numpy().T
    if len(rows) and (places >= np.bincount(rows)[rows]).any():
        raise DataError(
            f"The sparse output {show(name)} is stored as a list for each row, which would lose its values' positions. "
            "To keep them, use tft.experimental.annotate_true_sparse_output; if not, tft.sparse_tensor_left_align."
        )


def _as_arrow(tensor: Tensor, kind: Kind) -> pa.Array:
    is_ragged = isinstance(tensor, tf.RaggedTensor)
    flat = (tensor.flat_values if is_ragged else tensor).numpy()
    values = pa.array(flat.ravel()).cast(ARROW_TYPES[kind.type])
    if is_ragged:
        nesting = [lengths.numpy() for lengths in tensor.nested_row_lengths()]
    else:
        nesting = [np.full(int(np.prod(flat.shape[:axis])), flat.shape[axis]) for axis in range(1, flat.ndim)]
    for lengths in reversed(nesting):
        values = make_lists(values, lengths)
    return values
