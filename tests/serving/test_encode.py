"""`data.encode` and `Vocabulary.lookup`, against the records of builds."""

import csv
import io
import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import featmill
from featmill import SpecError
from featmill.dataset import encoding
from featmill.vocabulary.tokens import TokenIds
from tests.building import AS_GIVEN, ROOT, build, write
from tests.serving.conftest import COLUMNS
from tests.serving.encoding import assert_same_batch, encoded_elsewhere

ORDERS = """\
card,time,shop,price,tip,a,b,note,kind
A,2024-03-01 10:00,1,10.5,1,x,y,İSTANBUL Unable!,good
A,2024-03-01 10:30,2,20,NA,x,,ΟΔΟΣ cafe\u0301,bad
B,2024-03-01 11:00,1,5,0,y,z,ﬁne,good
A,2024-03-01 12:00,9,7,3,,y,unable,bad
"""
ROWS = list(csv.DictReader(io.StringIO(ORDERS)))
PLUGIN = """
import featmill
class Twice(featmill.Step):
    keyword = "twice"
    result_type = "float"
    def apply(self, values):
        return values * 2
"""
AMOUNT = {"type": "float", "check": {"max": 100}, "steps": [{"fill": 0}, "log1p", "zscore"]}
TOKEN = {"type": "string", "steps": [{"fill": "none"}, {"vocabulary": {"oov_buckets": 3}}]}


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """A data set with a window that is named as a column, a join, a filter, text steps and two blocks of features."""
    folder = tmp_path_factory.mktemp("orders")
    join = {"files": write(folder / "shops.csv", "shop,city\n1,Oslo\n2,Rome\n"), "key": "shop"}
    pieces = {"file": str(ROOT / "tests/media/pieces.txt"), "lower": True}
    spec = {
        "input": {"files": write(folder / "orders.csv", ORDERS), "missing": ["NA"], "join": join},
        "windows": {"card": {"per": ["card"], "order_by": "time", "columns": {"spend": {"sum": "price"}}}},
        "derive": {"total": {"compute": "price + coalesce(tip, 0)", "check": {"max": 150}}},
        "filter": {"price": {"min": 1}},
        "labels": ["label"],
        "features": {
            "price": AMOUNT,
            "tip": AMOUNT,
            "a": TOKEN,
            "b": TOKEN,
            "spend": {"from": "card.spend"},
            "city": {"type": "string", "optional": True},
            "note": {"type": "string", "steps": ["normalize", "lower"]},
            "pieces": {"from": "note", "type": "string", "steps": [{"wordpiece": pieces}]},
            "others": {"from": "a", "type": "string", "steps": [{"fill": "z"}, "vocabulary", {"negatives": 1}]},
            "label": {"from": "kind", "type": "string", "steps": ["label"]},
        },
    }
    return build(spec | AS_GIVEN, folder / "out")


def records(data, without=("others",), **options):
    batch = next(iter(data.numpy("train", data.splits["train"], **options)))
    return {name: values for name, values in batch.items() if name not in without}


@pytest.mark.parametrize(
    "options",
    [{}, {"lists": "padded"}, {"lists": "padded", "pad_value": -1, "nested": True}, {"features": ["Flag", "grid"]}],
)
def test_every_kind_of_feature_is_as_numpy_gives_it(awkward, options):
    assert_same_batch(awkward.encode(COLUMNS | {"answer": ["no", "yes"] * 4}, **options), records(awkward, **options))


def test_no_rows_give_an_empty_batch(awkward, orders):
    for data, events in ((awkward, None), (orders, ROWS)):
        batch, expected = data.encode([], events), records(data)
        assert {name: (len(one), one.dtype) for name, one in batch.items()} == {
            name: (0, one.dtype) for name, one in expected.items()
        }


