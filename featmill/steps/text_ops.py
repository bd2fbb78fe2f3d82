"""What the text steps share: the optional library of TensorFlow ops, and running a TensorFlow form in the build."""

import importlib.util
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from featmill.errors import OptionError, SpecError
from featmill.steps.base import Tensor

_MISSING = "needs the library tensorflow-text. Install it with: pip install 'featmill[text]'"


def require_text_ops(keyword: str) -> None:
    """Checks for the library without the seconds that importing it takes."""
    if importlib.util.find_spec("tensorflow_text") is None:
        raise OptionError(f"`{keyword}` {_MISSING}")


def tensorflow_text() -> Any:
    """Imports the library, which also lets TensorFlow load a graph that holds its ops."""
    try:
        import tensorflow_text
    except ImportError:
        raise SpecError(f"A `wordpiece` or `normalize` step {_MISSING}") from None
    return tensorflow_text


def text_tensor(texts: pa.Array) -> Tensor:
    """There must be no nulls."""
    import tensorflow as tf

    return tf.constant(texts.cast(pa.binary()).to_numpy(zero_copy_only=False), tf.string)


def with_tensorflow_where(
    texts: pa.Array, pattern: str, form: Callable[[Tensor], Tensor], otherwise: pa.Array
) -> pa.Array:
    """`form` of each text in which `pattern` occurs. TensorFlow is imported only if there is one."""
    chosen = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not chosen.true_count:
        return otherwise
    results = pa.array(form(text_tensor(texts.filter(chosen))).numpy(), pa.binary()).cast(pa.string())
    return pc.replace_with_mask(otherwise, chosen, results)
