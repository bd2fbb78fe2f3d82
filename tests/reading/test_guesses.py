"""What is inferred from a sample: a few cells can't turn it, it is checked later, and it is part of the fit."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from featmill import Spec
from featmill.errors import DataError
from featmill.plan.preflight import preflight
from featmill.readers.spelling.across_files import require_alike
from featmill.storage.files import FILES
from featmill.storage.streams import CHUNK_BYTES
from tests.building import AS_GIVEN, build, column, write
from tests.reading.tables import json_lines, parquet_bytes, read

NOW = 1_700_000_000
LATITUDES = [f"59.{901 + 2 * row}" for row in range(40)]
HEADER = "x;z;size;day;at;price\n"
SPELLED = {"size": "float", "day": "timestamp", "at": "timestamp", "price": "float"}
FITTED = {"c": {"from": "x", "type": "int", "steps": [{"cross": {"with": "z", "buckets": 1000}}]}} | {
    name: {"type": type, "optional": True} for name, type in SPELLED.items()
}


def seconds(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp())


def table(path, cells, delimiter=","):
    return write(path, f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells))


def read_cells(tmp_path, cells, type, delimiter=",", **options):
    return read(table(tmp_path / "t.csv", cells, delimiter), {"x": type}, **options)


@pytest.mark.parametrize("count", [1, 40])
def test_one_decimal_comma_does_not_make_points_into_thousands(tmp_path, count):
    found = read_cells(tmp_path, [*LATITUDES[:count], "59,9"], "float")
    assert found.columns["x"] == list(map(float, LATITUDES[:count]))
    assert "input.decimal" in found.reasons[count + 1]


@pytest.mark.parametrize(("mark", "delimiter"), [(".", ";"), (",", ";"), (",", ","), (",", "\t")])
def test_one_cell_does_not_settle_forty_against_what_their_file_suggests(tmp_path, mark, delimiter):
    cells = [cell.replace(".", mark) for cell in LATITUDES]
    for stray in ("59,9", "59.9"):
        if (mark, delimiter, stray) != (",", ";", "59,9"):
            with pytest.raises(DataError, match=r"too few.*`input\.decimal`"):
                read_cells(tmp_path, [*cells, stray], "float", delimiter)


def test_between_commas_one_columns_decimal_commas_do_not_make_anothers_points_thousands(tmp_path):
    path = write(tmp_path / "t.csv", "x,y\n" + "".join(f'{cell},"2,5"\n' for cell in LATITUDES))
    found = read(path, {"x": "float", "y": "float"})
    assert (found.rows, len(found.rejects)) == ([], 40)
    assert "input.decimal" in found.reasons[1]


def test_one_stray_mark_does_not_unsettle_what_many_cells_tell(tmp_path):
    found = read_cells(tmp_path, ["2.5"] * 40 + ["1,234", "2,5"], "float")
    assert (found.columns["x"][-1], list(found.reasons)) == (1234, [42])


def test_later_rows_are_not_made_thousands_by_one_early_cell(tmp_path):
    filler = f"7,{'f' * 1000}\n" * (CHUNK_BYTES // 900)
    found = read(write(tmp_path / "t.csv", f'x,y\n2.5,a\n{filler}"59,901",a\n'), {"x": "float"})
    assert "input.decimal" in found.rejects[0]["reason"]


@pytest.mark.parametrize(("mark", "stray"), [("/", "13/01/2020"), (".", "01.13.2020")])
def test_one_date_does_not_settle_the_order_of_forty(tmp_path, mark, stray):
    months = [mark.join([f"{month:02}", "01", str(year)]) for year in range(2016, 2020) for month in range(2, 12)]
    with pytest.raises(DataError, match=r"too few.*`input\.time_format`"):
        read_cells(tmp_path, [*months, stray], "timestamp")


def test_dates_that_tell_their_order(tmp_path):
    january = [seconds(2020, 1, day) for day in range(1, 32)]
    assert read_cells(tmp_path, [f"{day}/1/2020" for day in range(1, 14)], "timestamp").columns["x"] == january[:13]
    found = read_cells(tmp_path, [f"1/{day}/2020" for day in range(1, 32)] * 2 + ["13/1/2020"], "timestamp")
    assert (found.columns["x"], list(found.reasons)) == (january * 2, [63])


def test_a_column_has_one_unit_of_time_in_all_its_files(tmp_path):
    seventies = [seconds(year, 3, 1) for year in (1970, 1971, 1972, 1973, 1975)]
    early = write(tmp_path / "1.jsonl", json_lines([{"x": time * 1000} for time in seventies]))
    with pytest.raises(DataError, match=r"`input\.time_format`"):
        read(early, {"x": "timestamp"})
    table(tmp_path / "2.csv", [*((NOW + row) * 1000 for row in range(4)), NOW + 4])
    found = read(tmp_path, {"x": "timestamp"})
    assert found.columns["x"] == [*seventies, NOW, NOW + 1, NOW + 2, NOW + 3]
    assert "time_format" in found.reasons[5]


def test_counts_that_do_not_fit_their_columns_unit(tmp_path):
    never = seconds(9999, 12, 31)
    found = read_cells(tmp_path, [NOW, NOW + 1, NOW + 2, never, 36_633_600_000, NOW * 1000], "timestamp")
    assert (found.columns["x"], list(found.reasons)) == ([NOW, NOW + 1, NOW + 2, never], [5, 6])
    with pytest.raises(DataError, match=r"`input\.time_format`"):
        read_cells(tmp_path, [NOW, NOW * 1000], "timestamp")


def test_births_in_milliseconds_may_be_in_january_1970(tmp_path):
    births = [seconds(year, month, 20) for year in range(1950, 2000) for month in (1, 4, 7)]
    assert read_cells(tmp_path, [birth * 1000 for birth in births], "timestamp").columns["x"] == births


def test_a_column_has_one_currency(tmp_path):
    found = read_cells(tmp_path, ["$1,200.50", "$30.00", "4", "€5.00", "5%"], "float")
    assert (found.columns["x"], list(found.reasons)) == ([1200.5, 30, 4], [4, 5])
    assert read_cells(tmp_path, ["1.200,50 €", "30,00 €"], "float", ";").columns["x"] == [1200.5, 30]
    found = read_cells(tmp_path, ["12.5%", "7%", "$3"], "float")
    assert (found.columns["x"], list(found.reasons)) == ([0.125, 0.07], [3])


def test_a_column_has_one_currency_in_all_its_files(tmp_path):
    write(tmp_path / "1.jsonl", json_lines([{"x": "$1,200"}, {"x": "$2.50"}, {"x": 1.234}]))
    table(tmp_path / "2.csv", ["€5"])
    found = read(tmp_path, {"x": "float"})
    assert (found.columns["x"], [reject["value"] for reject in found.rejects]) == ([1200, 2.5, 1.234], ["€5"])


@pytest.mark.parametrize(
    ("first", "second", "option"),
    [
        ({"currency": {"x": "$"}}, {"currency": {"x": "€"}}, "currency"),
        ({"time_format": {"x": "epoch"}}, {"time_format": {"x": "epoch_ms"}}, "time_format"),
        ({"decimal": ","}, {"decimal": ".", "decimal_assumed": True}, "decimal"),
    ],
)
def test_files_beyond_the_sample_are_checked_too(first, second, option):
    facts = [{"path": path, "settings": {"delimiter": "\t"} | found} for path, found in (("a", first), ("b", second))]
    require_alike([facts[0], facts[0]])
    with pytest.raises(DataError, match=f"`input.{option}`"):
        require_alike(facts)


def test_points_that_nothing_confirms_are_recorded_as_assumed(tmp_path):
    (settings,) = json.loads(json.dumps(read_cells(tmp_path, LATITUDES, "float").settings))
    assert (settings["decimal"], settings["decimal_assumed"]) == (".", True)


def test_a_map_is_passed_over_in_the_search_for_times(tmp_path):
    maps = pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64()))
    path = write(tmp_path / "t.parquet", parquet_bytes(pa.table({"x": [1, 2], "m": maps})))
    assert read(path, {"x": "int"}, sections={"filter": {"m": {"present": True}}}).rows == [(1,)]
    assert list(read(path, {"m": "timestamp"}).reasons) == [1]


def test_markers_of_one_column(tmp_path):
    path = write(tmp_path / "t.csv", "x,y\n-1,-1\n")
    assert read(path, {"x": "int", "y": "int"}, missing_in={"x": -1}).rows == [(None, -1)]


def test_a_stray_cell_does_not_make_an_ordering_column_text(tmp_path):
    write(tmp_path / "1.csv", "x,at,key,rate\n1,NA,1,1\n")
    write(tmp_path / "2.csv", "x,at,key,rate\n1,9,2,1.5\n1,10,3,2\n1,?,guest,2\n")
    spec = {
        "input": {"files": str(tmp_path)},
        "features": {"x": {"type": "int", "steps": [{"cross": {"with": "key", "buckets": 9}}]}},
        "filter": {"rate": {"min": 1}},
        "split": {"order_by": "at"},
    }
    assert preflight(Spec.load(spec), FILES)[0].spec.input.types == {"at": "int", "key": "string", "rate": "float"}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    rows = f"1;10001;1,5;25/03/2020;{NOW}000;2 €\n2;94110;2,5;26/03/2020;{NOW}000;3 €\n"
    spec = {"input": {"files": write(folder / "a.csv", HEADER + rows)}, "features": FITTED, **AS_GIVEN}
    return build(spec, folder / "out")


def read_new_day(tmp_path, earlier, rows):
    fitted = {"fitted": {"dataset": earlier.path}}
    return read(write(tmp_path / "b.csv", HEADER + rows), {name: FITTED[name] for name in SPELLED}, sections=fitted)


def test_inferred_types_are_part_of_the_fit(tmp_path, earlier):
    files = write(tmp_path / "b.csv", HEADER + "1;10001;;;;\n2;02134;;;;\n")
    spec = {"input": {"files": files}, "features": FITTED, "fitted": {"dataset": earlier.path}, **AS_GIVEN}
    later = build(spec, tmp_path / "out")
    assert column(later, "c")[0] == column(earlier, "c")[0]
    # That day tells nothing of the spellings, and hands on those that it was given.
    assert read_new_day(tmp_path, later, "1;1;1.234;03/04/2020;5097600000;\n").rows[0][:2] == (
        1234,
        seconds(2020, 4, 3),
    )


def test_a_day_that_is_ambiguous_alone_is_read_as_the_earlier_build_was(tmp_path, earlier):
    found = read_new_day(tmp_path, earlier, "1;1;1.234;03/04/2020;5097600000;1,234 €\n")
    assert found.rows == [(1234, seconds(2020, 4, 3), seconds(1970, 3, 1), 1.234)]


def test_a_day_that_contradicts_the_earlier_build_is_not_misread(tmp_path, earlier):
    assert read_new_day(tmp_path, earlier, f"1;1;;;{NOW};\n1;1;;;;$2\n").reasons.keys() == {1, 2}
    assert read_new_day(tmp_path, earlier, "1;1;2.5;03/25/2020;;\n").rows == [(2.5, seconds(2020, 3, 25), None, None)]
    with pytest.raises(DataError, match=r"`input\.decimal`"):
        read_new_day(tmp_path, earlier, "1;1;2.5;;;\n1;1;1.234;;;\n")
    with pytest.raises(DataError, match=r"`input\.time_format`"):
        read_new_day(tmp_path, earlier, "1;1;;03/25/2020;;\n1;1;;03/04/2020;;\n")
