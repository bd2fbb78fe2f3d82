"""The arguments of `load` and `numpy`, checked before anything is read."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError, model_validator

from featmill.errors import SpecError, show, suggest
from featmill.options import as_list

Target = str | list[str] | dict[str, str]
PadValue = int | float | str | bytes
_Positive = Annotated[int, Field(ge=1)]
_TAKES = {
    "label": "a feature's name, a list of names, or a mapping from head to name",
    "pad_value": "a number, a text, or a mapping from feature to those",
}
_TAKES["weight"] = _TAKES["label"]


class Reading(BaseModel):
    """What both loaders take. docs/loading.md describes each option."""

    model_config = ConfigDict(frozen=True)

    batch_size: _Positive | None = None
    shuffle: StrictBool = False
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    epochs: _Positive | None = 1
    label: Target | None = None
    weight: Target | None = None
    features: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)] | None = None
    nested: StrictBool = False
    lists: Literal["ragged", "padded"] = "ragged"
    pad_value: PadValue | dict[str, PadValue] | None = None
    decode: StrictBool = True
    raw: StrictBool = False
    drop_remainder: StrictBool = False
    pad_last_batch: StrictBool = False
    shuffle_buffer: _Positive | None = None
    cycle_length: _Positive | None = None
    block_length: _Positive | None = None
    worker_index: Annotated[int, Field(ge=0)] | None = None
    worker_count: _Positive | None = None
    map: Callable[..., Any] | None = None
    filter: Callable[..., Any] | None = None
    bucket_by: str | None = None
    bucket_boundaries: Annotated[list[_Positive], Field(min_length=1)] | None = None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Raises `SpecError` for the first mistake."""
        for name in given.keys() - cls.model_fields.keys():
            if name in TensorReading.model_fields:
                raise SpecError(f"Only `load` has the option {show(name)}; `numpy` doesn't.")
            raise SpecError(f"There is no option {show(name)}. {suggest(name, cls.model_fields)}")
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            reason = f"It takes {_TAKES[name]}" if name in _TAKES else first["msg"]
            raise SpecError(f"`{name}` can't be {show(given[name])}. {reason}.") from None

    def _has(self, name: str) -> bool:
        return bool(getattr(self, name, None) != TensorReading.model_fields[name].default)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name, other in _NEEDS:
            if self._has(name) and not self._has(other):
                raise SpecError(f"`{name}` needs `{other}` too.")
        for name, other in _CLASHES:
            if self._has(name) and self._has(other):
                raise SpecError(f"`{name}` and `{other}` don't go together. Leave one out.")
        if self.pad_value is not None and self.lists != "padded":
            raise SpecError('`pad_value` needs `lists="padded"` too.')
        if any(low >= high for low, high in pairwise(self.bucket_boundaries or [])):
            raise SpecError(f"`bucket_boundaries` must rise, but they are {self.bucket_boundaries}.")
        if self.worker[0] >= self.worker[1]:
            raise SpecError(f"`worker_index` counts from 0, so it must be below `worker_count` ({self.worker[1]}).")
        return self

    @property
    def worker(self) -> tuple[int, int]:
        """This worker's index, and the number of workers."""
        return self.worker_index or 0, self.worker_count or 1

    @property
    def map_takes_seed(self) -> bool:
        with suppress(ValueError):  # Some built-in functions have no signature.
            return self.map is not None and "seed" in inspect.signature(self.map).parameters
        return False

    def steps(self, records: int) -> int:
        """The number of batches, or of single examples, that one epoch of so many records gives."""
        size = self.batch_size or 1
        return records // size if self.drop_remainder else -(-records // size)


class TensorReading(Reading):
    """What only `load` takes."""

    deterministic: StrictBool = True
    known_length: StrictBool = True
    input_context: Any = None
    compression: Literal["GZIP", "ZLIB", ""] | None = None

    @property
    def worker(self) -> tuple[int, int]:
        if self.input_context is None:
            return super().worker
        if not hasattr(self.input_context, "input_pipeline_id"):
            raise SpecError(f"`input_context` must be a tf.distribute.InputContext, not {show(self.input_context)}.")
        return self.input_context.input_pipeline_id, self.input_context.num_input_pipelines


_OF_PARSED = ("label", "features", "nested", "lists", "pad_last_batch", "map", "filter", "bucket_by")
_NEEDS = [
    ("weight", "label"),
    ("drop_remainder", "batch_size"),
    ("pad_last_batch", "batch_size"),
    ("shuffle_buffer", "shuffle"),
    ("worker_index", "worker_count"),
    ("worker_count", "worker_index"),
    ("bucket_by", "batch_size"),
    ("bucket_by", "bucket_boundaries"),
    ("bucket_boundaries", "bucket_by"),
]
_CLASHES = [
    ("drop_remainder", "pad_last_batch"),
    ("input_context", "worker_count"),
    *(("raw", name) for name in _OF_PARSED),
]
