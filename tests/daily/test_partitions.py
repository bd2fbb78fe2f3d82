import datetime
import os
import re

import pyarrow as pa
import pytest

from featmill import DataError, Spec, SpecError
from featmill.readers.listing.units import list_files
from featmill.storage.files import FILES
from tests.building import write

DAYS = ["2013-11-30", "2013-12-01", "2013-12-02", "2013-12-10"]


def spec_of(files, partitions, features=None, **options):
    return Spec(input={"files": files, "partitions": partitions} | options, features=features or {"x": {"type": "int"}})


def kept(tmp_path, folders, partitions, **options):
    for folder in folders:
        write(tmp_path / folder / "a.csv", "x\n1\n")
    spec = Spec.load(spec_of(str(tmp_path), partitions, **options).to_dict())
    return [os.path.dirname(file.name) for file in list_files(spec, FILES)]


@pytest.mark.parametrize(
    ("values", "check", "expected"),
    [
        (DAYS, {"min": "2013-12-01", "max": "2013-12-02"}, DAYS[1:3]),
        (DAYS, {"one_of": [datetime.date(2013, 12, 10)]}, DAYS[3:]),
        (DAYS, {"pattern": r".*0"}, [DAYS[0], DAYS[3]]),
        (["20131130", "20131201"], {"min": "2013-12-01"}, ["20131201"]),
        (
            ["2013-12-01 05%3A00%3A00", "2013-12-01 07%3A00%3A00"],
            {"max": "2013-12-01T06:00Z"},
            ["2013-12-01 05%3A00%3A00"],
        ),
        (["0", "9", "10", "11"], {"max": 10}, ["0", "10", "9"]),
        (["07", "7", "8", "other"], {"one_of": ["07"]}, ["07", "7"]),
        (["07", "7"], {"one_of": ["07"], "type": "string"}, ["07"]),
        ([str(2**60), str(2**60 + 1)], {"one_of": [2**60 + 1]}, [str(2**60 + 1)]),
        (["2013-11", "2013-12"], {"min": "2013-12", "type": "string"}, ["2013-12"]),
        (["NO", "SE", "no"], {"one_of": ["NO"]}, ["NO"]),
        (["1", "__HIVE_DEFAULT_PARTITION__", ""], {"min": 0}, ["1"]),
        (["1", "backup"], {"min": 0, "pattern": r"\d+"}, ["1"]),
    ],
)
def test_a_check_chooses_the_folders(tmp_path, values, check, expected):
    assert kept(tmp_path, [f"Key={value}" for value in values], {"key": check}) == [f"Key={one}" for one in expected]


@pytest.mark.parametrize(
    "declared", [{"types": {"code": "string"}}, {"features": {"y": {"from": "code", "type": "string"}}}]
)
def test_a_column_of_strings_is_compared_as_text(tmp_path, declared):
    assert kept(tmp_path, ["code=07", "code=7"], {"code": {"one_of": ["07"]}}, **declared) == ["code=07"]


def test_other_folders_are_not_listed(tmp_path, monkeypatch):
    scan, listed = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(str(folder)) or scan(folder))
    folders = [f"year={year}/month={month}" for year in (2012, 2013) for month in (1, 2)]
    assert kept(tmp_path, folders, {"year": {"min": 2013}, "month": {"one_of": [2]}}) == ["year=2013/month=2"]
    assert [os.path.relpath(folder, tmp_path) for folder in listed] == [".", "year=2013", "year=2013/month=2"]


@pytest.mark.parametrize(
    ("folders", "partitions", "kind", "message"),
    [
        (["day=1", "day=2"], {"day": {"min": 3}}, SpecError, "/day=2. Has the data arrived?"),
        (["date=1"], {"dat": {"min": 1}}, SpecError, "is in no folder named dat=VALUE. Did you mean 'date'?"),
        (["day=1", "late"], {"day": {"min": 1}}, SpecError, "late/a.csv is in no folder named day=VALUE"),
        (["day=2013_12_04"], {"day": {"min": "2013-12-04"}}, DataError, "'2013_12_04' is not a time"),
        ([], {"day": {"min": "2013-13-01"}}, SpecError, "must be numbers or times"),
        ([], {"day": {"min": 2, "max": 1}}, SpecError, "no value lies between"),
        ([], {"day": {}}, SpecError, "give a condition"),
        ([], {"day": {"min": 1}}, SpecError, "no file matches"),
    ],
)
def test_no_folder_is_passed_over_in_doubt(tmp_path, folders, partitions, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        kept(tmp_path, folders, partitions)


def test_one_of_several_globs_may_keep_nothing(tmp_path):
    paths = [write(tmp_path / folder / "a.csv", "x\n1\n") for folder in ("old/day=1", "new/day=2")]
    spec = spec_of([str(tmp_path / "old"), str(tmp_path / "new")], {"day": {"min": 2}})
    assert [file.path for file in list_files(spec, FILES)] == paths[1:]


def test_a_delta_table_is_pruned_and_still_checked(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table({"day": [1, 2, 3], "x": [4, 5, 6]}), partition_by="day")
    spec = spec_of(str(tmp_path), {"day": {"min": 2}})
    found = list_files(spec, FILES)
    assert [file.delta.partition for file in found] == [(("day", "2"),), (("day", "3"),)]
    os.remove(found[0].path)
    with pytest.raises(DataError, match="is in the log"):
        list_files(spec, FILES)
