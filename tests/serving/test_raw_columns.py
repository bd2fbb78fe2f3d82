"""Raw values are served as the build read them: outside a graph in every form, and inside one as tensors."""

import io
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from PIL import Image

from featmill import SpecError
from featmill.errors import OptionError
from featmill.serving import feeding
from featmill.serving.inputs import ServingInput, saved_inputs
from featmill.serving.markers import common_markers
from featmill.serving.raw_columns import find_given
from featmill.serving.raw_values import read_column
from featmill.serving.widening import widened
from featmill.values.convert import Conventions
from featmill.values.kinds import Kind
from tests.building import build, write
from tests.serving.comparing import assert_same, listed, raw_examples, whole_split

TABLE = '''\
ms;day;date;Price;share;counts;pair;raw;words;flag
1710055800000;20240310;13/02/2024;1.200,5;0,7;[1,-200,3];[1,2];ab;"["" a"",""?""]";1
-200;20240620;01/03/2024; 30 ;0,1;[2];[-200,3];;"[""b""]";-200
1718900000000;?;31/12/9999;?;0,69;[5];[4,4]; c ;"[""""]";0
'''
PARTS = {"hour": "ms", "month": "day", "date_month": "date"}
FEATURES = {
    name: {"from": column, "type": "timestamp", "steps": [{"date_part": name.split("_")[-1]}, {"fill": -1}]}
    for name, column in PARTS.items()
} | {
    "price": {"type": "float", "steps": [{"fill": -1}]},
    "bucket": {"from": "share", "type": "float", "steps": [{"bucketize": {"boundaries": [0.1, 0.7]}}]},
    "over": {"from": "share", "type": "float", "steps": [{"threshold": 0.1}]},
    "counts": {"type": "int", "shape": [None], "steps": [{"fill": 0}]},
    "pair": {"type": "float", "shape": [2], "steps": [{"fill": 0}]},
    "raw": {"type": "bytes", "steps": [{"fill": "none"}]},
    "words": {"type": "string", "shape": [None], "steps": [{"fill": "none"}]},
    "no_flag": {"from": "flag", "type": "bool", "steps": ["is_missing"]},
}
EXPECTED = {
    "hour": [7, -1, 16],
    "month": [3, 6, -1],
    "date_month": [2, 3, -1],
    "price": [1200.5, 30, -1],
    "bucket": [2, 1, 1],
    "over": [1, 0, 1],
    "counts": [[1, 0, 3], [2], [5]],
    "pair": [[1, 2], [0, 3], [4, 4]],
    "raw": [b"ab", b"none", b" c "],
    "words": [[b" a", b"none"], [b"b"], [b""]],
    "no_flag": [0, 1, 0],
}
TYPED = {
    "ms": [1710055800000, -200, 1718900000000],
    "day": [20240310, 20240620, None],
    "date": [date(2024, 2, 13), "01/03/2024", pd.NaT],
    "price": [1200.5, "30,0", "?"],
    "share": np.array([0.7, 0.1, 0.69], np.float32),
    "counts": [[1, -200, 3], [2], [5]],
    "pair": np.array([[1, 2], [-200, 3], [4, 4]]),
    "raw": ["ab", "", b" c "],
    "words": [[" a", "?"], ["b"], [""]],
    "flag": [True, -200, 0],
}


def seconds(*texts):
    return [int(pd.Timestamp(text).timestamp()) for text in texts]


