"""What every summary can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self


class Summary(ABC):
    """What some rows say about a feature, in a form that merges with what other rows say."""

    # The memory that merging takes for each distinct value, over that of counting it. It gets as many more groups.
    bulk: ClassVar[int] = 1

    @classmethod
    @abstractmethod
    def merge(cls, summaries: Iterable[Self]) -> Self:
        """The summary of all their rows. It takes one or more, and holds only a few at a time."""

    def divide(self, groups: int, batch: int) -> Iterator[tuple[int, Self]]:
        """Deals this batch's summary out to groups, which are merged apart before they are merged together."""
        yield batch % groups, self

    @classmethod
    def merge_groups(cls, groups: Iterable[Self]) -> Self:
        """Merges the merged groups of `divide`."""
        return cls.merge(groups)
