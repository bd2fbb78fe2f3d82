"""A generated table with the columns of the Chicago taxi trips, for checkouts that lack the public data."""

import numpy as np
import pandas as pd

FEATURES = {
    "fare": {"type": "float", "steps": ["log1p", "zscore"]},
    "trip_seconds": {"type": "int", "steps": [{"fill": {"with": "median"}}, "zscore"]},
    "dropoff_latitude": {"type": "float", "optional": True, "steps": [{"bucketize": 10}]},
    "pickup_area": {"from": "pickup_community_area", "type": "int", "steps": [{"fill": -1}, "vocabulary"]},
    "company": {"type": "string", "steps": [{"fill": "none"}, {"vocabulary": {"top_k": 5, "oov_buckets": 3}}]},
}


def trips(rows=600):
    """Every column but `fare` has missing values."""
    random = np.random.default_rng(0)
    columns = {
        "trip_seconds": pd.Series(random.integers(0, 3600, rows), dtype="Int64"),
        "dropoff_latitude": pd.Series(random.normal(41.9, 0.05, rows).round(6)),
        "pickup_community_area": pd.Series(random.integers(1, 15, rows), dtype="Int64"),
        "company": pd.Series([f"Cabs, No. {rank % 12}" for rank in random.zipf(1.5, rows)]),
    }
    frame = pd.DataFrame({name: values.mask(random.random(rows) < 0.1) for name, values in columns.items()})
    return frame.assign(fare=random.lognormal(2, 1, rows).round(2))
