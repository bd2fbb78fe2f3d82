"""Finds the cells that stand for "missing". The draft lists them in the open, where a user can strike one out."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmill.drafting.profiles import Profile, readable_cells
from featmill.drafting.samples import Sample
from featmill.values.arrays import flags
from featmill.values.convert import convert, filled_text
from featmill.values.kinds import Kind

# In a column that is otherwise numbers or times, these can mean nothing else.
_BESIDE_NUMBERS = r"(?i)^(\?+|-+|\.+|\*+|—|–|\\N|n\.a\.?|n/?d|none|nil|missing|unknown|undefined|nat|<na>)$"
# These mean it in a column of categories too.
_BESIDE_CATEGORIES = ("?", "\\N")
# These are missing in a number column anyway. A file that has them there means the same in its other columns.
_USUAL = r"^(NA|N/A|NaN|NULL|null)$"
_MOST_CATEGORIES = 200
_MOST_SPELLINGS = 3
_HIGHEST_SENTINEL = -99
_FEWEST_SENTINELS = 3


def text_markers(sample: Sample) -> list[str]:
    found: set[str] = set()
    beside_numbers: set[str] = set()
    beside_text: set[str] = set()
    for batch in sample.batches:
        for name in batch.cells.column_names:
            if not pa.types.is_string(batch.cells[name].type):
                continue
            cells, conventions = readable_cells(batch, name), batch.conventions.of(name)
            distinct = pc.utf8_trim_whitespace(cells.unique().drop_null()).unique()
            odd, usual = (flags(pc.match_substring_regex(distinct, one)) for one in (_BESIDE_NUMBERS, _USUAL))
            if not (odd.any() or usual.any()):
                continue
            others = filled_text(distinct.filter(~odd), conventions).drop_null()
            kinds = (Kind("float"), Kind("timestamp"))
            if len(others) and any(not convert(others, kind, conventions).bad for kind in kinds):
                found.update(distinct.filter(odd).to_pylist())
                beside_numbers.update(distinct.filter(usual).to_pylist())
            else:
                beside_text.update(distinct.filter(usual).to_pylist())
                if len(distinct) <= _MOST_CATEGORIES and pc.count(distinct.filter(odd)).as_py() <= _MOST_SPELLINGS:
                    found.update(set(distinct.filter(odd).to_pylist()).intersection(_BESIDE_CATEGORIES))
    return sorted(found | (beside_numbers & beside_text))


def number_markers(profiles: list[Profile]) -> list[int]:
    """Numbers such as -999: repeated, and far below the rest in every column that has them.

    A marker holds for all columns, so one that could be a real value in any of them is not taken.
    """
    columns = [one.numbers for one in profiles if one.kind and one.kind.type in ("int", "float") and len(one.present)]
    lowest = Counter(values.min() for values in columns if (values == values.min()).sum() >= _FEWEST_SENTINELS)
    return sorted(
        int(value)
        for value, count in lowest.items()
        if value <= _HIGHEST_SENTINEL
        and re.fullmatch(r"-(9+|\d+00)" if count > 1 else r"-9+", f"{value:.17g}")
        and all(_stands_apart(value, values) for values in columns if (values == value).any())
    )


def _stands_apart(value: float, values: np.ndarray) -> bool:
    others = values[values != value].astype(np.float64)
    return not len(others) or others.min() >= 0 or others.min() - value > others.max() - others.min()
