import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from featmill.pipelines.runners.local_engine import PatientFnApiRunner


def run_phases(engine):
    """The shape of an analysis in several phases: each reads the same rows, and needs the result of the one before."""
    with beam.Pipeline(engine) as pipeline:
        rows, total = pipeline | beam.Create([1, 2, 3]), pipeline | "Zero" >> beam.Create([0])
        for phase in range(3):
            shifted = rows | f"Shift {phase}" >> beam.Map(
                lambda row, before: row + before, beam.pvalue.AsSingleton(total)
            )
            total = shifted | f"Sum {phase}" >> beam.CombineGlobally(sum).with_fanout(2)
        assert_that(total, equal_to([78]))


def test_phases_that_stall_beams_engine_run():
    with pytest.raises(AssertionError, match="watermark-pending"):
        run_phases(FnApiRunner())
    run_phases(PatientFnApiRunner())
