"""Reads the tokens that a vocabulary's `include` names."""

import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from cachetools import LRUCache, cached
from pydantic import ValidationError

from featmill.errors import BadData, DataError, show
from featmill.plan.feature import PlannedFeature
from featmill.readers.base import InputFile, RawBatch
from featmill.readers.input_reader import InputReader
from featmill.readers.listing.lake_tables import delta_entry, live_files
from featmill.readers.listing.units import WorkUnit
from featmill.spec.inputs import ReaderOptions
from featmill.spec.model import Spec, spec_error
from featmill.spec.yaml_text import Where
from featmill.steps.base import Context, ValueStep
from featmill.steps.text import Lower, Normalize, Replace
from featmill.steps.vocabulary import Include, Vocabulary
from featmill.storage.base import Files
from featmill.values.arrays import flags, plain, whole
from featmill.values.convert import convert
from featmill.values.kinds import ARROW_TYPES, Kind, TypeName

_BATCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`cleaning` are the steps that the feature's own text passes through, without which no token would match."""

    include: Include
    options: ReaderOptions
    type: TypeName
    cleaning: tuple[ValueStep, ...]
    where: Where

    def listed(self, files: Files) -> tuple[InputFile, ...]:
        """Returns its files. Raises `DataError` if there is none."""
        found = []
        for pattern in self.include.files:
            if not (matches := files.match(pattern)):
                raise DataError(f"no file matches {pattern}. Paths in a spec start from its folder.")
            found += live_files(pattern, matches, self.options, files)
        return tuple(
            InputFile(file.path, file.name, file.size, file.modified, "", index, delta=delta_entry(file))
            for index, file in enumerate(found)
        )

    @cached(LRUCache(maxsize=4), key=lambda self, files: self, lock=threading.Lock())
    def tokens(self, files: Files) -> pa.Array:
        """Returns the distinct tokens."""
        reader = InputReader(files, self.options, {self.include.column: [Kind(self.type)]})
        batches = reader.batches(WorkUnit(self.listed(files)), _BATCH_BYTES)
        tokens = pa.chunked_array(map(self._tokens_of, batches), ARROW_TYPES[self.type]).unique()
        if not len(tokens):
            found = f"{self.include.files[0]} has no value in the column {show(self.include.column)}"
            raise BadData(f"{found}. Check the vocabulary's `include`.")
        for step in self.cleaning:
            tokens = plain(step.run(tokens, Context(Kind(self.type), files))[0]).unique()
        return tokens

    def _tokens_of(self, batch: RawBatch) -> pa.Array:
        name, broken = self.include.column, whole(batch.places["broken"])
        for row in np.flatnonzero(flags(broken.is_valid()))[:1]:
            raise _bad_row(batch, row, broken[row].as_py())
        converted = convert(batch.cells[name], Kind(self.type), batch.conventions.of(name))
        for reason, mask in converted.bad.items():
            row = int(mask.argmax())
            raise _bad_row(batch, row, f"{show(batch.cells[name][row].as_py())} in {show(name)} is {reason}")
        return plain(converted.values).drop_null().unique()


def plan_catalogues(spec: Spec, features: list[PlannedFeature]) -> dict[str, Catalogue]:
    """Returns the catalogue of each fit that has one, by the fit's key."""
    catalogues: dict[str, Catalogue] = {}
    for feature in features:
        cleaning: tuple[ValueStep, ...] = ()
        for planned in feature.steps:
            if isinstance(planned.step, Lower | Normalize | Replace):
                cleaning += (planned.step,)
            elif planned.kind.type != "string":
                cleaning = ()
            if isinstance(planned.step, Vocabulary) and (include := planned.step.include):
                where = (*planned.where, "vocabulary", "include")
                catalogue = Catalogue(
                    include, _reader_options(spec, include, where), planned.kind.type, cleaning, where
                )
                catalogues = dict.fromkeys(planned.fit_keys, catalogue) | catalogues
    return catalogues


def _reader_options(spec: Spec, include: Include, where: Where) -> ReaderOptions:
    try:
        return ReaderOptions.model_validate(include.options)
    except ValidationError as error:
        raise spec_error(spec, (*where, "options"), error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _bad_row(batch: RawBatch, row: int, found: str) -> BadData:
    where = f"{batch.places['path'][row].as_py()}, record {batch.places['record'][row]}"
    return BadData(f"{where}: {found}. Fix the row, or give the vocabulary's `include` reader `options`.")
