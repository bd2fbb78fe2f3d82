"""Traces a `preprocessing_fn` before any work starts: to refuse ops that can't be served, and to tell if it changed."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from featmill.errors import SpecError
from featmill.internals import Analyzer, trace_function
from featmill.serving.forms import tft_spec
from featmill.serving.portability import UnportableOp, called_functions, unportable_ops
from featmill.serving.user_function import UserFunction
from featmill.values.kinds import Kind
from featmill.values.tensors import Tensor

# These differ between two traces of the same function.
_INCIDENTAL = ("shared_name", "token", "config_proto", "label", "vocab_filename")


class Trace(NamedTuple):
    """`digest` hashes what the function does: its ops, constants, tables and analyzers, wherever they are written."""

    digest: str
    unportable: list[UnportableOp]


def trace(function: UserFunction, kinds: Mapping[str, Kind]) -> Trace:
    specs = {name: tft_spec(kind) for name, kind in kinds.items()}
    with tempfile.TemporaryDirectory(prefix="featmill-trace-") as scratch:
        graph, inputs, outputs, resources, analyzers = trace_function(function, specs, scratch)
        definition = graph.as_graph_def()
        features = {tensor.op.name: f"{name}:{at}" for name in inputs for at, tensor in enumerate(_flat(inputs[name]))}
        node_hashes = _node_hashes(definition, features, scratch)
        parts = [*node_hashes.values(), *_table_hashes(resources), *_analyzer_hashes(analyzers)]
    if not isinstance(outputs, Mapping) or any(output is None for output in tf.nest.flatten(outputs)):
        raise SpecError(f"{function.path}, {function.name}: it must return a dict of tensors by name.")
    for name, output in outputs.items():
        parts.append(_hash([name, *((node_hashes[tensor.op.name], tensor.value_index) for tensor in _flat(output))]))
    return Trace(_hash(sorted(parts)), list(unportable_ops(definition)))


def _flat(tensor: Tensor) -> list[Tensor]:
    return list(tf.nest.flatten(tensor, expand_composites=True))


def _hash(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()


def _node_hashes(graph: GraphDef, features: Mapping[str, str], scratch: str) -> dict[str, str]:
    """Hashes each node with all that leads to it. Only the inputs go by name, as other names depend on the order."""
    bodies = {function.signature.name: function.node_def for function in graph.library.function}

    def own_hash(node: NodeDef) -> str:
        values = (node.attr[key] for key in sorted(node.attr) if key not in _INCIDENTAL and not key.startswith("_"))
        settings = [value.SerializeToString() for value in values if not value.func.name and not value.list.func]
        # Until the analysis, a vocabulary is a stand-in file with a random name.
        settings = [setting for setting in settings if scratch.encode() not in setting]
        called = [sorted(map(own_hash, bodies[name])) for name in called_functions(node)]
        return _hash([node.op, settings, called])

    hashes: dict[str, str] = {}
    for node in graph.node:
        inputs = (name.partition(":") for name in node.input if not name.startswith("^"))
        sources = [(hashes.get(name), index) for name, _, index in inputs]
        hashes[node.name] = _hash([own_hash(node), features.get(node.name), sources])
    return {node.name: hashes[node.name] for node in graph.node if node.op != "NoOp"}


def _table_hashes(resources: Iterable[object]) -> Iterator[str]:
    """The tables that were filled outside the graph, from a dict or from a file."""
    for table in resources:
        if isinstance(table, tf.lookup.StaticHashTable) and hasattr(table.resource_handle, "numpy"):
            keys, values = (tensor.numpy().tolist() for tensor in table.export())
            yield _hash(sorted(zip(keys, values, strict=True)))


def _analyzer_hashes(analyzers: Iterable[Analyzer]) -> Iterator[str]:
    """The analyzers' options, such as `top_k`, which are not in the graph."""
    for analyzer in analyzers:
        options = {name: value for name, value in analyzer.options.items() if name not in _INCIDENTAL}
        plain = {name: value for name, value in options.items() if isinstance(value, int | float | str)}
        yield _hash([analyzer.kind, plain, *_analyzer_hashes(analyzer.inputs)])
