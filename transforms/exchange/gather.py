"""Brings a small collection together on one worker."""

from typing import Any

import apache_beam as beam


class Gather(beam.PTransform):
    """Gives one list of all the elements, in no particular order; an empty one if there are none."""

    def expand(self, elements: beam.PCollection[Any]) -> beam.PCollection[list[Any]]:
        once = elements.pipeline | beam.Impulse()
        return once | "List" >> beam.Map(_listed, beam.pvalue.AsIter(elements))


def _listed(_: bytes, elements: Any) -> list[Any]:
    return list(elements)
