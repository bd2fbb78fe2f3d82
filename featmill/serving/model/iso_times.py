"""Reads times from ISO 8601 text inside a graph, as the build reads them."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from featmill.errors import show
from featmill.serving.feeding import trimmed, without
from featmill.serving.inputs import ServingInput
from featmill.values.tensors import Tensor, Tensors
from featmill.values.time_counts import DAY

_ZONE = r"(?:[Zz]|([+-])(\d\d)(?::?(\d\d))?)?"
_ISO = rf"(\d{{4}})-?(\d\d)-?(\d\d)(?:[Tt ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)? ?{_ZONE})?"
# The parts as nine numbers. One that is absent is 0, and the zone's sign is 1 or -1.
_PARTS = r"\1 \2 \3 0\4 0\5 0\6 \71 0\8 0\9"
# The years 1973 to 2286. Fewer digits could be a date, and more could be milliseconds.
_SECONDS = r"\d{9,10}"
_DAYS_IN_MONTH = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162


def read_times(texts: Tensors, column: ServingInput) -> Tensors:
    """Returns seconds since 1970. Empty text and the input's markers are missing, and other text fails the graph."""
    cells = trimmed(texts.leaves)
    markers = sorted({"", *(marker for of_file in column.conventions for marker in of_file.missing)})
    texts = without(texts, tf.reduce_any(tf.equal(cells[:, None], markers), axis=1))
    seconds, is_time = _parse(cells)
    wrong = tf.boolean_mask(cells, texts.known & ~is_time)
    complaint = f"The column {show(column.column)} takes ISO 8601 times, such as 2024-03-10T07:30:00Z, but has:"
    tf.Assert(tf.size(wrong) == 0, [complaint, wrong])
    is_marker = tf.reduce_any(tf.equal(seconds[:, None], tf.constant(column.markers, tf.int64)), axis=1)
    return without(replace(texts, leaves=seconds), is_marker)


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def _parse(cells: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the seconds, and which cells are times. One function for all columns, so a graph holds its ops once."""
    is_count = tf.strings.regex_full_match(cells, _SECONDS)
    is_iso = tf.strings.regex_full_match(cells, _ISO)
    spaced = tf.strings.regex_replace(tf.where(is_iso, cells, "1970-01-01"), rf"\A{_ISO}\z", _PARTS)
    parts = tf.reshape(tf.strings.to_number(tf.strings.split(spaced, " ").flat_values, tf.int64), [-1, 9])
    year, month, day, hour, minute, second, sign, zone_hour, zone_minute = tf.unstack(parts, axis=1)

    leap_day = tf.cast((year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0)), tf.int64)
    index = tf.clip_by_value(month - 1, 0, 11)
    last_day = tf.gather(_DAYS_IN_MONTH, index) + leap_day * tf.cast(month == 2, tf.int64)
    exists = (year > 0) & (index == month - 1) & (day >= 1) & (day <= last_day)
    exists &= (hour < 24) & (minute < 60) & (second <= 60) & (zone_hour < 24) & (zone_minute < 60)

    years = year - 1
    days = years * 365 + years // 4 - years // 100 + years // 400 - _DAYS_BEFORE_1970
    days += tf.gather(np.cumsum(_DAYS_IN_MONTH) - _DAYS_IN_MONTH, index) + leap_day * tf.cast(month > 2, tf.int64)
    minutes = hour * 60 + minute - sign * (zone_hour * 60 + zone_minute)
    seconds = (days + day - 1) * DAY + minutes * 60 + second
    counts = tf.strings.to_number(tf.where(is_count, cells, "0"), tf.int64)
    return tf.where(is_count, counts, seconds), is_count | (is_iso & exists)
