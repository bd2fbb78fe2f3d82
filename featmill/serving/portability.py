"""Finds the ops of a graph that a new process, which has imported only TensorFlow, could not run."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

# Each holds only a token of a Python function, which means nothing in another process.
_PYTHON_OPS = {"PyFunc": "tf.numpy_function", "PyFuncStateless": "tf.numpy_function", "EagerPyFunc": "tf.py_function"}
_OR_NO_GRAPH = "or set `output.serving: false` to build without a serving graph."


class UnportableOp(NamedTuple):
    """`node` is the op in the outermost graph, or the call or the branch there that holds it."""

    node: str
    complaint: str


def unportable_ops(graph: GraphDef) -> Iterator[UnportableOp]:
    """Yields such ops at any depth of functions, loops and branches."""
    for node, op in _ops(graph):
        if op in _PYTHON_OPS:
            found = f"the op {op} ({_PYTHON_OPS[op]}) calls Python code, which a saved graph can't hold"
            yield UnportableOp(node, f"{found}. Write it with TensorFlow's ops or as steps, {_OR_NO_GRAPH}")
        elif not _is_built_in(op) and not _is_text_op(op):
            found = f"the op {op} is neither TensorFlow's nor tensorflow_text's, so a new process can't load it"
            yield UnportableOp(node, f"{found}. Write it with their ops, {_OR_NO_GRAPH}")


def python_calls(graph: GraphDef) -> list[str]:
    """Returns the functions of TensorFlow by which the graph calls Python code."""
    return [_PYTHON_OPS[op] for _, op in _ops(graph) if op in _PYTHON_OPS]


def has_text_ops(graph: GraphDef) -> bool:
    """Returns whether `tensorflow_text` must be imported before the graph is loaded."""
    return any(not _is_built_in(op) and _is_text_op(op) for _, op in _ops(graph))


def _is_built_in(op: str) -> bool:
    return hasattr(tf.raw_ops, op) or op.startswith("Xla")


def _is_text_op(op: str) -> bool:
    """tensorflow_text keeps each library of ops that it has loaded as `gen_*` in one of its modules."""
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("tensorflow_text.") and module)
    libraries = (value for module in modules for name, value in vars(module).items() if name.startswith("gen_"))
    return op.startswith("TFText>") or any(hasattr(library, op) for library in libraries)


def _ops(graph: GraphDef) -> Iterator[tuple[str, str]]:
    """Yields the type of each op, at any depth of functions, after the name of the outermost node that leads to it."""
    unvisited = {function.signature.name: function.node_def for function in graph.library.function}
    functions = set(unvisited)

    def types_in(nodes: Iterable[NodeDef]) -> Iterator[str]:
        for node in nodes:
            if node.op not in functions:
                yield node.op
            for name in (node.op, *called_functions(node)):
                yield from types_in(unvisited.pop(name, ()))

    for node in graph.node:
        yield from ((node.name, op) for op in types_in([node]))
    while unvisited:
        name, nodes = unvisited.popitem()
        yield from ((name, op) for op in types_in(nodes))


def called_functions(node: NodeDef) -> list[str]:
    """Returns the names of a call's function, a loop's body or a condition's branches."""
    attributes = (node.attr[key] for key in sorted(node.attr))
    return [function.name for value in attributes for function in (value.func, *value.list.func) if function.name]
