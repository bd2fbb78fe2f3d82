import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from featmill import Spec, SpecError
from featmill.spec.yaml_text import parse_yaml
from featmill.steps.table import STEPS
from tests.building import ROOT, SHARED, command

SPECS = [*sorted(SHARED.glob("specs/*.yaml")), *sorted(ROOT.glob("examples/*/*.yaml"))]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(command("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def with_feature(**feature):
    return {"features": {"x": {"type": "int"} | feature}}


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_real_specs_pass_as_written_and_as_resolved(path, validator):
    as_an_editor_reads_it = json.loads(json.dumps(YAML(typ="safe").load(path), default=str))
    resolved = Spec.load(path, {"day": "2024-03-01"} if path.name == "daily.yaml" else {}).to_dict()
    for spec in (as_an_editor_reads_it, parse_yaml(path.read_text(), "spec")[0], resolved):
        assert [error.json_path for error in validator.iter_errors(spec)] == []


@pytest.mark.parametrize(
    "spec",
    [
        with_feature(steps="zscore"),
        with_feature(steps={"fill": 0}),
        with_feature(steps=[{"zscore": None}, {"fill": {"with": "mean"}}, {"vocabulary": {"fit": False}}]),
        with_feature(**{"from": ["a", "b"]}, shape=[None]),
        with_feature() | {"labels": "x", "output": {"shard_size": "100MB"}},
        with_feature() | {"input": {"files": ["a", "b"], "missing": -1, "join": {"files": "c.csv", "key": "k"}}},
        with_feature() | {"split": {"by_column": "x", "names": ["train", "b"]}},
        with_feature() | {"split": {"group_by": "x"}, "sample": {"by": "x", "rates": {"0": 0.5}}},
    ],
    ids=str,
)
def test_short_spellings_pass(spec, validator):
    Spec.load(spec)
    assert validator.is_valid(spec)


@pytest.mark.parametrize(
    "spec",
    [
        with_feature() | {"lables": ["x"]},
        *(with_feature() | {section: {"typo": 1}} for section in ("input", "split", "sample", "rejects", "output")),
        with_feature() | {"filter": {"x": {"typo": 1}}},
        with_feature() | {"input": {"files": {"aligned": {"a": "b"}, "typo": "c"}}},
        with_feature(typo=1),
        with_feature(type="integer"),
        with_feature(check={"typo": 1}),
        with_feature(steps=["typo"]),
        with_feature(steps=[{}]),
        with_feature(steps=[{"fill": 0, "zscore": {}}]),
        *(with_feature(steps=[{keyword: {"typo": 1}}]) for keyword in STEPS),
        {"labels": []},
    ],
    ids=str,
)
def test_what_a_build_refuses_the_schema_refuses(spec, validator):
    with pytest.raises(SpecError):
        Spec.load(spec)
    assert not validator.is_valid(spec)
