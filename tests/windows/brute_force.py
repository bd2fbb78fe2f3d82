"""Windows by a loop over rows and events, in exact arithmetic, written from the words of the spec's reference.

It shares no code with featmill. A window is the dict that a spec would hold. A row is a dict, with None for what is
missing and times as ints, floats or Fractions of seconds. A `where` is run as Python.
"""

import math
import statistics
from fractions import Fraction
from functools import cache

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
AGGREGATES = ("count", "age", "sum", "mean", "min", "max", "std", "distinct", "newest", "oldest", "list")


class TwoInOneSlot(Exception):
    pass


@cache
def length(duration):
    text = str(duration)
    return Fraction(text[:-1]) * SECONDS[text[-1]] if text[-1] in SECONDS else Fraction(text)


def meets(where, row):
    try:
        return where is None or bool(eval(where, {}, dict(row)))
    except TypeError:  # A missing value.
        return False


def window_columns(window, rows, table=None):
    """Returns each column's value for each row. The events are the rows, or those of `table`."""
    return {name: [value for value, _ in found] for name, found in _columns(window, rows, table).items()}


def reaches(window, rows, table=None):
    """Returns the latest time that each `next` column looks at for each row."""
    columns = _columns(window, rows, table).items()
    return {name: [reach for _, reach in found] for name, found in columns if "next" in window["columns"][name]}


def _columns(window, rows, table):
    per = window.get("per", [])
    per = per if isinstance(per, dict) else {name: name for name in per}
    events = []
    for place, event in enumerate(rows if table is None else table):
        key, time = [event[name] for name in per.values()], event[window.get("known_at", window["order_by"])]
        if None not in key and time is not None and meets(window.get("where"), event):
            events.append((time + length(window.get("delay", 0)), place, key, event))
    events.sort(key=lambda event: event[:2])
    if "every" in window:
        slots = [(*key, time // length(window["every"])) for time, _, key, _ in events]
        if len(set(slots)) < len(slots):
            raise TwoInOneSlot
    last_of_all = events[-1][0] if events else None
    may_be_own = table is not None or (window.get("ties") == "include" and "known_at" not in window)

    results = {name: [] for name in window["columns"]}
    for place, row in enumerate(rows):
        key, now = [row[name] for name in per], row[window["order_by"]]
        of_key = [
            (time, at, event) for time, at, other, event in events if other == key and (may_be_own or at != place)
        ]
        for name, column in window["columns"].items():
            if None in key or now is None:
                results[name].append((None, None))
                continue
            met = [event for event in of_key if meets(column.get("where"), event[2])]
            seen, slots = _in_sight(window, column, now, place, met)
            value = _result(window, column, now, seen, slots)
            if "next" in column and "within" in column:
                reach = now + length(column["within"])
                value = None if last_of_all is None or reach > last_of_all else value
            else:
                ends = [time for time, _ in seen[-1:]] + [slot * length(window["every"]) for slot in (slots or [])[-1:]]
                reach = max(ends, default=None)
            results[name].append((value, reach))
    return results


def _in_sight(window, column, now, place, events):
    """Returns the (time, event) that a row looks at, oldest first, and its slots if their number is fixed."""
    ties, ahead = window.get("ties", "exclude"), "next" in column
    count = column.get("next", column.get("last", "all"))
    seen = []
    for time, at, event in events:
        is_past = time < now or (time == now and (ties == "include" or (ties == "input_order" and at < place)))
        is_future = time > now or (time == now and ties == "input_order" and at > place)
        if "every" in window and time // length(window["every"]) == now // length(window["every"]):
            is_past, is_future = is_past and ties == "include", False
        if "within" in column:
            is_past &= time >= now - length(column["within"])
            is_future &= time <= now + length(column["within"])
        if is_future if ahead else is_past:
            seen.append((time, event))
    if "every" not in window:
        return seen if count == "all" else seen[:count] if ahead else seen[-count:], None
    step = length(window["every"])
    newest = now // step - (ties != "include")
    if count == "all" and "list" in column:
        count = int(length(column["within"]) / step) + (ties == "include" and not ahead)
    if count == "all":
        return seen, None
    first = int(now // step + 1 if ahead else newest - count + 1)
    slots = list(range(first, first + count))
    return [(time, event) for time, event in seen if time // step in slots], slots


def _result(window, column, now, seen, slots):
    (aggregate,) = (key for key in column if key in AGGREGATES)
    values = [True if aggregate in ("count", "age") else event[column[aggregate]] for _, event in seen]
    present = [value for value in values if value is not None]
    if len(present) < column.get("min_count", 0):
        return None
    if slots:
        by_slot = {time // length(window["every"]): value for (time, _), value in zip(seen, values, strict=True)}
        values = [by_slot.get(slot) for slot in slots]
    match aggregate:
        case "count":
            return len(seen)
        case "age":
            return min((abs(time - now) for time, _ in seen), default=None)
        case "list":
            return values
        case "newest" | "oldest":
            return values[-1 if aggregate == "newest" else 0] if values else None
        case "distinct":
            return len(set(present))
        case "min" | "max":
            return (min if aggregate == "min" else max)(present, default=None)
        case "sum" if not any(isinstance(value, float) for value in present):
            return sum(present)
    if not present:
        return None
    if infinite := [value for value in present if math.isinf(value)]:
        return math.nan if aggregate == "std" else sum(infinite)
    exact = [Fraction(value) for value in present]
    if aggregate == "std":
        return statistics.pstdev(exact)
    return float(sum(exact) / (len(exact) if aggregate == "mean" else 1))
