import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmill.values.hashing import mix
from tests.splits.dividing import rank


def batches_of(groups, values, batch_rows):
    columns = (mix(np.array(groups)), np.array(values, np.int64))
    return [tuple(one[start : start + batch_rows] for one in columns) for start in range(0, len(groups), batch_rows)]


@given(
    rows=st.lists(st.tuples(st.integers(0, 6), st.integers(-4, 4)), min_size=1, max_size=120),
    batch_rows=st.integers(1, 50),
    range_rows=st.integers(1, 40),
)
def test_ranks_are_those_of_pandas(rows, batch_rows, range_rows):
    frame = pd.DataFrame(rows, columns=["group", "value"])
    ranks, census, _ = rank(batches_of(frame["group"], frame["value"], batch_rows), range_rows)
    found = {
        name: np.concatenate([getattr(one, name) for one in ranks]).tolist() for name in ("rank", "middle", "size")
    }
    values = frame.groupby("group")["value"]
    assert found["rank"] == (values.rank(method="first") - 1).tolist()
    assert found["middle"] == ((values.rank(method="average") - 1) // 1).tolist()
    assert found["size"] == values.transform("size").tolist()
    assert dict(zip(census.sizes, census.groups, strict=True)) == values.size().value_counts().to_dict()


ROWS = 200_000


@pytest.mark.parametrize(
    ("groups", "values"),
    [
        pytest.param(np.zeros(ROWS, int), np.arange(ROWS), id="one huge group"),
        pytest.param(np.arange(ROWS) // 2, np.arange(ROWS), id="many small groups"),
        pytest.param(np.zeros(ROWS, int), np.zeros(ROWS, int), id="one huge tie"),
        pytest.param(np.arange(ROWS) * (np.arange(ROWS) % 2), np.arange(ROWS) ** 2, id="both"),
    ],
)
def test_no_range_grows_with_the_rows(groups, values):
    _, census, keys_in_range = rank(batches_of(groups, values, 20_000), range_rows=5_000)
    assert max(keys_in_range) < 1.6 * 5_000
    assert census.sizes @ census.groups == ROWS
