import datetime
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import featmill
from featmill import Spec, SpecError
from featmill.readers.listing.units import list_files
from featmill.storage.files import FILES
from tests.building import column, command, write
from tests.plain import run

PARAMS = {
    "day": {"type": "timestamp", "default": "2013-03-01"},
    "n": {"type": "int", "default": -3},
    "share": {"type": "float", "default": 0.1},
    "text": {"type": "string", "default": "a"},
}
AWKWARD = ["it's", 'say "hi"', "${n}", "$${n}", "*", "[ab]", "a\nb", "' or true or '", "{x: 1}", "\\1", "_p1_", "null"]


def loaded(params=None, /, **sections):
    return Spec.load({"params": PARAMS, "features": {"x": {"type": "int"}}} | sections, params)


def value_of(text, **params):
    return loaded(params, features={"x": {"value": text}}).features["x"].value


def with_text(text):
    return PARAMS | {"text": {"type": "string", "default": text}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${day}", "2013-03-01"),
        ("${day - 1d}", "2013-02-28"),
        ("${ day-1w+6h }", "2013-02-22T06:00:00Z"),
        ("${day - 1d:%Y/%m/%d %H:%M}", "2013/02/28 00:00"),
        ("${day:%-d.%-m. %j%%}", "1.3. 060%"),
        ("${day:%s}", "1362096000"),
        ("${n}", -3),
        ("${n + 10:03}", "007"),
        ("${share + 0.2}", 0.3),
        ("${share:.2f}", "0.10"),
        ("${text}-${n}", "a--3"),
        ("$${text} costs $5", "${text} costs $5"),
    ],
)
def test_a_reference_gives_its_value(text, expected):
    found = value_of(text)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    "day",
    ["2013-12-04", "20131204", "2013-12-03T19:00:00-05:00", datetime.date(2013, 12, 4), datetime.datetime(2013, 12, 4)],
)
def test_a_time_is_the_same_however_it_is_given(day):
    assert value_of("${day} ${day:%d %H}", day=day) == "2013-12-04 04 00"


def test_a_number_can_stand_where_text_cannot():
    assert loaded({"n": "4"}, output={"shards": "${n}"}).output.shards == 4


def test_a_spec_without_params_keeps_its_dollars():
    assert Spec(features={"x": {"value": "${day} $${"}}).features["x"].value == "${day} $${"


@pytest.mark.parametrize("text", AWKWARD)
def test_a_value_stays_a_value_also_when_the_resolved_spec_is_read_again(text):
    spec = loaded({"text": text}, features={"x": {"value": "${text}"}})
    for again in (spec, Spec.load(spec.to_dict()), Spec.stored(spec.to_yaml().encode())):
        assert again.features["x"].value == text


@given(st.one_of(st.sampled_from(AWKWARD), st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1)))
@example("' or true or '")
def test_a_value_is_a_constant_in_an_expression_and_plain_text_in_a_pattern(text):
    features = {
        "bare": {"compute": "concat(s, ${text})"},
        "quoted": {"compute": "concat(s, '<${text}>', \"${text}\")"},
        "replaced": {
            "compute": "concat(${text}, s)",
            "steps": {"replace": {"pattern": "^${text}", "with": "=${text}"}},
        },
    }
    found = run(features, {"s": ["z"]}, params=with_text(text), input={"types": {"s": "string"}}).train
    assert found == {"bare": [f"z{text}"], "quoted": [f"z<{text}>{text}"], "replaced": [f"={text}z"]}


def test_numbers_and_times_keep_their_types_in_an_expression():
    features = {
        "square": {"compute": "${n} ** 2 + ${share}"},
        "march": {"compute": "month == ${day:%m}"},
        "late": {"compute": "t >= ${day - 1d}"},
        "named": {"compute": "col('m${day:%m}')"},
    }
    cells = {"month": [3, 4], "t": ["2013-02-27", "2013-02-28"], "m03": [5, 6]}
    found = run(features, cells, params=PARAMS, input={"types": {"month": "int", "t": "timestamp", "m03": "int"}}).train
    assert found == {"square": pytest.approx([9.1, 9.1]), "march": [1, 0], "late": [0, 1], "named": [5, 6]}


