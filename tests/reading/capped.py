"""Prints how each spec or input file is refused, with memory and processor time capped. It imports no Beam."""

import os
import resource
import sys

from featmill import Spec
from featmill.errors import FeatmillError
from featmill.plan.plan import check_spec
from featmill.plan.preflight import preflight
from featmill.readers.listing.units import WorkUnit
from featmill.storage.base import FileInfo

MEMORY_CAP, CPU_SECONDS_CAP = 2560 << 20, 60


class PlainFiles:
    def open(self, path):
        return open(path, "rb")

    def match(self, path):
        return [FileInfo(path, os.path.basename(path), os.path.getsize(path), 0)] if os.path.isfile(path) else []


def batches(path, batch_bytes=1 << 20):
    """The raw batches of the column `a`, after the checks that a build makes first."""
    spec = Spec.load({"input": {"files": path}, "features": {"a": {"type": "string", "optional": True}}})
    plan, input_files = preflight(spec, PlainFiles())
    return plan.reader("train", PlainFiles()).batches(WorkUnit(tuple(input_files)), batch_bytes)


def refusal(path):
    try:
        if path.endswith(".yaml"):
            check_spec(Spec.load(path))
        else:
            list(batches(path))
    except FeatmillError as error:
        return str(error)
    return "accepted"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    for argument in sys.argv[1:]:
        print(ascii(refusal(argument)), flush=True)
