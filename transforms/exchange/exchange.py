"""Moves blocks between workers, by key. Every shuffle of data in a build is an `Exchange`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from featmill.staging.blocks import Block, Group, Key
from featmill.staging.job import Job
from featmill.transforms.exchange.stage import Stage

Sender = Callable[..., Iterable[tuple[Key, Block]]]


class Exchange(Stage):
    """Calls `send(element, job, *side_inputs)` for keys and blocks, and gives each key with all its blocks.

    Senders make blocks with `blocks.pack`, and receivers read them with `blocks.unpack`, one at a time. Without
    `send`, the elements are keys and blocks already.
    """

    def __init__(self, job: Job, send: Sender | None = None, *side_inputs: object) -> None:
        super().__init__(job)
        self.send = send or _as_it_is
        self.arguments = side_inputs

    def expand(self, elements: beam.PCollection[Any]) -> beam.PCollection[Group]:
        # A runner needs the key's type to encode it.
        send = beam.FlatMap(self.send, self.job, *self.arguments).with_output_types(tuple[Key, Any])
        return elements | "Send" >> send | beam.GroupByKey()


def _as_it_is(keyed: Any, job: Job) -> Iterator[tuple[Key, Block]]:
    yield keyed
