"""A vocabulary's `include`."""

import pyarrow as pa
import pyarrow.parquet
import pytest

from featmill import SpecError
from tests.building import AS_GIVEN, build, column, write


def spec(tmp_path, catalogue="name\nd\nB\nc\n\nb\n", steps=("lower",), type="string", rows="A a a b e e f", **options):
    include = {"files": write(tmp_path / "catalogue.csv", catalogue), "column": "name"} | options.pop("include", {})
    feature = {"type": type, "steps": [*steps, {"vocabulary": {"include": include, **options}}]}
    files = write(tmp_path / "rows.csv", "\n".join(["x", *rows.split()]))
    return AS_GIVEN | {"input": {"files": files}, "features": {"x": feature}}


def test_its_tokens_get_ids_by_their_counts_whatever_the_limits(tmp_path):
    data = build(spec(tmp_path, min_count=2, top_k=1, reserved=["c"]), tmp_path / "out", fit_group_bytes=1)
    vocabulary = data.vocabulary("x")
    assert (vocabulary.tokens, vocabulary.counts) == (["c", "a", "b", "d"], [0, 3, 1, 0])
    assert column(data, "x") == [1, 1, 1, 2, 4, 4, 4]


def test_extend_adds_those_of_a_new_catalogue_and_moves_no_id(tmp_path):
    old = build(spec(tmp_path, "name\n7\n", (), "int", "1 1 2"), tmp_path / "old")
    pyarrow.parquet.write_table(pa.table({"name": [7, 8]}), tmp_path / "new.parquet")
    new = spec(tmp_path, "", (), "int", "1", include={"files": tmp_path / "new.parquet"})
    data = build(new | {"fitted": {"dataset": old.path, "extend": True}}, tmp_path / "new")
    assert data.vocabulary("x").tokens == [1, 2, 7, None, 8]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"include": {"files": "absent.csv"}}, "no file matches"),
        ({"include": {"column": "names"}}, "'names'.*Did you mean 'name'"),
        ({"include": {"options": {"encodng": "latin-1"}}}, "Did you mean 'encoding'"),
        ({"catalogue": "name\n1\nx\n", "type": "int", "steps": ()}, "catalogue.csv, record 2: 'x' in 'name' is not"),
        ({"catalogue": "name\n"}, "has no value in the column 'name'"),
    ],
)
def test_a_bad_catalogue_is_refused_before_any_work(tmp_path, given, message):
    with pytest.raises(SpecError, match=rf"vocabulary\.include.*{message}"):
        build(spec(tmp_path, **given), tmp_path / "out")
