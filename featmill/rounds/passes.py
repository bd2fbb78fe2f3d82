"""Orders rounds into passes over the rows, and applies them to one batch."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from graphlib import TopologicalSorter
from typing import Any, Self

import pyarrow as pa

from featmill.readers.base import RawBatch
from featmill.rounds.base import Added, ExchangedRound, LocalRound, Report, Round, Table
from featmill.rounds.typed_batch import TypedBatch
from featmill.storage.base import Files

# The rounds' figures, by the name of the round and of the figure.
Counts = Counter[tuple[str, str]]


@dataclass(frozen=True)
class Pass:
    """Exchanged rounds that need nothing of each other and so travel together, and the local ones that follow."""

    exchanged: list[ExchangedRound[Any]] = field(default_factory=list)
    local: list[LocalRound] = field(default_factory=list)


@dataclass(frozen=True)
class Rounds:
    """`first` are the local rounds that run as the input is read. `needed` has the rounds of each given split."""

    first: list[LocalRound]
    passes: list[Pass]
    needed: Mapping[str, set[Round]]

    @classmethod
    def ordered(cls, rounds: Sequence[Round], used: Mapping[str, Iterable[str]]) -> Self:
        """Takes the names of the columns that each given split uses, and leaves out the rounds that none needs.

        A round that gives no column comes after all others. Raises `graphlib.CycleError` for a circle.
        """
        givers = {name: one for one in rounds for name in one.gives}

        def needed_for(names: Iterable[str], start: Iterable[Round], split: str) -> set[Round]:
            found, left = set(), [*start, *(givers[name] for name in names if name in givers)]
            while left:
                if (one := left.pop()) not in found:
                    found.add(one)
                    left += [givers[column.name] for column in one.columns_of(split) if column.name in givers]
            return found

        earlier = {one: [givers[read.name] for read in one.columns() if read.name in givers] for one in rounds}
        TopologicalSorter(earlier).prepare()
        last = [one for one in rounds if not one.gives]
        needed: dict[str, set[Round]] = {}
        in_use: set[Round] = set()
        for _ in range(len(rounds) + 1):  # What one split needs may need the rows of another, and so on.
            everywhere = [*last, *(one for one in in_use if one.needs_all_rows)]
            needed = {split: needed_for(names, everywhere, split) for split, names in used.items()}
            in_use = in_use.union(*needed.values())
        earlier |= {one: [other for other in rounds if other.gives] for one in last}
        passes, done_in = [Pass()], dict[Round, int]()
        for one in filter(in_use.__contains__, TopologicalSorter(earlier).static_order()):
            done_in[one] = _place(one, max((done_in.get(other, 0) for other in earlier[one]), default=0), passes)
        return cls(passes[0].local, passes[1:], needed)

    @cached_property
    def by_name(self) -> dict[str, Round]:
        """All of them, in the order in which they run."""
        later = (one for each in self.passes for one in (*each.exchanged, *each.local))
        return {one.name: one for one in (*self.first, *later)}

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tables beside the input, by the names of their rounds."""
        return {one.name: one.table for each in self.passes for one in each.exchanged if one.table}

    @cached_property
    def gives(self) -> set[str]:
        return {name for one in self.by_name.values() for name in one.gives}

    def runs_on(self, one: Round, given_split: str) -> bool:
        return not one.gives or one in self.needed[given_split]

    def of(self, given_split: str) -> list[Round]:
        return [one for one in self.by_name.values() if self.runs_on(one, given_split)]

    def reports(self, counts: Counts) -> Iterator[Report]:
        for name, one in self.by_name.items():
            yield one.report(Counter({figure: count for (of, figure), count in counts.items() if of == name}))

    def apply_first(self, batch: RawBatch, given_split: str, files: Files) -> Iterator[tuple[RawBatch, Counts]]:
        """Yields the rows of a batch that was just read, after the `first` rounds."""
        return self.apply(self.first, batch, partial(TypedBatch, files=files, given_split=given_split))

    def apply(
        self,
        rounds: Sequence[Round],
        batch: RawBatch,
        typed: Callable[[RawBatch], TypedBatch],
        answers: Mapping[str, pa.Table] | None = None,
    ) -> Iterator[tuple[RawBatch, Counts]]:
        """Yields the batch's rows after those of the rounds that it needs. `answers` are by the rounds' names."""
        if not rounds:
            yield batch, Counts()
            return
        one, given = rounds[0], typed(batch)
        results: Iterable[Added] = [Added(batch)]
        if self.runs_on(one, given.given_split):
            if isinstance(one, ExchangedRound):
                results = one.add(given, (answers or {}).get(one.name))
            elif isinstance(one, LocalRound):
                results = one.apply(given)
        for added in results:
            own = counts_of(one.name, added.counts)
            for later, counts in self.apply(rounds[1:], added.batch, typed, answers):
                yield later, own + counts
                own = Counts()


def counts_of(name: str, counts: Mapping[str, int]) -> Counts:
    return Counts({(name, figure): int(count) for figure, count in counts.items()})


def _place(one: Round, ready_after: int, passes: list[Pass]) -> int:
    """Puts the round into the first pass that can take it, and returns that one's index."""
    if isinstance(one, LocalRound):
        passes[ready_after].local.append(one)
        return ready_after
    if not isinstance(one, ExchangedRound):
        raise TypeError(f"{one.name} is neither local nor exchanged.")
    index = ready_after + 1
    while index < len(passes) and one.may_cut and any(other.may_cut for other in passes[index].exchanged):
        index += 1
    if index == len(passes):
        passes.append(Pass())
    passes[index].exchanged.append(one)
    passes[index].exchanged.sort(key=lambda other: other.may_cut)  # Answers are for the batch as it was sent.
    return index
