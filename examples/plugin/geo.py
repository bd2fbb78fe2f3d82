"""A step of one's own, for trips.yaml.

featmill build examples/plugin/trips.yaml -o out/trips
"""

import math
from types import ModuleType
from typing import TypeVar

import numpy as np

import featmill

EARTH_KM = 6371.0
Column = TypeVar("Column")  # A NumPy array, or a tensor.


class KilometresTo(featmill.Step):
    """The distance from a latitude, and the longitude in `with`, to a fixed place."""

    keyword = "km_to"
    accepts = ("float",)
    result_type = "float"

    place: tuple[float, float]

    def apply(self, latitude: Column, longitude: Column) -> Column:
        return self._haversine(latitude, longitude, np)

    def serve(self, latitude: Column, longitude: Column) -> Column:
        import tensorflow as tf  # Here, since a build imports this file in processes that need no TensorFlow.

        return self._haversine(latitude, longitude, tf)

    def _haversine(self, latitude: Column, longitude: Column, library: ModuleType) -> Column:
        here = [degrees * (math.pi / 180) for degrees in (latitude, longitude)]
        there = [math.radians(degrees) for degrees in self.place]
        north, east = (library.sin((one - other) / 2) for one, other in zip(here, there, strict=True))
        squared = north**2 + library.cos(here[0]) * math.cos(there[0]) * east**2
        return 2 * EARTH_KM * library.asin(library.sqrt(squared))
