from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from featmill.errors import OptionError
from featmill.steps.base import Fit, RecordStep
from featmill.values.arrays import leaf_rows, list_lengths, offsets_of, places_in_lists
from featmill.values.hashing import item_tickets
from featmill.values.kinds import TOKENS, Kind

_RECORDS_IN_BATCH = 1 << 20

Skips = Annotated[int, Field(ge=0, le=1000)]


class SkipGrams(RecordStep):
    """A record for each token of a list and each of its neighbours, as `NAME/token` and `NAME/context`.

    Each token draws its reach evenly from `min_skips` to `max_skips`. It only makes training data.
    """

    keyword = "skip_grams"
    accepts = TOKENS
    fields = ("token", "context")

    min_skips: Skips = 1
    """The least reach, in tokens to either side."""
    max_skips: Skips = 5
    """The greatest reach."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_skips > self.max_skips:
            raise ValueError(f"`min_skips` ({self.min_skips}) is above `max_skips` ({self.max_skips}). Swap them.")
        return self

    def output(self, kind: Kind, fit: Fit | None) -> Kind:
        if len(kind.shape) != 1:
            raise OptionError(f"`skip_grams` takes a list, not {kind}. Put `split` before it.")
        return kind

    def _neighbours(self, lists: pa.Array, tickets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each token, how many of those before it are its contexts, and how many in all."""
        lengths = list_lengths(lists)
        draws = item_tickets(tickets, lengths, "skip_grams") % np.uint64(self.max_skips - self.min_skips + 1)
        reach, places = self.min_skips + draws.astype(np.int64), places_in_lists(lengths)
        before = np.minimum(reach, places)
        return before, before + np.minimum(reach, np.repeat(lengths, lengths) - 1 - places)

    def count(self, lists: pa.Array, tickets: np.ndarray) -> np.ndarray:
        return np.diff(offsets_of(self._neighbours(lists, tickets)[1])[offsets_of(list_lengths(lists))])

    def records(self, lists: pa.Array, tickets: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[pa.Array, ...]]]:
        tokens, row_of = lists.flatten(), leaf_rows(lists)
        before, counts = self._neighbours(lists, tickets)
        starts = offsets_of(counts)
        # Cut between tokens, not rows, so that one long row can't make a large batch.
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], _RECORDS_IN_BATCH))
        for first, stop in pairwise([*cuts, len(tokens)]):
            centres = np.repeat(np.arange(first, stop), counts[first:stop])
            distances = places_in_lists(counts[first:stop]) - before[centres]
            yield row_of[centres], (tokens.take(centres), tokens.take(centres + distances + (distances >= 0)))
