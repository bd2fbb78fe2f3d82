import pyarrow as pa
import pyarrow.parquet
import pytest

import featmill
from tests.building import build

TOKENS = ["", "a\nb", "\r", " a", "a", "a", "<featmill placeholder 1>", "日本\t"]
COLUMNS = {
    "token": TOKENS,
    "id": [2**53 + 1, 7, 7, None, -3, 7, 0, 1],
    "seconds": [1_700_000_000.0 + step for step in range(8)],
    "weight": [1.5, None, 2.5, None, 0.0, -1.0, 3.0, 4.0],
    "words": [["a"], [], ["b", "a"], ["c"], [], ["a", "a"], ["b"], ["z"]],
    "grid": [[[1], []], [], [[2, 3]], [[4]], [[]], [[5], [6]], [], [[7]]],
    "pair": [[1.0, 2.0], None, [3.0, 4.0], None, [5.0, 6.0], [7.0, 8.0], None, [9.0, 0.0]],
    "flag": [True, False] * 4,
    "kind": ["cat", "dog"] * 4,
}
FEATURES = {
    "token": {"type": "string", "steps": [{"vocabulary": {"oov_buckets": 3}}]},
    "id": {"type": "int", "steps": [{"fill": -1}, {"vocabulary": {"name": "ids/all"}}]},
    "id_float": {"from": "id", "type": "float", "optional": True},
    "nothing": {"from": "kind", "type": "bytes", "steps": [{"vocabulary": {"min_count": 99, "oov_buckets": 2}}]},
    "seconds": {"type": "float", "steps": ["zscore"]},
    "weight": {"type": "float", "optional": True},
    "words": {"type": "string", "shape": [None], "steps": [{"vocabulary": {"top_k": 2}}]},
    "grid": {"type": "int", "shape": [None, None]},
    "pair": {"type": "float", "shape": [2], "optional": True},
    "Flag/on": {"from": "flag", "type": "bool"},
    "label": {"from": "answer", "type": "string", "steps": ["label"]},
}


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Every kind of column, with awkward tokens. It is moved after its build."""
    folder = tmp_path_factory.mktemp("awkward")
    pyarrow.parquet.write_table(pa.table(COLUMNS | {"answer": ["no", "yes"] * 4}), folder / "rows.parquet")
    spec = {
        "input": {"files": str(folder / "rows.parquet")},
        "features": FEATURES,
        "labels": ["label"],
        "split": {"sizes": {"train": 1.0}},
        "output": {"shuffle": False, "serving": True},
    }
    build(spec, folder / "built")
    return featmill.open((folder / "built").rename(folder / "moved here"))
