"""Times, and the columns that `compute`, `derive` and `value` make."""

from hypothesis import strategies as st

from tests.contract.harness import FLOATS, SMALL_INTEGERS, Case, with_gaps

# Around a change of New York's clocks, around 1970, and anywhere.
TIMES = st.integers(-2, 2).map(lambda step: 1_710_054_000 + step) | st.integers(-9, 9) | st.integers(-(2**32), 2**33)
OPERANDS = {"a": with_gaps(FLOATS), "n": with_gaps(SMALL_INTEGERS)}
TYPES = {"input": {"types": {"a": "float", "n": "int"}}}


def computed(expression, type, *steps, **sections):
    feature = {"compute": expression, "type": type, "optional": True, "steps": list(steps)}
    return Case(feature, OPERANDS, TYPES | sections)


CASES = [
    *(
        Case({"type": "timestamp", "steps": [{"date_part": {"part": part, "timezone": zone}}]}, TIMES)
        for part, zone in [("hour", "America/New_York"), ("weekday", "UTC"), ("day", "UTC"), ("month", "Asia/Tokyo")]
    ),
    Case({"type": "timestamp", "optional": True, "steps": [{"date_part": "year"}]}, with_gaps(TIMES)),
    computed("(a + 0.1 + 0.2) / 3 * n", "float", {"bucketize": 6}),
    computed("a > 0.2 * n or not n == 2", "bool"),
    computed("sqrt(abs(a)) if n > 0 else max(floor(a), n, 1) / n", "float"),
    computed(
        "low + n", "int", derive={"low": {"from": "a", "type": "float", "steps": [{"fill": 0}, {"threshold": 1}]}}
    ),
]
