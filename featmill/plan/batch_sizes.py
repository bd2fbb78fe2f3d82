"""Cuts batches by the memory that steps, statistics and encoding will take for their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from featmill.columns.rows import Column, Rows
from featmill.columns.sources import Fits
from featmill.plan.feature import PlannedFeature
from featmill.plan.growth import converted_extent, source_extents, step_extents
from featmill.plan.plan import Plan
from featmill.readers.base import RawBatch
from featmill.readers.batch_cuts import cut_batch
from featmill.values.extents import Extent, PerRow, bounded_slices, measure

# What one batch may take. A unit of a table of single values stays below it, and so is not cut.
BATCH_BYTES = 256 << 20

# The working arrays for each single value of the feature in hand. `tracemalloc` shows 94 bytes for profiling floats.
_STEP_BYTES, _STATISTICS_BYTES = 32, 96
_COPIES_OF_TEXT = 3


def batches_to_validate(plan: Plan, given_split: str, batch: RawBatch) -> Iterator[RawBatch]:
    """The batch, in parts if converting its cells or running the steps makes it large."""

    @cache
    def measure_column(column: Column) -> Extent:
        return converted_extent(batch.cells[column.name], column.kind)

    checked = [*(condition.source for condition in plan.filters_of(given_split)), *plan.checks_of(given_split)]
    checked += [source for source, _ in plan.splits.sources_of(given_split)]
    courses = [source_extents(source, measure_column) for source in checked]
    for feature in plan.features_of(given_split):
        read = source_extents(feature.source, measure_column)
        courses.append([*read, *step_extents(feature, read[-1], range(len(feature.steps)), {})])
    return (part for _, part in cut_batch(batch, _memory(courses, _STEP_BYTES), BATCH_BYTES))


def batches_to_encode(
    features: Sequence[PlannedFeature], rows: Rows, fits: Fits, more_values: int = 0
) -> Iterator[tuple[slice, Rows]]:
    """Slices of validated rows for all the features' steps and statistics, and `more_values` in each record."""
    courses = [_course(feature, rows, fits, len(feature.steps)) for feature in features]
    courses.append([Extent((float(more_values),))])
    return _cut_rows(rows, _memory(courses, _STATISTICS_BYTES))


def batches_to_fit(feature: PlannedFeature, index: int, rows: Rows, fits: Fits) -> Iterator[tuple[slice, Rows]]:
    """Slices of validated rows for summarizing what the feature's step `index` is given."""
    return _cut_rows(rows, _memory([_course(feature, rows, fits, index + 1)], _STEP_BYTES))


def batches_of_records(
    own: Mapping[str, pa.Array], repeated: Mapping[str, pa.Array], row_of: np.ndarray
) -> list[slice]:
    """Slices of records, each of which has its `own` values and those of its row in `repeated`."""
    of_rows = _memory([[measure(column)] for column in repeated.values()], _STATISTICS_BYTES)
    sizes = _memory([[measure(column)] for column in own.values()], _STATISTICS_BYTES)
    sizes = sizes + (of_rows[row_of] if isinstance(of_rows, np.ndarray) else of_rows)
    return bounded_slices(sizes, len(row_of), BATCH_BYTES)


def _course(feature: PlannedFeature, rows: Rows, fits: Fits, steps: int) -> list[Extent]:
    """The extents that a feature passes through in its first `steps` steps. What is staged needs no estimate."""

    def measure_column(column: Column) -> Extent:
        return converted_extent(rows.arrays[column.key], column.kind)

    course, first = source_extents(feature.source, measure_column), 0
    if feature.staged_key in rows.arrays and steps >= feature.first_fit:
        course.append(measure(rows.arrays[feature.staged_key]))
        first = feature.first_fit
    return [*course, *step_extents(feature, course[-1], range(first, steps), fits)]


def _memory(courses: Iterable[list[Extent]], bytes_for_value: int) -> PerRow:
    """Every feature's first and last value is held at once, but only one feature is being worked on."""
    held: PerRow = 0.0
    working: PerRow = 0.0
    for course in courses:
        held = held + course[0].bytes + course[-1].bytes
        for extent in course:
            working = np.maximum(working, bytes_for_value * extent.values + _COPIES_OF_TEXT * extent.text)
    return held + working


def _cut_rows(rows: Rows, sizes: PerRow) -> Iterator[tuple[slice, Rows]]:
    slices = bounded_slices(sizes, len(rows), BATCH_BYTES) if len(rows) else []
    if len(slices) == 1:  # These rows themselves, which remember their derived columns.
        yield slices[0], rows
        return
    for place in slices:
        arrays = {key: values[place] for key, values in rows.arrays.items()}
        yield place, replace(rows, arrays=arrays, numbers=None if rows.numbers is None else rows.numbers[place])
