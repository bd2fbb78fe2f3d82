"""Windows beside the rest of a build, on tables that can be checked by eye."""

import re

import pytest

import featmill
from featmill.pipelines.build_dataset import prepare_job
from tests.building import build, column, command, rejects, write
from tests.regrouping.tables import TINY, by_id, spec_of
from tests.runners.commands import spec_file

PURCHASES = """\
id,user,time,price,note
0,a,2024-01-01 10:00:00.1,1,1
1,a,2024-01-01 10:00:00.2,-2,1
2,a,2024-01-01 10:00:00.3,4,bad
3,a,2024-01-01 10:00:00.4,bad,1
4,a,never,16,1
5,,2024-01-01 10:00:00.5,32,1
6,a,2024-01-01 10:00:00.6,64,1
7,b,2024-01-01 10:00:00.7,128,1
8,a,2024-01-01 10:00:00.8,256,1
"""
RATES = "day;rate\n31.12.2023;0,5\n02.01.2024;9,5\n"


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("purchases")
    windows = {
        "rises": {"per": ["user"], "order_by": "time", "columns": {"most": {"max": "rise"}}},
        "user": {"per": ["user"], "order_by": "time", "columns": {"spent": {"sum": "price"}}},
        "rates": {
            "files": write(folder / "rates.csv", RATES),
            "order_by": "time",
            "known_at": "day",
            "columns": {"rate": {"newest": "rate"}},
        },
        "limits": {
            "files": write(folder / "limits.csv", "owner,time,limit\nb,2023-01-01,7\na,2024-01-01 10:00:00.6,3\n"),
            "per": {"user": "owner"},
            "order_by": "time",
            "columns": {"now": {"newest": "limit"}},
        },
    }
    spec = spec_of(
        write(folder / "rows.csv", PURCHASES),
        windows,
        derive={"rise": {"compute": "price - user.spent"}},
        filter={"price": {"min": 0}},
        split={"order_by": "time", "cutoffs": {"test": "2024-01-01 10:00:00.7"}},
        rejects={"max_fraction": 0.5},
    )
    spec["features"] |= {"note": {"type": "int"}, "scaled": {"from": "rates.rate", "steps": ["zscore"]}}
    return spec


@pytest.fixture(scope="module")
def data(spec, tmp_path_factory):
    return build(spec, tmp_path_factory.mktemp("out"))


def test_only_a_bad_cell_that_a_window_reads_hides_an_event(data):
    spent = by_id(data, "user.spent", ("train", "test"))
    assert spent == {0: [0], 5: [], 6: [1 - 2 + 4], 7: [0], 8: [1 - 2 + 4 + 64]}
    assert [(reject["record"], reject["value"]) for reject in rejects(data)] == [(3, "bad"), (4, "bad"), (5, "never")]
    assert rejects(data)[0]["raw"] == PURCHASES.splitlines()[3]
    assert data.manifest["rows"]["filtered"] == 1


def test_a_window_reads_what_is_derived_from_another(data):
    assert by_id(data, "rises.most", ("train", "test")) == {0: [], 5: [], 6: [4 - -1], 7: [], 8: [64 - 3]}


def test_another_table_is_read_in_its_own_spelling(data):
    assert column(data, "rates.rate") == [0.5] * 3


def test_another_table_may_name_the_key_otherwise(data):
    assert by_id(data, "limits.now", ("train", "test")) == {0: [], 5: [], 6: [], 7: [7], 8: [3]}


def test_a_cutoff_counts_parts_of_a_second(data):
    assert (column(data, "id"), column(data, "id", "test")) == ([0, 5, 6], [7, 8])


def test_the_commands_take_windows(spec, data, tmp_path):
    assert command("verify", data.path).exit_code == 0
    assert "user.spent" in command("head", data.path).output
    planned = command("build", spec_file(tmp_path, spec), "-o", tmp_path / "out", "--dry-run")
    assert planned.exit_code == 0
    assert "rises.most" in planned.output
    assert re.search(r"rises +user +time +the input", planned.output)


def test_a_fitted_build_reads_another_table_as_the_first_did(spec, data, tmp_path):
    rows = write(tmp_path / "rows.csv", "id,user,time,price,note\n9,a,2024-01-01,1,1\n10,a,2024-01-03,2,1\n")
    rates = spec["windows"]["rates"] | {"files": write(tmp_path / "rates.csv", "day;rate\n02/01/2024;3\n")}
    later = spec | {
        "input": {"files": rows},
        "windows": spec["windows"] | {"rates": rates},
        "fitted": {"dataset": data.path},
    }
    later["features"] = later["features"] | {"scaled": later["features"]["scaled"] | {"optional": True}}
    assert by_id(build(later, tmp_path / "out"), "scaled", ("train", "test")) == {9: [], 10: [3 - 0.5]}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("rates", {"columns": {"rate": {"max": "rate"}}}, "rates.columns.rate: this has `max` 'rate' here, but had"),
        ("rates", {"delay": "1h"}, "windows.rates: this has `delay` '1h' here, but had"),
        ("rates", {"missing": ["-1"]}, "windows.rates.missing: this is"),
        ("user", {"per": []}, "windows.user: this has `per`"),
        (None, {"derive": {"rise": {"compute": "price + user.spent"}}}, "derive.rise: this has `compute`"),
    ],
)
def test_a_window_that_has_changed_since_the_fit_is_refused(spec, data, tmp_path, name, change, message):
    change = {"windows": spec["windows"] | {name: spec["windows"][name] | change}} if name else change
    with pytest.raises(featmill.SpecError, match=re.escape(message)):
        prepare_job(featmill.Spec.load(spec | change | {"fitted": {"dataset": data.path}}), tmp_path, False)


def test_two_events_in_one_slot_are_named_by_file_and_record(tmp_path):
    lines = [f"{slot},{slot}\n" for slot in range(120)]
    first = write(tmp_path / "a.csv", "".join(["id,slot\n", *lines]))
    second = write(tmp_path / "b.csv", "id,slot\n200,200\n201,110\n")
    windows = {"w": {"order_by": "slot", "every": 1, "columns": {"ids": {"list": "id", "last": 2}}}}
    with pytest.raises(featmill.DataError, match="two events of one key lie in one slot") as raised:
        build(spec_of([first, second], windows), tmp_path / "out", unit_bytes=TINY["unit_bytes"])
    assert f"{first}, record 111" in str(raised.value)
    assert f"{second}, record 2" in str(raised.value)


def test_a_bad_cell_in_another_table_fails_the_build(spec, tmp_path):
    path = write(tmp_path / "rates.csv", "day,rate\n2023-12-30,1\n2023-12-31,high\n")
    rates = spec["windows"]["rates"] | {"files": path, "types": {"rate": "float"}}
    with pytest.raises(featmill.DataError, match=r"rates.csv, record 2: 'high' of 'rate' .*`windows.rates`"):
        build(spec | {"windows": spec["windows"] | {"rates": rates}}, tmp_path / "out")