IN_TENSORS = {
    "ms": [1710055800, -200, 1718900000],
    "day": [*seconds("2024-03-10", "2024-06-20"), -200],
    "date": seconds("2024-02-13", "2024-03-01", "9999-12-31"),
    "price": [1200.5, 30.0, np.nan],
    "share": [0.7, 0.1, 0.69],
    "counts": TYPED["counts"],
    "pair": [[1.0, 2.0], [-200.0, 3.0], [4.0, 4.0]],
    "raw": ["ab", "", " c "],
    "words": TYPED["words"],
    "flag": [1, -200, 0],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    spec = {
        "input": {"files": write(folder / "a.csv", TABLE), "delimiter": ";", "missing": [-200, "?", "31/12/9999"]},
        "features": FEATURES,
        "split": {"sizes": {"train": 1.0}},
        "output": {"shuffle": False, "serving": True},
    }
    return build(spec, folder / "br[a]ck*et?")


@pytest.fixture(scope="module")
def serve(data):
    return data.serving_fn()


def as_lists(features):
    return {name: listed(tensor) for name, tensor in features.items()}


def test_every_form_of_the_raw_table_gives_the_records(data, serve):
    assert as_lists(whole_split(data)) == EXPECTED
    text = pd.read_csv(io.StringIO(TABLE), sep=";", dtype=str, keep_default_na=False)
    named = text.rename(columns=str.lower)
    forms = {
        "text": text,
        "parsed by pandas": pd.read_csv(io.StringIO(TABLE), sep=";", na_values="?"),
        "Arrow": pa.Table.from_pandas(text),
        "Arrow batch": pa.RecordBatch.from_pandas(text),
        "dict": named.to_dict("list"),
        "rows": named.to_dict("records"),
        "typed": TYPED,
        "typed rows": [dict(zip(TYPED, row, strict=True)) for row in zip(*TYPED.values(), strict=True)],
        "as in tensors": IN_TENSORS,
    }
    for name, form in forms.items():
        assert as_lists(serve(form)) == EXPECTED, name


def tensors(**changes):
    columns = IN_TENSORS | changes
    return {
        name: (tf.ragged.constant if name in ("counts", "words") else tf.constant)(columns[name]) for name in columns
    }


def test_markers_and_float32_in_a_graph(data, serve):
    assert tensors()["share"].dtype == tf.float32
    assert as_lists(tf.function(serve)(tensors())) == EXPECTED
    graph = tf.saved_model.load(copy_of_graph(data))
    served = graph.signatures["serving_default"](examples=tf.constant(list(raw_examples(IN_TENSORS))))
    assert_same(served, whole_split(data))


def copy_of_graph(data):
    folder = data.path.rpartition("/")[0] + "/plain"
    data.stored.copy_folder("transform_fn", folder)
    return folder


@pytest.mark.parametrize("change", [{"ms": [1710055800000] * 3}, {"ms": [10**11] * 3}, {"day": [20240310] * 3}])
def test_a_time_that_is_not_seconds_fails_the_graph(serve, change):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{next(iter(change))}.+ has a time that cannot be"):
        tf.function(serve)(tensors(**{name: np.array(values) for name, values in change.items()}))


def test_so_it_does_in_the_forms_for_examples(data):
    graph = tf.saved_model.load(copy_of_graph(data))
    examples = tf.constant(list(raw_examples(IN_TENSORS | {"day": [20240310] * 3})))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"day.+ has a time that cannot be seconds"):
        graph.signatures["serving_default"](examples=examples)
    (specs,), _ = graph.transform_fn.structured_input_signature
    parsing = {name: tf.io.VarLenFeature(spec.dtype) for name, spec in specs.items() if name != "share"}
    parsed = tf.io.parse_example(examples, parsing | {"share": tf.io.FixedLenFeature([], tf.float32)})
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"day.+ has a time that cannot be seconds"):
        graph.transform_fn(parsed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"day": [20240230] * 3}, "'day' can't be read .20240230: not a time"),
        ({"price": ["1", "many", "2"]}, "'price' can't be read .'many': not a"),
        ({"pair": [[1.0]] * 3}, r"'pair' can't be read .\[1.0\]: has the shape \[1\]"),
        ({"flag": [2] * 3}, "'flag' can't be read .2: not true or false"),
    ],
)
def test_what_the_build_would_reject_is_an_error(serve, change, message):
    with pytest.raises(SpecError, match=message):
        serve(TYPED | change)


def read(values, type, *conventions, **fields):
    return read_column(values, ServingInput("x", "x", type, conventions=conventions, **fields)).to_pylist()


def test_a_number_is_never_read_as_local_text():
    assert read([1.234, "1.234", 5, None], "float", Conventions(decimal=",", grouped=True)) == [1.234, 1234, 5, None]


def test_values_that_only_a_tensor_may_hold_are_still_taken():
    assert read([np.inf, 1.0, True], "float") == [np.inf, 1, 1]
    assert read(np.array([True, False]), "int") == [1, 0]
    assert read([45361.5, 1710055800], "timestamp", Conventions(time_format="excel")) == seconds(
        "2024-03-10 12:00", "2024-03-10 07:30"
    )
    mixed = [date(2024, 3, 10), datetime(2024, 3, 10, 7), datetime.fromisoformat("2024-03-10T09:00+02:00")]
    assert read(mixed, "timestamp") == seconds("2024-03-10", "2024-03-10 07:00", "2024-03-10 07:00")


def test_amounts_and_short_years_follow_the_conventions():
    assert read(["$1,200.50", "(7.5)"], "float", Conventions(grouped=True, currency="$")) == [1200.5, -7.5]
    assert read(["12.5%"], "float") == [0.125]
    with pytest.raises(OptionError, match="another sign"):
        read(["€5"], "float", Conventions(currency="$"))
    born = Conventions(time_format="day_first", century_from=1930)
    assert read(["13/02/39"], "timestamp", born) == seconds("1939-02-13")


@pytest.mark.parametrize("number", [20240310, 1710055800000, 10**11])
def test_a_raw_number_is_not_taken_for_seconds_where_the_files_had_dates(number):
    assert read([3600, 1710055800], "timestamp") == [3600, 1710055800]
    with pytest.raises(OptionError, match=f"can't be read .{number}"):
        read([number], "timestamp")