def test_windows_joins_and_text_need_no_tensorflow(orders):
    (batch,) = encoded_elsewhere(orders, [{"rows": ROWS, "events": ROWS}])
    assert_same_batch(batch, records(orders))
    assert batch["spend"].tolist() == [0, 10.5, 0, 30.5]
    assert [one.tolist() for one in batch["city"]] == [[b"Oslo"], [b"Rome"], [b"Oslo"], []]


def test_every_form_of_table_and_each_row_alone_give_the_same(orders):
    frame, expected = pd.read_csv(io.StringIO(ORDERS)), records(orders)
    for given in (frame, frame.to_dict("list"), pa.table(frame), {name: frame[name].to_numpy() for name in frame}):
        assert_same_batch(orders.encode(given, given), expected)
    for at, row in enumerate(ROWS):
        assert_same_batch(orders.encode([row], ROWS), {name: values[at : at + 1] for name, values in expected.items()})


def test_a_data_set_that_has_encoded_can_go_to_another_process(orders):
    orders.encode(orders.windows(ROWS, ROWS))
    assert_same_batch(pickle.loads(pickle.dumps(orders)).encode(ROWS, ROWS), records(orders))


def test_labels_and_optional_columns_may_be_absent_and_no_filter_applies(orders):
    batch = orders.encode([{"card": "A", "time": "2024-03-02", "shop": 2, "price": 0.5, "note": "x"}], ROWS)
    assert batch.keys() == records(orders).keys() - {"label"}
    prices = np.log1p([10.5, 20, 5, 7])
    assert batch["price"] == pytest.approx([(math.log(1.5) - prices.mean()) / prices.std()])
    assert batch["a"].tolist() == [orders.vocabulary("a").tokens.index("none")]
    assert batch["spend"].tolist() == [37.5]


def test_window_and_joined_columns_may_be_given(orders):
    assert_same_batch(orders.encode(orders.windows(ROWS, ROWS)), records(orders))
    batch = orders.encode([{"card.spend": 3, "city": "Bern", "note": "x"}])
    assert (batch["spend"].tolist(), batch["city"][0].tolist()) == ([3], [b"Bern"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tip": "101"}, r"Row 2, feature 'tip': .*100.*'101'.* A build would reject it\."),
        ({"tip": -2}, "Row 2, feature 'tip': log1p needs"),
        ({"tip": "much"}, "Row 2: the column 'tip' can't be read .'much': not a finite number"),
        ({"tip": math.inf}, "Row 2: the column 'tip' can't be read .inf: not a finite number"),
        ({"tip": "90", "price": "90"}, "Row 2, feature 'total'"),
        ({"note": None}, "Row 2, feature 'note': missing"),
        ({"kind": "odd"}, "Row 2, feature 'label': .*'odd'"),
        ({"kind": ""}, "Row 2, feature 'label': missing.*leave out its column"),
        ({"time": "noon"}, "'time' of `rows` can't be read .'noon'.* in row 2"),
        ({"shop": "2020-03-25"}, "record 2: the join's key 'shop' is not an integer"),
    ],
)
def test_a_row_that_a_build_would_reject_is_named(orders, change, message):
    with pytest.raises(SpecError, match=message):
        orders.encode([ROWS[0], ROWS[1] | change, ROWS[2]], ROWS)


def test_mistaken_calls(orders, awkward):
    for call, message in [
        (lambda: orders.encode(ROWS), "'card.spend' is a column of the window 'card'. Give `events`"),
        (lambda: orders.encode([{"price": 1}], ROWS), "needs the columns 'note'"),
        (lambda: orders.encode(ROWS[0], ROWS), "single value"),
        (lambda: orders.encode(ROWS, ROWS, features="prize"), "Did you mean 'price'"),
        (lambda: awkward.encode(COLUMNS, ROWS), "no `windows`"),
        (lambda: awkward.encode(COLUMNS | {"flag": [True]}), "differ in their numbers of rows"),
    ]:
        with pytest.raises(SpecError, match=message):
            call()