def test_a_value_in_a_glob_matches_only_itself(tmp_path):
    for name in ["a", *AWKWARD, "?", "{1..3}"]:
        write(tmp_path / name / "part.csv", "x\n1\n")
    for name in [*AWKWARD, "?", "{1..3}"]:
        spec = loaded({"text": name}, input={"files": tmp_path / "${text}/*.csv"})
        assert [file.path for file in list_files(spec, FILES)] == [f"{tmp_path}/{name}/part.csv"]


@pytest.mark.parametrize(
    ("params", "sections", "message"),
    [
        ({}, {"seed": "${m}"}, "seed: there is no parameter 'm'"),
        ({}, {"seed": "${n"}, "can't read '${n'"),
        ({}, {"seed": "${n * 2}"}, "can't read '${n * 2}'"),
        ({}, {"seed": "${day - 7}"}, "a time and a duration"),
        ({}, {"seed": "${n - 7d}"}, "a time and a duration"),
        ({}, {"seed": "${day - 1y}"}, "'1y' is not a duration"),
        ({}, {"seed": "${day - 9999999d}"}, "outside the years"),
        ({}, {"seed": "${day:%Q}"}, "%Q is no part of a time"),
        ({}, {"seed": "${n:999999999}"}, "is no format"),
        ({}, {"filter": {"${text}": {"min": 0}}}, "not in a key"),
        ({}, {"derive": {"y": {"compute": "x_${text}"}}}, 'write col("name_${text}")'),
        ({}, {"derive": {"y": {"compute": "x ${n}"}}}, "can't parse 'x ${n}'"),
        ({}, {"params": {"n": {"type": "int", "default": "x"}}}, "params.n.default: 'x' is not of type int"),
        ({}, {"params": {"a b": {"type": "int"}}}, "can't name a parameter"),
        ({"text": ""}, {"input": {"files": "data/${text}"}}, "${text} is empty"),
        ({"text": "x{1..3}"}, {"derive": {"y": {"from": "${text}"}}}, "only the spec can give a range"),
        ({"text": "{split}"}, {"output": {"path_template": "${text}/{shard}"}}, "can't hold braces"),
        ({"text": "a" * 1_100_000}, {"labels": ["${text}${text}"]}, "at most 2,000,000 characters"),
        ({"text": 5}, {}, "params.text: 5 is not of type string"),
        ({"text": "\udcff"}, {}, "not UTF-8"),
        ({"n": True}, {}, "True is not of type int"),
        ({"n": 1.5}, {}, "1.5 is not of type int"),
        ({"share": "nan"}, {}, "is not of type float"),
        ({"day": "1701010112345"}, {}, "is not of type timestamp"),
        ({"day": None}, {}, "None is not of type timestamp"),
    ],
)
def test_a_mistake_says_where_and_what(params, sections, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        loaded(params, **sections)


def test_a_loaded_spec_takes_no_other_values():
    with pytest.raises(SpecError, match="filled in already"):
        Spec.load(loaded(), {"n": 1})


SPEC = """\
params:
  day: {type: timestamp}
input: {files: "${day}.csv"}
split: {sizes: {train: 1.0}}
output: {serving: false, report: false}
features:
  x: {type: int}
"""


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "line 2: params.day: this parameter has no value. Pass --set day=VALUE"),
        (["day=2013-12-04", "dya=1"], "'dya', which is no parameter. Did you mean 'day'?"),
        (["day=2013-13-04"], "line 2: params.day: '2013-13-04' is not of type timestamp"),
        (["day"], "--set takes NAME=VALUE"),
        (["day=2013-12-04", "day=2013-12-05"], "both '2013-12-04' and '2013-12-05'"),
    ],
)
def test_a_bad_parameter_exits_2_and_writes_nothing(tmp_path, settings, message):
    write(tmp_path / "2013-12-04.csv", "x\n1\n")
    flags = [f"--set={setting}" for setting in settings]
    result = command("build", write(tmp_path / "spec.yaml", SPEC), "-o", tmp_path / "out", *flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_build_takes_params_and_keeps_the_results(tmp_path):
    write(tmp_path / "2013-12-04.csv", "x\n4\n")
    write(tmp_path / "2013-12-05.csv", "x\n5\n")
    spec = write(tmp_path / "spec.yaml", SPEC)
    data = featmill.build(spec, tmp_path / "out", params={"day": datetime.date(2013, 12, 5)}, workers=1)
    assert column(data, "x") == [5]
    assert Spec.load(tmp_path / "out/spec.yaml").input.files == [str(tmp_path / "2013-12-05.csv")]
