"""Dataflow may run any bundle twice at once, and so does its mock. Here the workers are threads."""

import threading

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from tests.building import build, command
from tests.faults.harm import leftovers
from tests.runners.backup_bundles import BackupRunner
from tests.runners.dataflow_mock import build_on_mock
from tests.runners.every_stage import TUNING, WITHOUT_FUNCTION, counted, spec_of, write_inputs

pytestmark = pytest.mark.usefixtures("only_loopback")
BOTH_ATTEMPTS = threading.Barrier(2, timeout=60)


def meet(number):
    BOTH_ATTEMPTS.wait()
    return number


def test_the_attempts_overlap_and_one_counts():
    with beam.Pipeline(BackupRunner(), PipelineOptions([])) as pipeline:
        assert_that(pipeline | beam.Create([1, 2]) | beam.Map(meet), equal_to([1, 2]))


@pytest.mark.parametrize("name", WITHOUT_FUNCTION)
def test_the_same_records_and_counts(service, tmp_path, name):
    write_inputs(tmp_path)
    spec = spec_of(name, tmp_path)
    data = build_on_mock(service, spec, tmp_path / "out", "--sdk_container_image=featmill:1", **TUNING)
    assert counted(data) == counted(build(spec, tmp_path / "here", **TUNING))
    assert command("verify", data.path).exit_code == 0
    assert not leftovers(data.path)