def test_a_preprocessing_fn_is_refused(orders, monkeypatch):
    stored = featmill.Spec.stored
    with_function = {"preprocessing_fn": "module.py:function"}
    monkeypatch.setattr(encoding.Spec, "stored", lambda *given: stored(*given).model_copy(update=with_function))
    with pytest.raises(SpecError, match="`preprocessing_fn`, which only TensorFlow can run"):
        featmill.open(orders.path).encode(ROWS, ROWS)


def test_only_a_plugin_that_is_passed_and_unchanged_runs(tmp_path):
    plugin = write(tmp_path / "twice.py", PLUGIN)
    features = {"x": {"type": "float", "steps": ["twice"]}}
    spec = {"plugins": [plugin], "input": {"files": write(tmp_path / "x.csv", "x\n1\n2\n")}, "features": features}
    data, rows = build(spec | AS_GIVEN, tmp_path / "out"), {"x": [4]}
    assert data.encode(rows, plugins=[shutil.copy(plugin, tmp_path / "copy.py")])["x"].tolist() == [8]
    with pytest.raises(SpecError, match=r"need the plugin .*twice.py.*plugins=\[PATH\]"):
        data.encode(rows)
    Path(plugin).write_text(f"{PLUGIN}open({str(tmp_path / 'ran')!r}, 'w')\n")
    with pytest.raises(SpecError, match="has changed since the build"):
        data.encode(rows, plugins=plugin)
    assert not (tmp_path / "ran").exists()


def test_images_are_resized_without_tensorflow(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 255, (2, 9, 7, 3), np.uint8)
    for at, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(tmp_path / f"{at}.png")
    image = {"from": "content", "type": "image", "steps": [{"resize": {"height": 4, "width": 5}}]}
    spec = {"input": {"files": str(tmp_path / "*.png"), "format": "files"}, "features": {"image": image}}
    data = build(spec | AS_GIVEN, tmp_path / "out")
    contents = [(tmp_path / f"{at}.png").read_bytes() for at in range(2)]
    for batch in encoded_elsewhere(data, [{"rows": {"content": given}} for given in (contents, pictures)]):
        assert_same_batch(batch, records(data))


def test_lookup_gives_the_ids_of_tensorflows_table(awkward):
    import tensorflow as tf

    for name, tokens in {"token": [*COLUMNS["token"], "new", "ü" * 40], "ids/all": [7, -3, 2**53 + 1, 99]}.items():
        vocabulary = awkward.vocabulary(name)
        expected = vocabulary.table().lookup(tf.constant(tokens, tf.string if name == "token" else tf.int64)).numpy()
        for given in (tokens, np.array(tokens, object), pa.array(tokens), pd.Series(tokens)):
            np.testing.assert_array_equal(vocabulary.lookup(given), expected, strict=True)
        np.testing.assert_array_equal(vocabulary.lookup([tokens] * 9), np.tile(expected, (9, 1)), strict=True)
        assert vocabulary.lookup(tokens[0]) == expected[0]
        assert [one.tolist() for one in vocabulary.lookup([tokens, []])] == [expected.tolist(), []]


@pytest.mark.parametrize(("name", "tokens"), [("token", ["a", None]), ("token", [1.5]), ("ids/all", ["x"])])
def test_lookup_refuses_what_is_no_token(awkward, name, tokens):
    with pytest.raises(SpecError, match=f"{tokens[-1]!r} is none"):
        awkward.vocabulary(name).lookup(tokens)


def test_one_token_is_found_as_among_many():
    known = [bytes(range(200, 200 - length, -1)) for length in range(80)]
    ids = TokenIds("x", "bytes", pa.array([*known, None]), np.ones(81), 81, 5, None)
    tokens = pa.array([*known, *(token + b"\0" for token in known), None])
    assert [ids.ids(tokens[at : at + 1])[0].as_py() for at in range(len(tokens))] == ids.ids(tokens).to_pylist()
    assert ids.ids(tokens).to_pylist()[:80] == list(range(80))
