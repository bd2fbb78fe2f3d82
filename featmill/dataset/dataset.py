"""`featmill.open`, and the data set that it gives."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from featmill.errors import SpecError, show, suggest
from featmill.manifest.contents import SCHEMA, Manifest, kind_from_facts
from featmill.manifest.stored import DatasetFiles
from featmill.vocabulary.storage import read_token_ids
from featmill.vocabulary.vocabulary import Vocabulary

if TYPE_CHECKING:
    from featmill.serving.inverse.function import Inverse


class Dataset:
    """A data set that featmill has built. Get one from `featmill.open` or `featmill.build`.

    It stays the data set that was opened: once a build has replaced that, whatever needs a file raises `DataError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.stored = DatasetFiles.at(path)
        self._manifest = self.stored.manifest
        self._vocabularies: dict[str, Vocabulary] = {}

    @property
    def path(self) -> str:
        return self.stored.path

    @property
    def manifest(self) -> Manifest:
        """The content of `manifest.json`."""
        return self._manifest

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each split."""
        return {name: split["records"] for name, split in self._manifest["splits"].items()}

    @cached_property
    def schema(self) -> Any:
        """The records' `Schema`, a TensorFlow Metadata message."""
        from featmill.shards.schema import parse_schema

        return parse_schema(self.stored.read(SCHEMA).decode())

    def files(self, split: str = "train") -> list[str]:
        """The paths of a split's shards, in order."""
        shards = named(self._manifest["splits"], split, "split")["shards"]
        return self.stored.paths([shard["path"] for shard in shards])

    def vocabulary(self, name: str) -> Vocabulary:
        """A vocabulary by its `name`, which by default is that of its feature."""
        if name not in self._vocabularies:
            facts = named(self._manifest["vocabularies"], name, "vocabulary")
            with self.stored.open(facts["parquet"]) as file:
                self._vocabularies[name] = Vocabulary(read_token_ids(name, facts, file))
        return self._vocabularies[name]

    def classes(self, feature: str) -> list[Any]:
        """The class that each id of a `label` step stands for."""
        labelled = {name: facts for name, facts in self._manifest["features"].items() if "classes" in facts}
        return list(kind_from_facts(named(labelled, feature, "feature with classes named")).classes or ())

    def serving_fn(
        self, *, decode: bool = True, lists: str = "ragged", pad_value: Any = None, nested: bool = False
    ) -> Any:
        """A function from a dict of raw columns to a batch of features, as `load` gives it with the same options."""
        from featmill.serving.function import load

        return load(self.stored, decode=decode, lists=lists, pad_value=pad_value, nested=nested)

    def inverse(self, feature: str) -> "Inverse":
        """A function that takes the feature's values back to raw numbers, or its ids to classes or tokens."""
        from featmill.serving.inverse.function import Inverse

        return Inverse(self.stored, feature)

    def load(self, split: str | Sequence[str] = "train", *arguments: Any, **options: Any) -> Any:
        """The same as `featmill.load` on this data set."""
        from featmill.loading.load import load

        return load(self, split, *arguments, **options)

    def numpy(self, split: str | Sequence[str] = "train", *arguments: Any, **options: Any) -> Any:
        """Batches of NumPy arrays, read without TensorFlow. The arguments are those of `load`, bar hooks and buckets.

        The result can be iterated many times, with a new shuffle each time, and has a `len`.
        """
        from featmill.loading.numpy_batches import load_numpy

        return load_numpy(self.stored, split, *arguments, **options)

    def __repr__(self) -> str:
        return f"<Dataset {self.path!r}: {', '.join(f'{name} {count:,}' for name, count in self.splits.items())}>"


def named(entries: dict[str, Any], name: str, noun: str) -> Any:
    if name not in entries:
        raise SpecError(f"The data set has no {noun} {show(name)}. {suggest(name, entries)}")
    return entries[name]


def open(path: str | os.PathLike[str]) -> Dataset:
    """Opens the data set in a folder. Raises `DataError` if there is none, or it is damaged or of a newer format."""
    return Dataset(path)
