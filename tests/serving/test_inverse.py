import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from featmill import DataError, SpecError
from tests.building import build

NUMBERS = {
    "plain": [{"fill": 0}, "log1p", "zscore"],
    "keyed": [{"minmax": {"per": ["shop", "open"]}}],
    "ranked": [{"quantile": "uniform"}],
    "normal": [{"quantile": "normal"}],
}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    columns = {"shop": random.choice(["a", "b", "c"], 60), "open": random.random(60) < 0.5, "id": np.arange(60)}
    return pd.DataFrame(columns | {"x": random.gamma(2, 50, 60).round(3), "y": random.normal(size=60).round(3)})


@pytest.fixture(scope="module")
def data(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inverse")
    rows.to_csv(folder / "rows.csv", index=False)
    features = {name: {"from": "x", "type": "float", "steps": steps} for name, steps in NUMBERS.items()} | {
        "id": {"type": "int"},
        "pair": {"from": ["x", "y"], "type": "float", "steps": [{"zscore": {"per": ["shop"], "per_position": True}}]},
        "shop": {"type": "string", "steps": ["vocabulary"]},
        "words": {"from": "shop", "type": "string", "steps": ["split", "vocabulary", "tfidf"]},
        "open": {"type": "bool", "steps": ["label"]},
        "bucket": {"from": "x", "type": "float", "steps": ["zscore", {"bucketize": 3}]},
    }
    spec = {"input": {"files": str(folder / "rows.csv")}, "split": {"sizes": {"train": 1.0}}, "features": features}
    return build(spec | {"output": {"serving": False}}, folder / "out")


@pytest.fixture(scope="module")
def batch(data):
    (loaded,) = data.numpy("train", batch_size=60)
    return {name: values[np.argsort(loaded["id"])] for name, values in loaded.items()}


def in_a_graph(inverse, values, rows):
    columns = {"shop": tf.constant(rows["shop"].tolist()), "open": tf.constant(rows["open"])}
    return tf.function(inverse)(tf.constant(values), columns).numpy()


@pytest.mark.parametrize("call", [lambda inverse, *given: inverse(*given), in_a_graph], ids=["numpy", "graph"])
def test_the_records_go_back_to_the_raw_values(data, batch, rows, call):
    for name in NUMBERS:
        np.testing.assert_allclose(call(data.inverse(name), batch[name], rows), rows["x"], rtol=1e-4, err_msg=name)
    np.testing.assert_allclose(call(data.inverse("pair"), batch["pair"], rows), rows[["x", "y"]], atol=1e-4)
    assert call(data.inverse("open"), batch["open"], rows).tolist() == rows["open"].tolist()
    assert call(data.inverse("shop"), batch["shop"], rows).astype(str).tolist() == rows["shop"].tolist()


def test_predictions_of_any_shape_take_the_key_of_their_row(data, rows):
    keys = {"shop": ["a", "never seen"], "open": [True, True]}
    own = rows.query("shop == 'a' and open")["x"]
    expected = [[own.min(), own.max()], [rows["x"].min(), rows["x"].max()]]
    inverse = data.inverse("keyed")
    np.testing.assert_allclose(inverse([[0, 1], [0, 1]], **keys), expected)
    np.testing.assert_allclose(inverse(tf.constant([[0.0, 1], [0, 1]]), keys), expected)
    ragged = inverse(tf.ragged.constant([[0.0, 1], [0]]), keys).to_list()
    of_objects = inverse(np.array([np.array([0, 1]), np.array([0])], object), keys)
    for found in (ragged, of_objects):
        assert [list(row) for row in found] == [pytest.approx(expected[0]), pytest.approx(expected[1][:1])]


def test_a_rank_past_the_ends_gives_the_ends_of_train(data, rows):
    found = data.inverse("ranked")([-1, 0.5, 2, np.nan])
    np.testing.assert_allclose(found, [*rows["x"].quantile([0, 0.5, 1]), np.nan])


def test_an_id_with_no_token_is_oov_and_one_with_no_class_an_error(data):
    assert data.inverse("shop")([3, -1]).tolist() == ["<oov>", "<oov>"]
    assert data.inverse("shop")(tf.constant([3, -1])).numpy().tolist() == [b"<oov>", b"<oov>"]
    with pytest.raises(DataError, match="no class 2"):
        data.inverse("open")([2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="no such classes"):
        data.inverse("open")(tf.constant([2]))


def test_the_ids_of_tfidf_go_back_to_words(data, batch, rows):
    assert np.concatenate(data.inverse("words/ids")(batch["words/ids"])).tolist() == rows["shop"].tolist()


@pytest.mark.parametrize(("values", "message"), [({"plain": [1.0]}, "a dict of 'plain'"), (["a"], "takes numbers")])
def test_what_is_no_array_of_numbers_is_refused(data, values, message):
    with pytest.raises(SpecError, match=message):
        data.inverse("plain")(values)


def test_a_saved_model_needs_to_keep_nothing(data, rows, tmp_path):
    inverse, model = data.inverse("keyed"), tf.Module()
    specs = [tf.TensorSpec([None], dtype) for dtype in (tf.float32, tf.string, tf.bool)]
    model.raw = tf.function(lambda values, shop, open: inverse(values, shop=shop, open=open), specs)
    tf.saved_model.save(model, str(tmp_path))
    found = tf.saved_model.load(str(tmp_path)).raw([1.0], ["b"], [False])
    assert found.numpy() == pytest.approx([rows.query("shop == 'b' and not open")["x"].max()])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.inverse("bucket"), "`bucketize`, which has no inverse"),
        (lambda data: data.inverse("keyd"), "no feature 'keyd'.*keyed"),
        (lambda data: data.inverse("keyed")([0.5], shop=["a"]), "needs the columns 'open'"),
        (lambda data: data.inverse("keyed")([0.5], shop=["a", "b"], open=[True]), "has 2 rows, but the values have 1"),
        (lambda data: data.inverse("pair")([[0.5], [1]], shop=["a", "b"]), "each of its 2 positions"),
        (lambda data: data.inverse("shop")([[0.2, 0.8]]), "take their argmax"),
    ],
)
def test_mistakes(data, call, message):
    with pytest.raises(SpecError, match=message):
        call(data)


def test_numpy_needs_neither_tensorflow_nor_beam(data):
    code = (
        "import sys, featmill; featmill.open(sys.argv[1]).inverse('keyed')([0.5], shop=['a'], open=[True]);"
        "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, data.path], check=True)