def test_named_milliseconds_may_come_as_seconds_unless_the_input_has_such_numbers(tmp_path):
    path = write(tmp_path / "a.csv", "new,old,split\n1710055800000,1710055800,train\n1718900000000,,test\n")
    spec = {
        "input": {"files": path, "time_format": "epoch_ms"},
        "features": {"new": {"type": "timestamp"}, "old": {"type": "timestamp"}},
        "labels": ["old"],
        "unlabeled": ["test"],
        "split": {"by_column": "split"},
        "output": {"serving": True},
    }
    served = build(spec, tmp_path / "out").serving_fn()([{"new": 1710055800, "old": 1710055800}])
    assert as_lists(served) == {"new": [1710055800], "old": [1710055]}


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_long_and_infinite_markers_in_a_tensor(dtype):
    conventions = (Conventions(missing=("9.969209968386869e36", "inf", "-99,9"), decimal=","),)
    column = ServingInput(
        "x", "x", "float", markers=common_markers(Kind("float"), conventions), conventions=conventions
    )
    values = feeding.from_tensor(tf.constant([9.969209968386869e36, np.inf, -99.9, 1], dtype), column)
    assert listed(feeding.as_read(values, column).known) == [False, False, False, True]


def test_where_the_files_differed_only_what_is_clear_is_read():
    orders = Conventions(time_format="day_first"), Conventions(time_format="month_first")
    assert read(["13/02/2024", "02/14/2024"], "timestamp", *orders) == seconds("2024-02-13", "2024-02-14")
    with pytest.raises(OptionError, match="'01/02/2024', which the input files would have read in different ways"):
        read(["13/02/2024", "01/02/2024"], "timestamp", *orders)


def test_booleans_are_not_the_text_that_they_were_parsed_from():
    with pytest.raises(OptionError, match="holds booleans"):
        read(pd.Series([True]), "string", markers=("",))


def test_a_time_that_was_read_is_not_taken_for_a_marker():
    column = ServingInput("x", "x", "timestamp", markers=(0,), conventions=(Conventions(missing=("0",)),))
    values = feeding.as_read(feeding.from_arrow(read_column(["1970-01-01", "0"], column), column), column)
    assert listed(values.known) == [True, False]


def test_numbers_in_a_text_tensor_follow_the_decimal_mark():
    column = ServingInput("x:float", "x", "float", conventions=(Conventions(missing=("?",), decimal=","),))
    values = feeding.from_tensor(tf.constant([" 1,5", "?"]), column)
    assert (listed(values.leaves)[0], listed(values.known)) == (1.5, [True, False])
    with pytest.raises(tf.errors.InvalidArgumentError, match="the decimal mark is a comma"):
        feeding.from_tensor(tf.constant(["1.500"]), column)


def test_an_image_is_turned_upright_as_in_the_build():
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(file, "JPEG", exif=exif)
    (image,) = read([file.getvalue()], "image")
    assert tf.io.decode_image(image).shape == (4, 2, 3)


def test_a_tensor_may_be_serialized_or_an_array():
    serialized = tf.io.serialize_tensor(tf.constant([[1.0, 2.0]])).numpy()
    for given in ([serialized], np.array([[[1, 2]]]), [np.array([[1, 2]])]):
        (stored,) = read(given, "tensor", item_shape=(1, 2), item_dtype="float32")
        assert listed(tf.io.parse_tensor(stored, tf.float32)) == [[1, 2]]


def test_a_field_is_found_in_every_form():
    rows = [{"a": {"b": 1}, "c": [{"d": 2}]}, {"a": None, "c": []}]
    table = pa.Table.from_pylist(rows)
    for batch in (rows, table, table.to_pandas(), table.to_pydict(), dict(zip("ac", table.columns, strict=True))):
        columns, _ = find_given(batch, ["a.b", "c.d", "e"])
        assert columns.keys() == {"a.b", "c.d"}
        assert (read(columns["a.b"], "int"), read(columns["c.d"], "int", shape=(None,))) == ([1, None], [[2], []])


def test_a_manifest_without_conventions_has_them_in_its_settings(data):
    manifest = data.manifest | {"serving": {"inputs": data.manifest["serving"]["inputs"]}}
    inputs = {column.name: column for column in saved_inputs(manifest)}
    assert read_column([1710055800000], inputs["ms"]).to_pylist() == [1710055800]
    assert read_column(["30,5"], inputs["price"]).to_pylist() == [30.5]


def test_a_float32_is_widened_to_its_shortest_decimal():
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    short = [float(f"{digits}e{power}") for digits in (1, 7, 25, 999, 1234567) for power in range(-37, 32)]
    narrow = np.concatenate([any_bits[np.abs(any_bits) > 1e-37], np.array([*short, 0, np.inf, np.nan], np.float32)])
    np.testing.assert_array_equal(widened(narrow), [float(str(value)) for value in narrow])
    assert listed(widened(tf.constant([0.7, -0.1], tf.float16))) == [0.7, -0.1]
