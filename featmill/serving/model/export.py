"""`Dataset.export`: traces the preprocessing and a model into the signatures of one SavedModel."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from featmill.errors import SpecError
from featmill.loading.arranging import arranged, to_parse
from featmill.loading.options import Reading
from featmill.manifest.contents import feature_kinds
from featmill.manifest.stored import DatasetFiles
from featmill.serving import feeding, function
from featmill.serving.forms import tft_parsing, traced
from featmill.serving.model.dense_inputs import from_dense, input_specs
from featmill.serving.model.dense_outputs import dense_outputs
from featmill.serving.model.folder import ModelFolder
from featmill.serving.model.signature import dense_inputs
from featmill.serving.portability import python_calls
from featmill.values.tensors import Tensor

Model = Callable[[dict[str, Any]], Any]


def export_model(stored: DatasetFiles, model: Model | None, folder: ModelFolder, **options: Any) -> dict[str, Any]:
    """Writes the SavedModel, and returns its signatures. With no model, the outputs are the features."""
    reading, inputs = Reading.of(**options), dense_inputs(stored)
    _require_traceable(model)
    encode = function.load(stored, decode=reading.decode, lists=reading.lists, pad_value=reading.pad_value)
    kinds = feature_kinds(stored.manifest, labeled=False)

    @tf.function  # Under AutoGraph, so that it may use `if`.
    def call_model(features: dict[str, Any]) -> Any:
        return model(features) if model is not None else features

    def predict(flat: Mapping[str, list[Tensor]]) -> dict[str, Tensor]:
        served = encode({name: feeding.unflattened(tensors) for name, tensors in flat.items()})
        names = to_parse([name for name in kinds if name in served], reading)
        features = arranged({name: served[name] for name in names}, reading)
        return dense_outputs(call_model(features), kinds if model is None else {})

    # Both signatures call this one trace.
    core = traced(predict, {one.column.name: feeding.flat_specs(one.column) for one in inputs})
    for call in python_calls(core.graph.as_graph_def()):
        raise SpecError(f"The model uses {call}, and a saved graph can't hold Python code. Use TensorFlow's ops.")

    def serve_columns(**tensors: Tensor) -> Any:
        return core({one.column.name: feeding.flattened(from_dense(one, tensors)) for one in inputs})

    def serve_examples(examples: Tensor) -> Any:
        columns = [one.column for one in inputs]
        parsed = tf.io.parse_example(examples, {one.name: tft_parsing(one.name, one.kind) for one in columns})
        return core({one.name: feeding.flattened(function.fed(parsed[one.name], one)) for one in columns})

    specs = {name: spec for one in inputs for name, spec in input_specs(one).items()}
    signatures = {
        "serving_default": tf.function(serve_columns, autograph=False).get_concrete_function(**specs),
        "examples": traced(serve_examples, tf.TensorSpec([None], tf.string, "examples")),
    }
    root = tf.Module()
    root.encode, root.captured = encode, _captured(core)
    if isinstance(model, tf.Module):  # One that was loaded owns the files that fill its tables.
        root.model = model
    save_options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    folder.write(lambda path: tf.saved_model.save(root, path, signatures, save_options))
    return signatures


def _require_traceable(model: Model | None) -> None:
    if model is not None and not callable(model):
        found = f"`export` takes a model or a function of the features, not a {type(model).__name__}"
        raise SpecError(f"{found}. For the preprocessing alone, give None.")
    keras = sys.modules.get("keras")
    if keras and isinstance(model, keras.Layer) and (backend := keras.backend.backend()) != "tensorflow":
        advice = "Save it as a .keras file, and export it in a process with KERAS_BACKEND=tensorflow."
        raise SpecError(f"Keras runs this model on {backend}, which TensorFlow can't trace. {advice}")


def _captured(trace: Any) -> list[Any]:
    """Returns the variables and tables that a trace uses, wherever the model keeps them.

    Saving a Keras model itself would save its optimizer too, and a plain function has nothing to save.
    """
    # TensorFlow has no public way from a table's handle to the table.
    owners = (handle._parent_trackable() for handle in trace.captured_inputs if hasattr(handle, "_parent_trackable"))
    return [*trace.variables, *(owner for owner in owners if owner is not None)]
