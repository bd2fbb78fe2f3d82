import datetime
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from featmill import Spec
from featmill.readers.listing.units import list_files
from featmill.storage.files import FILES
from tests.building import AS_GIVEN, build

FEATURES = {"x": {"type": "int"}}


def test_every_file_system_gives_the_same_files(anywhere):
    top = uuid.uuid4().hex
    keys = [f"{site}/day={day}/{rest}" for site in "ab" for day in (1, 2) for rest in ("x.csv", "more/y.csv", "z.txt")]
    for key in (*keys, "a/", "a/day=2/", "_SUCCESS", "a/_temporary/day=2/x.csv"):
        anywhere.put(f"{top}/{key}", b"")
    spec = Spec(
        input={"files": f"{anywhere.root}/{top}/**/*.csv", "partitions": {"day": {"min": 2}}}, features=FEATURES
    )
    expected = ["a/day=2/more/y.csv", "a/day=2/x.csv", "b/day=2/more/y.csv", "b/day=2/x.csv"]
    assert [file.name for file in list_files(spec, FILES)] == expected


@pytest.mark.services
@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_days_build_asks_no_more_of_a_thousand_folders_than_of_one(bucket, proxy, tmp_path):
    days = [str(datetime.date(2011, 1, 1) + datetime.timedelta(count)) for count in range(1000)]
    day, requests = days[500], {}
    for table, its_days in ((uuid.uuid4().hex, [day]), (uuid.uuid4().hex, days)):
        with ThreadPoolExecutor(8) as threads:
            keys = [f"{table}/date={one}/a.csv" for one in its_days]
            list(threads.map(lambda key: bucket.put(key, b"x\n1\n"), keys))
        proxy.reset()
        source = {"files": f"{bucket.root}/{table}/", "partitions": {"date": {"min": day, "max": day}}}
        assert build(AS_GIVEN | {"input": source, "features": FEATURES}, tmp_path / table).splits == {"train": 1}
        requests[len(its_days)] = len(proxy.requests)
        named = {request.key.split("/")[1] for request in proxy.requests if "/date=" in request.key}
        assert named == {f"date={day}"}
    assert requests[1000] <= requests[1] + 2, requests
