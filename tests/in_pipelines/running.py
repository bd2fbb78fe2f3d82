import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

QUICK = {"serving": False, "report": False}


def plain_pipeline(**options):
    """The engine is named because Beam's default would first try to download another."""
    return beam.Pipeline("FnApiRunner", PipelineOptions([], **options))


def counters(result, step):
    totals = {}
    for counter in result.metrics().query(MetricsFilter().with_namespace("featmill"))["counters"]:
        if counter.key.step.startswith(f"{step}/"):
            totals[counter.key.metric.name] = totals.get(counter.key.metric.name, 0) + counter.committed
    return totals
